package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// RejectsName is that of the user's list of unwanted outputs.
const RejectsName = "rejected.txt"

// rejectsName also matches the names that browsers and file managers give to a second file of that name.
var rejectsName = regexp.MustCompile(`(?i)^rejected([ _-]*(\(?copy\)?|\(\d+\)|\d\d?\b))*(\.txt)+$`)

// Limits on a list of rejects. A batch has a million jobs at most.
const (
	maxRejectsBytes = 64 << 20
	maxRejects      = 1_000_000
	maxPath         = 8192
)

// RejectsFiles returns the paths of a folder's rejected.txt and of its copies, such as "rejected (1).txt". All of them count.
func RejectsFiles(folder string) (files []string) {
	var names []string
	if dir, err := os.Open(folder); err == nil {
		names, _ = dir.Readdirnames(0)
		dir.Close()
	}
	if len(names) == 0 { // a folder may be entered and yet not listed
		names = []string{RejectsName}
	}
	for _, name := range names {
		if rejectsName.MatchString(name) {
			if info, err := os.Stat(filepath.Join(folder, name)); err == nil && info.Mode().IsRegular() {
				files = append(files, filepath.Join(folder, name))
			}
		}
	}
	slices.Sort(files)
	return files
}

// A rejectsText is a list as its user saved it.
type rejectsText struct {
	data     []byte
	text     string // with any byte order mark
	encoding encoding.Encoding
}

func readRejectsText(path string) (t rejectsText, err error) {
	t.encoding = encoding.Nop
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return t, nil
	case err == nil && (info.Size() > maxRejectsBytes || !info.Mode().IsRegular()):
		return t, usage.Errorf("%s is not a file of at most %d MiB, so it is no list of rejected outputs; rename it", path, maxRejectsBytes>>20)
	}
	if t.data, err = os.ReadFile(path); err != nil {
		return t, usage.Errorf("cannot read %s: %w; make it readable, or remove it", path, errors.Unwrap(err))
	}
	if bytes.HasPrefix(t.data, []byte("\xFF\xFE")) { // as PowerShell writes
		t.encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	} else if bytes.HasPrefix(t.data, []byte("\xFE\xFF")) {
		t.encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	decoded, _ := t.encoding.NewDecoder().Bytes(t.data) // it replaces what it cannot read
	if t.text = string(decoded); strings.Contains(t.text, "\x00") || t.encoding != encoding.Nop && len(t.data)%2 == 1 {
		return t, usage.Errorf("%s is not plain text; save it as UTF-8, with one output on each line", path)
	}
	return t, nil
}

func (t rejectsText) encode(text string) []byte {
	data, _ := t.encoding.NewEncoder().Bytes([]byte(text)) // it replaces what it cannot write
	return data
}

// rejectLine matches a line and its end. A byte order mark ends one too, where two files were joined.
var rejectLine = regexp.MustCompile("[^\r\n\uFEFF]+(\r\n|\r|\n)?")

// ReadRejects returns the lines of a list of rejects that are not empty. There are none if there is no such file.
func ReadRejects(path string) (lines []string, err error) {
	t, err := readRejectsText(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.FieldsFuncSeq(t.text, func(r rune) bool { return r == '\n' || r == '\r' || r == '\uFEFF' }) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
		if len(lines) > maxRejects {
			return nil, usage.Errorf("%s has over %d lines, so it is no list of rejected outputs; rename it", path, maxRejects)
		}
	}
	return lines, nil
}

// RejectLine returns the line that names an output, given its path from the list's folder.
func RejectLine(name string) string {
	if name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\uFEFF' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(name)
		return strings.ReplaceAll(string(quoted), "\uFEFF", `\ufeff`)
	}
	return name
}

// AddRejects appends lines for some outputs to a folder's rejected.txt, and returns once they are on the disk.
func AddRejects(folder string, names []string) error {
	path := filepath.Join(folder, RejectsName)
	t, err := readRejectsText(path)
	if err != nil || len(names) == 0 {
		return err
	}
	newline := "\n"
	if strings.Contains(t.text, "\r\n") {
		newline = "\r\n"
	}
	var added strings.Builder
	if strings.TrimPrefix(t.text, "\uFEFF") != "" && !strings.HasSuffix(t.text, "\n") {
		added.WriteString(newline)
	}
	for _, name := range names {
		added.WriteString(RejectLine(name) + newline)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(t.encode(added.String()))
	return cmp.Or(err, file.Sync(), file.Close())
}

// RemoveRejects takes out of a list the lines that name some outputs, given their full paths. Every other byte stays.
func RemoveRejects(path string, outputs []string) error {
	for range 5 {
		if err := removeRejects(path, outputs); !errors.Is(err, errEdited) {
			return err
		}
	}
	return fmt.Errorf("%s: %w", path, errEdited)
}

// beforeReplacing is replaced by a test, to play a program that appends a line at the worst moment.
var beforeReplacing = func() {}

func removeRejects(path string, outputs []string) error {
	old, err := os.OpenFile(path, os.O_RDWR, 0) // a list that its owner has made read-only stays as it is
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer old.Close()
	before, err := readRejectsText(path)
	if err != nil {
		return err
	}
	text := rejectLine.ReplaceAllStringFunc(before.text, func(line string) string {
		if slices.ContainsFunc(Readings(filepath.Dir(path), strings.TrimRight(line, "\r\n")), func(p string) bool { return slices.Contains(outputs, p) }) {
			return ""
		}
		return line
	})
	if text == before.text {
		return nil
	}
	err = atomicfile.Write(path, func(w io.Writer) error {
		if now, _ := readRejectsText(path); !bytes.Equal(now.data, before.data) {
			return errEdited
		}
		beforeReplacing()
		_, err := w.Write(before.encode(text))
		return err
	})
	// What a shell's >> added while the new file was being flushed is at the end of the old one.
	if late, _ := io.ReadAll(io.NewSectionReader(old, int64(len(before.data)), maxRejectsBytes)); err == nil && len(late) > 0 {
		return appendTo(path, late)
	}
	return err
}

var errEdited = errors.New("another program keeps changing it")

// Readings returns the full paths that a line of a folder's rejected.txt may mean. It may have
// spaces or JSON's quotes around it, and Windows's separators, but a file's name may have those too.
func Readings(folder, line string) (paths []string) {
	if len(line) > maxPath {
		return nil
	}
	plain := strings.TrimSpace(line)
	if json.Unmarshal([]byte(plain), &plain) != nil {
		plain = strings.ReplaceAll(strings.Trim(plain, `"`), `\`, "/")
	}
	for _, path := range []string{line, plain} {
		if !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
		paths = append(paths, filepath.Clean(path))
	}
	return append(paths, asPrinted(folder, filepath.Clean(plain))...)
}

// asPrinted reads a path as batch and score print it: through the folder's own name, or in full and perhaps through links.
func asPrinted(folder, path string) []string {
	if filepath.IsAbs(path) {
		return []string{filepath.Join(paths.Real(filepath.Dir(path)), filepath.Base(path))}
	}
	first, _, _ := strings.Cut(path, "/")
	for above := folder; above != filepath.Dir(above); {
		above = filepath.Dir(above)
		if full := filepath.Join(above, path); strings.HasPrefix(full, folder+"/") {
			if _, err := os.Lstat(filepath.Join(folder, first)); err != nil { // otherwise the line means what it says
				return []string{full}
			}
		}
	}
	return nil
}

// Rejects knows the outputs that are named by a list in their folder or in one above it. The zero value is ready for use.
type Rejects struct {
	// Files are the lists that have been read so far.
	Files []string

	searched map[string]bool // folders, with all above them
	without  map[string]bool // folders that are known to have no list
	named    map[string][]string
}

// Has reports whether the output at a full, clean path is rejected.
func (r *Rejects) Has(path string) (bool, error) {
	files, err := r.By(path)
	return len(files) > 0, err
}

// By returns the lists that reject the output at a full, clean path.
func (r *Rejects) By(path string) (files []string, err error) {
	if r.searched == nil {
		r.searched = map[string]bool{}
	}
	for folder := filepath.Dir(path); !r.searched[folder]; folder = filepath.Dir(folder) {
		var files []string
		if !r.without[folder] {
			files = RejectsFiles(folder)
		}
		for _, file := range files {
			if err := r.Read(file); err != nil {
				return nil, err
			}
		}
		r.searched[folder] = true
	}
	return r.named[path], nil
}

// Listed spares listing a folder again, if none of its entries is a list.
func (r *Rejects) Listed(folder string, entries []fs.DirEntry) {
	if r.without == nil {
		r.without = map[string]bool{}
	}
	r.without[folder] = !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return rejectsName.MatchString(e.Name()) })
}

// Read adds the list at a full, clean path, unless it has been read.
func (r *Rejects) Read(file string) error {
	if slices.Contains(r.Files, file) {
		return nil
	}
	lines, err := ReadRejects(file)
	if err != nil {
		return err
	}
	if r.Files = append(r.Files, file); r.named == nil {
		r.named = map[string][]string{}
	}
	for _, line := range lines {
		for _, reading := range Readings(filepath.Dir(file), line) {
			if !slices.Contains(r.named[reading], file) {
				r.named[reading] = append(r.named[reading], file)
			}
		}
	}
	return nil
}

// Paths yields all that the lists which have been read may mean.
func (r *Rejects) Paths() iter.Seq[string] { return maps.Keys(r.named) }
