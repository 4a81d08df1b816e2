package ledger

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// RejectsName is that of the user's list of unwanted outputs.
const RejectsName = "rejected.txt"

// ReadRejects returns the lines of a folder's rejected.txt that are not empty. There are none if it has no such file.
func ReadRejects(folder string) (lines []string, err error) {
	path := filepath.Join(folder, RejectsName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, usage.Errorf("cannot read %s: %w; make it readable, or remove it", path, errors.Unwrap(err))
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' || r == '\r' || r == '\uFEFF' }) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	return lines, nil
}

// Readings returns the full paths that a line of a folder's rejected.txt may mean. It may have
// spaces or JSON's quotes around it, and Windows's separators, but a file's name may have those too.
func Readings(folder, line string) (paths []string) {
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

// Rejects knows the outputs that are named by a rejected.txt in their folder or in one above it. The zero value is ready for use.
type Rejects struct{ read, named map[string]bool }

// Has reports whether the output at a full, clean path is rejected.
func (r *Rejects) Has(path string) (bool, error) {
	if r.read == nil {
		r.read, r.named = map[string]bool{}, map[string]bool{}
	}
	for folder := filepath.Dir(path); !r.read[folder]; folder = filepath.Dir(folder) {
		if info, err := os.Stat(filepath.Join(folder, RejectsName)); err == nil && info.Mode().IsRegular() {
			lines, err := ReadRejects(folder)
			if err != nil {
				return false, err
			}
			for _, line := range lines {
				for _, reading := range Readings(folder, line) {
					r.named[reading] = true
				}
			}
		}
		r.read[folder] = true
	}
	return r.named[path], nil
}
