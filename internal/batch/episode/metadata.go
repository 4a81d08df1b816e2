package episode

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"cosmos/internal/dataset/lerobot"
)

// maxMetadataBytes holds a caption of 250 letters for each of a million episodes.
const maxMetadataBytes = 256 << 20

// The names of a table's columns, the likeliest first. Hugging Face's datasets also takes any that ends in _file_name.
var (
	fileColumns    = strings.Fields("file_name filename file video image video_path image_path media_path file_path path")
	captionColumns = strings.Fields("text caption prompt description captions")
)

// metadata is a table of captions in the manner of Hugging Face's folders of videos, which our exports follow.
type metadata struct {
	path, folder string
	captions     map[string]string // by the path from the root of the walk
	conflicts    map[string]bool
	err          error // why it cannot be read, which is every episode's below it
}

func isMetadata(name string) bool {
	return strings.EqualFold(name, "metadata.jsonl") || strings.EqualFold(name, "metadata.csv")
}

// readMetadata reads the table at a path, which lies in a folder of the walk.
func readMetadata(file, folder string) *metadata {
	m := &metadata{path: file, folder: folder, captions: map[string]string{}, conflicts: map[string]bool{}}
	text, err := readText(file)
	if err == nil {
		err = m.parse(text)
	}
	if err != nil {
		m.err = fmt.Errorf("%s %w", file, err)
	}
	return m
}

func readText(file string) ([]byte, error) {
	info, err := os.Stat(file)
	if err == nil && (info.Size() > maxMetadataBytes || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("is past the limit of %d MiB, or is no file; give each folder its own", maxMetadataBytes>>20)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	return text, nil
}

func (m *metadata) parse(text []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	text = bytes.ReplaceAll(text, []byte("\uFEFF"), nil) // files that were joined have a mark each
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	switch {
	case err != nil || bytes.IndexByte(text, 0) >= 0:
		return errNotText
	case lerobot.IsPointer(text):
		return lerobot.ErrPointer
	case strings.EqualFold(path.Ext(m.path), ".csv"):
		return m.parseCSV(text)
	case !utf8.Valid(text):
		return errNotText
	}
	return m.parseJSON(text)
}

var errNotText = errors.New(`is not UTF-8 text; save it as UTF-8, or from a spreadsheet as "CSV UTF-8"`)

// parseJSON reads objects that follow each other, or that stand in an array.
func (m *metadata) parseJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		_, _ = decoder.Token()
	}
	for decoder.More() {
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			rest := bytes.TrimSpace(text[decoder.InputOffset():])
			line := 1 + bytes.Count(bytes.TrimSpace(text), []byte("\n")) - bytes.Count(rest, []byte("\n"))
			return fmt.Errorf(`is not JSON at line %d (%w); write lines like {"file_name": "a.mp4", "text": "A car"}`, line, err)
		}
		names := slices.Sorted(maps.Keys(object))
		cells := make([]string, len(names))
		for i, name := range names {
			if list, ok := object[name].([]any); ok && len(list) > 0 { // several captions of one file
				object[name] = list[0]
			}
			cells[i], _ = object[name].(string)
		}
		m.add(headerOf(names), cells)
	}
	return nil
}

// parseCSV passes over any lines above the header. A table with no header of ours is about something else.
func (m *metadata) parseCSV(text []byte) error {
	const maxTitleLines = 20
	for above := 0; above < maxTitleLines && len(text) > 0; above++ {
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		for _, comma := range ",;\t|" {
			names, _ := newCSVReader(line, comma).Read()
			if h := headerOf(names); len(h.files) > 0 && len(h.captions) > 0 {
				return m.readRows(h, newCSVReader(rest, comma), len(names), above+1)
			}
		}
		text = rest
	}
	return nil
}

func newCSVReader(text []byte, comma rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = comma, -1, comma != '\t'
	return r
}

func (m *metadata) readRows(h header, r *csv.Reader, columns, linesAbove int) error {
	const remedy = "put quotes around a cell that has a quote or a %q, and double the quotes inside it"
	for {
		cells, err := r.Read()
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("is not CSV at line %d (%w); "+remedy, linesAbove+fault.StartLine, fault.Err, r.Comma)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		switch line, _ := r.FieldPos(0); {
		case !utf8.ValidString(strings.Join(cells, "")):
			return errNotText
		case strings.TrimSpace(strings.Join(cells[min(columns, len(cells)):], "")) != "": // a caption would lose its end
			return fmt.Errorf("has more cells at line %d than its header; "+remedy, linesAbove+line, r.Comma)
		}
		m.add(h, cells)
	}
}

// A header has the places of the columns that name files, and of those with captions.
type header struct{ files, captions []int }

func headerOf(names []string) (h header) {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
		if slices.Contains(fileColumns, names[i]) || strings.HasSuffix(names[i], "_file_name") {
			h.files = append(h.files, i)
		}
	}
	for _, name := range captionColumns {
		if i := slices.Index(names, name); i >= 0 {
			h.captions = append(h.captions, i)
		}
	}
	return h
}

func (m *metadata) add(h header, cells []string) {
	cell := func(i int) string {
		if i >= len(cells) {
			return ""
		}
		return strings.TrimSpace(strings.ReplaceAll(cells[i], "\x00", ""))
	}
	var caption string
	for _, i := range h.captions {
		caption = cmp.Or(caption, cell(i))
	}
	for _, i := range h.files {
		if caption == "" || cell(i) == "" {
			continue
		}
		name := spelling(path.Join(m.folder, strings.ReplaceAll(cell(i), `\`, "/")))
		if other, twice := m.captions[name]; twice && other != caption {
			m.conflicts[name] = true
		}
		m.captions[name] = caption
	}
}

// spelling makes one name of the two ways in which macOS and other systems write an accent.
func spelling(name string) string { return norm.NFC.String(name) }

func (m *metadata) caption(name string) (string, error) {
	switch key := spelling(name); {
	case m.err != nil:
		return "", m.err
	case m.conflicts[key]:
		return "", fmt.Errorf("%s has different captions for %s; keep one", m.path, name)
	default:
		return m.captions[key], nil
	}
}
