package list

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A header is a line of a table, read as the names of its columns.
type header struct {
	line  int
	text  string
	comma rune
	cells []string
	keys  []string // for each cell, its key, or "" if it is none

	known   int      // how many cells are keys
	unknown []string // the cells that are not keys, notes or empty
}

const separators = ",;\t|"

// parseHeader reads a line with the separator that gives the most keys.
func parseHeader(text string, line int) (best header) {
	for i, comma := range separators {
		if i > 0 && !strings.ContainsRune(text, comma) {
			continue
		}
		h := header{line: line, text: strings.TrimSpace(text), comma: comma}
		h.cells = split(text, comma)
		h.keys = make([]string, len(h.cells))
		for i, cell := range h.cells {
			if key := canonical(cell); isKey(key) {
				h.keys[i] = key
				h.known++
			} else if cell != "" && !IsNote(cell) {
				h.unknown = append(h.unknown, cell)
			}
		}
		if i == 0 || h.known > best.known {
			best = h
		}
	}
	return best
}

// split returns the cells of one line.
func split(line string, comma rune) []string {
	if !strings.Contains(line, `"`) {
		return trimAll(strings.Split(line, string(comma)))
	}
	cells, _ := newCSVReader(strings.NewReader(line), comma).Read()
	return trimAll(cells)
}

func (h header) hasPrompt() bool {
	return slices.Contains(h.keys, "prompt") || slices.Contains(h.keys, "prompt-file")
}

// isCertain reports whether the line is more than a title of one word, such as "Video".
func (h header) isCertain() bool { return len(h.unknown) == 0 && (h.known > 1 || h.hasPrompt()) }

// check finds a mistyped key once, and even if its column is empty.
func (h header) check() error {
	if len(h.unknown) == 0 {
		return nil
	}
	return errorAt(h.line, "%s", unknownKey(h.unknown[0]))
}

// maxTitleLines bounds the lines above a header, besides comments and empty ones.
const maxTitleLines = 19

// findHeader returns the first line of head that is certainly a header, or else the one with the most keys.
func findHeader(head string) (h header, title []string, err error) {
	var above []header
	number := 0
	for line := range strings.Lines(head) {
		number++
		candidate := parseHeader(line, number)
		if candidate.isCertain() || candidate.known > h.known {
			h = candidate
		}
		if candidate.isCertain() || len(above) > maxTitleLines {
			break
		}
		if strings.Trim(candidate.text, separators) != "" && !isComment(line) && !decoration(candidate.text) {
			above = append(above, candidate)
		}
	}
	if h.known == 0 {
		return h, nil, errorAt(1, `no header names the columns; begin a table with a line of keys, such as prompt,output, and put a # before the name of a column of your own`)
	}

	above = slices.DeleteFunc(above, func(line header) bool { return line.line >= h.line })
	for i, line := range above {
		if !h.fits(line.text) {
			title = append(title, line.text)
		} else if j := slices.IndexFunc(above[:i+1], func(h header) bool { return h.known > 0 && len(h.unknown) > 0 }); j >= 0 {
			return h, nil, above[j].check()
		} else {
			return h, nil, errorAt(line.line, "this looks like a row, but no header is above it; begin the table with a line of keys, or put a # before a title")
		}
	}
	return h, title, h.check()
}

var (
	fileName = regexp.MustCompile(`\.[A-Za-z]\w{1,10}$|/$`).MatchString
	numeral  = regexp.MustCompile(`^-?[\d.]+$`).MatchString
)

// fits reports whether a line could be a row of the table, and is unlike a title or a "Name:,value" pair.
func (h header) fits(line string) bool {
	cells, filled := split(line, h.comma), 0
	for i, cell := range cells[:min(len(cells), len(h.cells))] {
		if slices.Contains([]string{"output", "image", "video"}, h.keys[i]) && fileName(cell) {
			return true
		}
		if cell != "" || h.cells[i] == "" {
			filled++
		}
	}
	return filled == len(h.cells) && filled > 1 && !strings.HasSuffix(cells[0], ":")
}

// successor reports whether a line below h is the header of another table. A row may have a
// cell such as "video" too, so it goes by the whole line, and refuses one that could be either.
func (h header) successor(text string, line int) (next header, ok bool, err error) {
	if !hasKeyCell(text) {
		return h, false, nil
	}
	next = parseHeader(text, line)
	shared := 0
	for _, key := range next.keys {
		if key != "" && slices.Contains(h.keys, key) {
			shared++
		}
	}
	switch {
	case next.known == 0:
	case next.text == h.text:
		ok = true
	case isComment(text): // its first column may be one of notes
		ok = len(next.unknown) == 0 && next.hasPrompt() && !isKey(canonical(strings.Trim(next.cells[0], "# ")))
	case len(next.unknown) == 0 && (next.hasPrompt() || shared > 1 || shared == h.known):
		ok = true
	case next.isCertain() && !h.hasNotesOver(next):
		err = errorAt(line, "each cell here is a key, so this may be a job or the header of another table; give a table its own list, or reword the job")
	case len(next.unknown) > 0 && !slices.ContainsFunc(next.unknown, isValue):
		ok = shared > 1 || next.hasPrompt() && !h.hasNotesOver(next)
	}
	return next, ok, err
}

// hasKeyCell is a quick test that spares most rows the trial of each separator.
func hasKeyCell(line string) bool {
	for cell := range strings.FieldsFuncSeq(line, func(r rune) bool { return r == '"' || strings.ContainsRune(separators, r) }) {
		if len(cell) < 40 && !strings.ContainsRune(cell, '.') && isKey(canonical(cell)) {
			return true
		}
	}
	return false
}

// hasNotesOver reports whether a key of line lies in one of h's columns of notes, where any word may stand.
func (h header) hasNotesOver(line header) bool {
	for i, key := range line.keys[:min(len(line.keys), len(h.cells))] {
		if key != "" && IsNote(h.cells[i]) {
			return true
		}
	}
	return false
}

// isValue reports whether a cell is unlike the name of a column.
func isValue(cell string) bool {
	return numeral(cell) || fileName(cell) || len(strings.Fields(cell)) > 2 || strings.HasPrefix(strings.ToLower(cell), "a ")
}

// isGluedTo reports whether a row ends in the header, as when a file without a last line break is joined to another.
func (h header) isGluedTo(line string) bool {
	row, ok := strings.CutSuffix(line, h.text)
	return ok && row != "" && row == strings.TrimRightFunc(row, func(r rune) bool { return unicode.IsSpace(r) || r == '-' })
}
