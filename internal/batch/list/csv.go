package list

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

// readCSV reads a table whose header has the keys, or several tables that were joined.
// Lines above the first header are a title, and empty cells set nothing.
func readCSV(text *bufio.Reader, each func(Row) error) error {
	head, _ := text.Peek(headBytes)
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) { // Excel's "Macintosh" CSV
		text = bufio.NewReaderSize(transform.NewReader(text, runes.Map(returnToNewline)), headBytes)
		head, _ = text.Peek(headBytes)
	}
	if len(bytes.TrimSpace(head)) == 0 {
		return nil
	}
	first, title, err := findHeader(string(head))
	if err != nil {
		return err
	}
	t := newTable(text, first, title)
	for {
		line, err := t.lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		job, err := t.read(line)
		if err == nil && len(job.Entries) > 0 {
			err = each(job)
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

// A table reads the rows below a header.
type table struct {
	lines   *lineReader
	records *csv.Reader // reads from lines
	header  header
	title   []string // of the first table, which the next may repeat

	loneCell  int // the last row's line, if it had only its first cell, as a title does
	openQuote int // the line of a row that is commented out, until the quote that it opened is closed
}

func newTable(text *bufio.Reader, h header, title []string) *table {
	t := &table{lines: &lineReader{text: text}, header: h, title: title}
	t.records = newCSVReader(t.lines, h.comma)
	for range h.line {
		_, _ = t.lines.next() // it lies within the head, which has been read
	}
	return t
}

var (
	// Excel's hint of the separator, and the rule below the header of a Markdown table.
	decoration = regexp.MustCompile(`\A(sep=.[,;\s]*|\|?( *:?-{3,}:? *\|)+( *:?-{3,}:?)?)\z`).MatchString
	// A spreadsheet puts quotes around a cell that has a comma, and so around its # too.
	isComment = regexp.MustCompile(`\A *(#|"# )`).MatchString
)

// read returns the job that begins with line. It has no entries if the line is of another kind.
func (t *table) read(line string) (Row, error) {
	job, trimmed := Row{Line: t.lines.number}, strings.TrimSpace(line)
	if trimmed == "" || decoration(trimmed) {
		return job, nil
	}
	switch next, isHeader, err := t.header.successor(line, job.Line); {
	case err != nil:
		return job, err
	case isHeader && t.loneCell > 0 && len(t.title) > 0:
		return job, errorAt(t.loneCell, "this may be a job, or the title of the table below it; put a # before a title, and a job elsewhere")
	case isHeader:
		t.header, t.records = next, newCSVReader(t.lines, next.comma)
		return job, next.check()
	case isComment(line) && line[0] != '"':
		t.passOver(trimmed)
		return job, nil
	case slices.Contains(t.title, trimmed) && len(t.header.cells) > 1:
		return job, nil
	case strings.HasPrefix(trimmed, fence):
		return job, fenceAt(job.Line)
	case t.openQuote > 0:
		return job, errorAt(t.openQuote, "this comment opens a quote that it does not close; put a # before each line of the row")
	case t.header.isGluedTo(trimmed):
		return job, errorAt(job.Line, "this row runs into the header of the next table; end each file with a line break before joining them")
	}

	cells, err := t.record()
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		return job, errorAt(job.Line, `%v; put quotes around a cell that has a quote or a %q, and double the quotes inside it`, fault.Err, t.header.comma)
	} else if err != nil || isComment(line) {
		return job, err
	}
	err = job.addCells(t.header, cells)
	if len(job.Entries) > 0 {
		t.loneCell = 0
		if len(job.Entries) == 1 && cells[0] != "" && len(t.header.cells) > 1 {
			t.loneCell = job.Line
		}
	}
	return job, err
}

// passOver notes whether a comment leaves a cell's quote open, for the next line is then part of that cell.
func (t *table) passOver(comment string) {
	if strings.Count(comment, `"`)%2 == 0 {
		return
	}
	if t.openQuote > 0 {
		t.openQuote = 0
	} else if _, err := newCSVReader(strings.NewReader(strings.TrimLeft(comment, "# ")), t.header.comma).Read(); errors.Is(err, csv.ErrQuote) {
		t.openQuote = t.lines.number
	}
}

// record returns the cells of the row that begins with the current line. It allows the quotes that people type inside
// a cell, as in: a sign that says "stop". LazyQuotes would too, but lets a quote that is never closed swallow the next rows.
func (t *table) record() ([]string, error) {
	cells, err := t.records.Read()
	if errors.Is(err, csv.ErrBareQuote) {
		lazy := newCSVReader(strings.NewReader(strings.Join(t.lines.taken, "")+"\nthe next row"), t.header.comma)
		lazy.LazyQuotes = true
		if rows, _ := lazy.ReadAll(); len(rows) == 2 {
			cells, err = rows[0], nil
		}
	}
	return trimAll(cells), err
}

func newCSVReader(text io.Reader, comma rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = comma, -1, comma != '\t'
	return r
}

func trimAll(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

// A lineReader shows its owner each line before a parser reads it. Read gives no more than
// one line at a time, so the parser never takes a line beyond those that it needs.
type lineReader struct {
	text   *bufio.Reader
	number int      // of the current line
	unread string   // of the current line
	taken  []string // the lines since the last call of next, its own included
}

// next drops what is left of the current line, and returns the next.
func (r *lineReader) next() (string, error) {
	r.taken = r.taken[:0]
	return r.advance()
}

func (r *lineReader) advance() (line string, err error) {
	if line, err = r.text.ReadString('\n'); line != "" && errors.Is(err, io.EOF) {
		err = nil
	}
	r.number, r.unread, r.taken = r.number+1, line, append(r.taken, line)
	return line, err
}

func (r *lineReader) Read(p []byte) (int, error) {
	if r.unread == "" {
		if _, err := r.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// decimalComma matches 7,5 and 1,00E+03 but not 1,000, which may be a thousand.
var decimalComma = regexp.MustCompile(`^-?(0,\d+|\d+,(\d{1,2}|\d{4,}|\d+[eE][+-]?\d+))$`)

func (r *Row) addCells(h header, cells []string) error {
	for i, cell := range cells {
		if cell == "" || i == 0 && h.cells[0] == "" && strings.Trim(cell, "0123456789") == "" { // pandas and R number the rows
			continue
		}
		if i >= len(h.cells) || h.cells[i] == "" {
			return errorAt(r.Line, "column %d has %.40q but no key in the header; give it one, or put quotes around a cell that has a %q", i+1, cell, h.comma)
		}
		if h.comma != ',' && decimalComma.MatchString(cell) {
			if key, _ := settings.Find(h.keys[i]); key.Value.Kind == "X" || key.Value.Kind == "N" {
				cell = strings.Replace(cell, ",", ".", 1)
			}
		}
		r.Add(h.cells[i], r.Line, cell)
	}
	return nil
}
