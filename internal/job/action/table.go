package action

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxLineBytes  = 1 << 16 // many times a row of the widest action
	maxLinesAbove = 1000    // the first row
)

// A line is one of a table's.
type line struct {
	number    int
	text      string
	separator rune     // 0 for spaces
	cells     []string // without the empty ones at its end
	values    []float64
}

func (l line) isRow() bool { return len(l.cells) > 0 && len(l.values) == len(l.cells) }

// isComment tells numpy's comments from a spreadsheet's errors, such as #N/A.
func (l line) isComment() bool {
	return strings.HasPrefix(l.text, "#") && (strings.HasPrefix(l.text, "# ") || l.text == "#" || len(l.cells) == 1 && !missing(l.cells[0]))
}

func (l line) fault() error {
	if len(l.cells) == 0 {
		return fmt.Errorf("has an empty row in line %d, which may be a missing action; fill it in, or delete the line", l.number)
	}
	return fmt.Errorf("has a cell that is no number in line %d, %.60q; correct it", l.number, l.text)
}

// missing matches what spreadsheets, pandas and R write where they have no number.
var missing = regexp.MustCompile(`^(#[A-Z/0]+[!?]?|#+|(?i:<?n[./]?a\.?>?|nan|nat|null|none|nil|missing|error|err:\d+)|-+|\?+|\.+)$`).MatchString

// parseTable reads rows of numbers that commas, semicolons, tabs, bars or spaces part. Lines above the first are a title or a header.
func parseTable(text string) (rows [][]float64, err error) {
	var above []line
	var first, gap line
	number := 0
	for content := range strings.Lines(strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)) {
		if number++; number > maxRows {
			return nil, errTooMany
		} else if len(content) > maxLineBytes {
			return nil, fmt.Errorf("has more than %d bytes in line %d; give each action a line of its own", maxLineBytes, number)
		}
		switch l := parseLine(number, content); {
		case l.isComment():
		case rows == nil && !l.isRow() && len(above) == maxLinesAbove:
			return nil, l.fault()
		case rows == nil && !l.isRow():
			above = append(above, l)
		case len(l.cells) == 0 && gap.number == 0:
			gap = l
		case len(l.cells) == 0:
		case gap.number > 0:
			return nil, gap.fault()
		case !l.isRow():
			return nil, l.fault()
		default:
			if rows == nil {
				first = l
			}
			rows = append(rows, l.values)
		}
	}
	return withoutLabels(rows, above, first, strings.Contains(text, "."))
}

// withoutLabels returns the rows without pandas' index and its numbered header, once it is sure that no line above them is an action.
func withoutLabels(rows [][]float64, above []line, first line, hasPoints bool) ([][]float64, error) {
	var header, gap line
	indexed := false
	for _, l := range above {
		alike := len(l.cells) == len(first.cells) && l.separator == first.separator
		switch {
		case l.text == "":
		case len(l.cells) == 0: // as pandas writes a row with no numbers
			gap = l
		case l.cells[0] == "" && header.number == 0 && len(l.values) == len(l.cells)-1 && countsColumns(l):
			header, gap, indexed = l, line{}, true
		case looksLikeAction(l, alike):
			return nil, l.fault()
		case alike:
			header, gap, indexed = l, line{}, indexed || l.cells[0] == ""
		}
	}
	switch {
	case rows == nil && slices.ContainsFunc(above, func(l line) bool { return strings.Contains(l.text, "[") }):
		return nil, fmt.Errorf("has %.60q in line %d, above what may be JSON; delete it", above[0].text, above[0].number)
	case rows == nil:
	case gap.number > 0:
		return nil, gap.fault()
	case indexed:
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	case header.number > 0 || !countsColumns(first):
	case len(first.cells) > 2 && hasPoints: // pandas names columns so, and writes the actions with points
		return rows[1:], nil
	default:
		return nil, fmt.Errorf("begins with %.60q in line %d, which may be pandas' header or an action; delete it, or write an action with points, as 0.0",
			first.text, first.number)
	}
	return rows, nil
}

// looksLikeAction reports whether a line that is not all numbers is a damaged row rather than a title or a header.
// alike says that it has the rows' separator and as many cells.
func looksLikeAction(l line, alike bool) bool {
	repeats := len(l.cells) > 1 && !slices.ContainsFunc(l.cells, func(cell string) bool { return cell != l.cells[0] })
	if alike {
		return len(l.values) > 0 || repeats || slices.ContainsFunc(l.cells, missing)
	}
	return l.separator != 0 && 2*len(l.values) >= len(l.cells) || missing(l.cells[0]) && strings.Trim(l.cells[0], "-#.") != "" // which may be a rule
}

// countsColumns reports whether a line's numbers are 0, 1, 2 and so on, written as whole ones.
func countsColumns(l line) bool {
	for i, cell := range l.cells[len(l.cells)-len(l.values):] {
		if cell != strconv.Itoa(i) {
			return false
		}
	}
	return len(l.values) > 0
}

// parseLine takes the comma last for a separator, since beside another it is a decimal mark.
func parseLine(number int, text string) line {
	l := line{number: number, text: strings.Trim(text, " \n"), cells: strings.Fields(text)}
	for _, separator := range ";\t|," {
		if strings.ContainsRune(text, separator) {
			table := csv.NewReader(strings.NewReader(text))
			table.Comma, table.LazyQuotes, table.TrimLeadingSpace = separator, true, separator != '\t'
			l.cells, _ = table.Read() // lazy quotes leave it no fault to find
			l.separator = separator
			break
		}
	}
	for i, cell := range l.cells {
		l.cells[i] = strings.Trim(strings.TrimSpace(cell), `"`)
		if x, err := strconv.ParseFloat(strings.Replace(l.cells[i], ",", ".", 1), 64); err == nil {
			l.values = append(l.values, x)
		}
	}
	for len(l.cells) > 0 && l.cells[len(l.cells)-1] == "" {
		l.cells = l.cells[:len(l.cells)-1]
	}
	return l
}
