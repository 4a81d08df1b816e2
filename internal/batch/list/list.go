// Package list reads lists of jobs: JSON, YAML and tables as people save them, and the files of NVIDIA's repositories.
package list

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"cosmos/internal/sys/usage"
)

// maxListBytes is far above real use.
const maxListBytes = 1 << 30

// A syntaxError is a fault after which a list cannot be read on.
type syntaxError struct {
	line int
	text string
}

func (e syntaxError) Error() string { return e.text }

func errorAt(line int, format string, args ...any) error {
	return syntaxError{line, fmt.Sprintf(format, args...)}
}

// headBytes is as much of a list as is searched for its format, and for a table's header.
const headBytes = 64 << 10

// Read calls each with every row of a list, until it returns an error.
func Read(name string, r io.Reader, each func(Row) error) error {
	raw := bufio.NewReader(r)
	if magic, _ := raw.Peek(4); string(magic) == "PK\x03\x04" || string(magic) == "\xd0\xcf\x11\xe0" {
		return usage.Errorf(`%s is a spreadsheet's workbook or another archive, not text; save its sheet as "CSV UTF-8"`, name)
	}
	// Files that were joined have a byte-order mark each.
	marks := runes.Remove(runes.Predicate(func(r rune) bool { return r == '\uFEFF' }))
	source := &meter{r: transform.NewReader(raw, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator, marks))}
	text := bufio.NewReaderSize(source, headBytes)
	head, err := text.Peek(headBytes)
	if above := fenced.Find(head); above != nil {
		err = fenceAt(bytes.Count(above, []byte("\n")) + 1)
	} else if err == nil || errors.Is(err, io.EOF) {
		err = readerFor(name, head)(text, each)
	}
	if source.err != nil {
		err = source.err // a parser would blame the place at which the text broke off
	}
	if fault, ok := errors.AsType[syntaxError](err); ok {
		return usage.Errorf("%s:%d: %s", name, fault.line, fault.text)
	} else if source.err != nil {
		return usage.Errorf("cannot read the list %s: %w", name, err)
	}
	return err
}

const fence = "```"

func fenceAt(line int) error {
	return errorAt(line, "this is a Markdown fence; keep only the lines between the two %s", fence)
}

var (
	fenced    = regexp.MustCompile(`\A([^"]*?\n)??` + fence) // outside any quotes
	jsonStart = regexp.MustCompile(`\A(\s*#.*\n)*\s*(\{|\[\s*[{\]])`)
	yamlStart = regexp.MustCompile(`\A(\s*#.*\n)*\s*(---|-\s|%YAML|[\w-]+:\s)`)
)

// A reader calls each with the rows of one format.
type reader func(text *bufio.Reader, each func(Row) error) error

// translated lets a reader take NVIDIA's lists too.
func translated(name string, read reader) reader {
	dir := filepath.Dir(name)
	return func(text *bufio.Reader, each func(Row) error) error {
		return read(text, func(r Row) error { return translate(r, dir, each) })
	}
}

// readerFor knows a list's format by its extension or, failing that, by how it begins.
func readerFor(name string, head []byte) reader {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json", ".jsonl", ".ndjson":
		return translated(name, readJSON)
	case ".yaml", ".yml":
		return translated(name, readYAML)
	case ".csv", ".tsv":
		return readCSV
	}
	switch {
	case jsonStart.Match(head):
		return translated(name, readJSON)
	case yamlStart.Match(head):
		return translated(name, readYAML)
	}
	return readCSV
}

// A meter holds a list to the limit, and says on which line it stopped being text.
type meter struct {
	r            io.Reader
	bytes, lines int
	err          error
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if zero := bytes.IndexByte(p[:n], 0); zero >= 0 {
		n, err = zero, encoding.ErrInvalidUTF8
	}
	m.bytes, m.lines = m.bytes+n, m.lines+bytes.Count(p[:n], []byte("\n"))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		err = errorAt(m.lines+1, `this is not UTF-8 text; save the list as UTF-8, or from a spreadsheet as "CSV UTF-8"`)
	case m.bytes > maxListBytes:
		err = fmt.Errorf("it is past the limit of %d GiB; split it", maxListBytes>>30)
	}
	if m.err == nil && !errors.Is(err, io.EOF) {
		m.err = err
	}
	return n, err
}
