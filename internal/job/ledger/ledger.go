// Package ledger keeps, in a hidden folder beside a batch's outputs, what those files cannot say themselves:
// which jobs are the current ones, who is working on them, how each ended, and how the clips were scored.
//
// No job depends on it: a batch goes by the outputs' own settings, and writes a deleted ledger again.
// Each file has one writer, so shards on different machines need no lock to share a ledger.
package ledger

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

// Name is that of the hidden folder.
const Name = ".cosmos-ledger"

// ExportName is that of the hidden file by which an export is known. It lists what exports wrote to its folder.
const ExportName = ".cosmos-export.json"

// Format is the version of its files, and ends their names. Readers pass over the kinds of file
// and the keys that they do not know, so adding either needs no new version.
const Format = 1

// A Ledger is that of one folder. The paths in it are relative to that folder.
type Ledger struct{ Folder string }

// In returns a folder's ledger, and whether anything has been written to it.
func In(folder string) (Ledger, bool) {
	l := Ledger{folder}
	info, err := os.Stat(l.path(""))
	return l, err == nil && info.IsDir()
}

func (l Ledger) path(name string) string { return filepath.Join(l.Folder, Name, name) }

// file returns the path of one file of a kind.
func (l Ledger) file(kind, id string) string {
	return l.path(fmt.Sprintf("%s-%s.v%d.jsonl", kind, id, Format))
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// files returns the paths of the files of one kind.
func (l Ledger) files(kind string) (paths []string, err error) {
	entries, err := os.ReadDir(l.path(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		var format int
		id, ending, _ := strings.Cut(entry.Name(), ".")
		if _, err := fmt.Sscanf(ending, "v%d.jsonl", &format); err != nil || !strings.HasPrefix(id, kind+"-") {
			continue
		}
		if format > Format {
			return nil, usage.Errorf("%s is in format %d, but this version of cosmos reads format %d; upgrade it", l.path(entry.Name()), format, Format)
		}
		paths = append(paths, l.path(entry.Name()))
	}
	return paths, err
}

// maxLine is far above the longest prompt with its notes.
const maxLine = 64 << 20

// readLines calls each with the lines of a file. A last line with no end is still being written, or was torn by a crash.
func readLines(path string, each func(line []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 1<<16), maxLine)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if end := bytes.IndexByte(data, '\n'); end >= 0 {
			return end + 1, data[:end], nil
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		if err := each(lines.Bytes()); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

var errEnough = errors.New("the rest is not needed")

// readFirst decodes a file's first line, and reports whether it could.
func readFirst(path string, into any) (ok bool) {
	_ = readLines(path, func(line []byte) error {
		ok = json.Unmarshal(line, into) == nil
		return errEnough
	})
	return ok
}

// Facts are what cosmos manifest remembers of a folder.
type Facts struct {
	// ID tells an export which of its clips came from this folder, wherever that has moved.
	ID string `json:"id"`
	// Manifests has the digest of the last manifest, and of the one before it until that has been replaced.
	Manifests []string `json:"manifests,omitempty"`
}

// Facts returns the stored facts, or new ones.
func (l Ledger) Facts() (f Facts) {
	if !readFirst(l.file("folder", "facts"), &f) || f.ID == "" {
		f = Facts{ID: newID()}
	}
	return f
}

// WriteFacts stores them.
func (l Ledger) WriteFacts(f Facts) error {
	return atomicfile.Write(l.file("folder", "facts"), func(w io.Writer) error { return json.NewEncoder(w).Encode(f) })
}
