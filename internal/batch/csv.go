package batch

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"cosmos/internal/settings"
)

// readCSV reads a table whose header has the keys. Lines above that are a title, and empty cells set nothing.
func readCSV(text *bufio.Reader, each func(row) error) error {
	head, _ := text.Peek(headBytes)
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) { // Excel's "Macintosh" CSV
		text = bufio.NewReaderSize(transform.NewReader(text, runes.Map(returnToNewline)), headBytes)
		head, _ = text.Peek(headBytes)
	}
	above, comma, found := findHeader(head)
	if !found && len(bytes.TrimSpace(head)) > 0 {
		return errorAt(1, "no header names the columns; begin a table with a line of keys, such as prompt,output")
	}
	for range above {
		_, _ = text.ReadSlice('\n') // it lies within head
	}

	table := newTable(text, comma)
	var header []string
	for {
		cells, line, err := table.next()
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return errorAt(above+line, `%v; put quotes around a cell that has a quote or a %q, and double the quotes inside it`, fault.Err, comma)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		switch job := (row{line: above + line}); {
		case header == nil:
			header = cells
			err = checkHeader(header, job.line)
		case !slices.Equal(cells, header): // tables that were joined repeat it
			if err = job.addCells(header, cells, comma); err == nil && len(job.entries) > 0 {
				err = each(job)
			}
		}
		if err != nil {
			return err
		}
	}
}

func returnToNewline(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
}

type table struct {
	*csv.Reader
	unread bytes.Buffer // what the reader has taken, from its offset on
}

func newTable(text io.Reader, comma rune) *table {
	t := new(table)
	t.Reader = csv.NewReader(io.TeeReader(text, &t.unread))
	t.Comma, t.FieldsPerRecord, t.TrimLeadingSpace = comma, -1, comma != '\t'
	return t
}

// next returns a row, and the line on which it begins. It allows the quotes that people type inside a cell,
// as in: a sign that says "stop". LazyQuotes would too, but lets a quote that is never closed swallow the next rows.
func (t *table) next() (cells []string, line int, err error) {
	start := t.InputOffset()
	cells, err = t.Read()
	text := t.unread.Next(int(t.InputOffset() - start))
	if err == nil {
		line, _ = t.FieldPos(0)
	}
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		line = fault.StartLine
	}
	if errors.Is(err, csv.ErrBareQuote) {
		lazy := newTable(strings.NewReader(string(text)+"\nthe next row"), t.Comma)
		lazy.LazyQuotes = true
		if rows, _ := lazy.ReadAll(); len(rows) == 2 {
			return rows[0], line, nil
		}
	}
	return cells, line, err
}

// findHeader returns the line near the top, and the separator, that give the most keys.
func findHeader(head []byte) (above int, comma rune, found bool) {
	const titleLines = 20
	most, comma := 0, ','
	for i, line := range bytes.SplitN(head, []byte("\n"), titleLines+1) {
		for _, separator := range ",;\t|" {
			cells, _ := newTable(bytes.NewReader(line), separator).Read()
			keys := slices.DeleteFunc(cells, func(cell string) bool { return !isKey(canonical(cell)) })
			if len(keys) > most && i < titleLines {
				most, above, comma = len(keys), i, separator
			}
		}
	}
	return above, comma, most > 0
}

// checkHeader finds a mistyped key once, and even if its column is empty.
func checkHeader(header []string, line int) error {
	for _, key := range header {
		if e := (settings.Entry{Key: canonical(key), Origin: settings.Origin{BuiltIn: true}}); key != "" && !isNote(key) && !isKey(e.Key) {
			return errorAt(line, "%s", strings.TrimPrefix(unknown(e).Error(), "--"))
		}
	}
	return nil
}

// decimalComma matches 7,5 but not 1,000, which may be a thousand.
var decimalComma = regexp.MustCompile(`^-?(0,\d+|\d+,(\d{1,2}|\d{4,}))$`)

func (r *row) addCells(header, cells []string, comma rune) error {
	for i, cell := range cells {
		if cell == "" || i == 0 && header[0] == "" && strings.Trim(cell, "0123456789") == "" { // pandas and R number the rows
			continue
		}
		if i >= len(header) || header[i] == "" {
			return errorAt(r.line, "column %d has %.40q but no key in the header; give it one, or put quotes around a cell that has a %q", i+1, cell, comma)
		}
		if decimalComma.MatchString(cell) {
			if key, _ := settings.Find(canonical(header[i])); key.Value.Kind == "X" && comma != ',' {
				cell = strings.Replace(cell, ",", ".", 1)
			}
		}
		r.add(header[i], r.line, cell)
	}
	return nil
}
