// Package episode finds the recordings below a folder: pictures and videos with
// their captions, and the episodes of LeRobot data sets. It opens no media.
package episode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

// An Episode is a picture, a video, or one camera's view of an episode of a LeRobot data set.
type Episode struct {
	// ID is unique in the folder, depends on nothing but the place in it, and can begin an output's name.
	ID string
	// Name is what all the cameras of an episode share.
	Name   string
	Camera string
	// File is the picture or the video, relative to the folder.
	File    string
	Picture bool
	// Start and End are the episode's seconds in a file that it shares. An End of 0 is the file's.
	Start, End float64
	FPS        float64 // of a LeRobot data set's tables

	Caption    string // empty if there is none
	CaptionErr error  // why it could not be read
	Err        error  // why the episode cannot be read at all
}

// Options narrow a search.
type Options struct {
	// Cameras are those of LeRobot data sets, by their keys or by the last parts of those. None means all.
	Cameras []string
	// Depth counts the cameras that record depth among all.
	Depth bool
	// Outputs is a folder to leave out. So is any that has a ledger, and any export.
	Outputs string
}

type walker struct {
	Options
	root     string
	each     func(Episode) error
	outputs  fs.FileInfo // nil if that folder does not exist
	above    []fs.FileInfo
	dataSets int
}

// Walk calls each with the episodes below root, in the order of their paths. It follows links, and leaves out hidden names.
func Walk(root string, opt Options, each func(Episode) error) error {
	w := &walker{Options: opt, root: root, each: each}
	w.outputs, _ = os.Stat(opt.Outputs)
	if err := w.folder(""); err != nil {
		return err
	}
	if len(opt.Cameras) > 0 && w.dataSets == 0 {
		return usage.Errorf("--camera chooses among the cameras of a LeRobot data set, and %s holds none; leave it out", root)
	}
	return nil
}

// Path returns the path of a file in a folder, and keeps the folder as it was typed.
func Path(root, file string) string { return strings.TrimRight(root, "/") + "/" + file }

func (w *walker) folder(name string) error {
	full := Path(w.root, name)
	info, err := os.Stat(full)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(full)
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	switch {
	case err != nil && name == "":
		return usage.Errorf("cannot read the folder %s: %w; check the path", w.root, errors.Unwrap(err))
	case err != nil:
		return w.unreadable(name, err)
	case slices.ContainsFunc(w.above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }): // a link that leads in a circle
		return nil
	case name != "" && (has(ledger.Name) || has(ledger.ExportName) || os.SameFile(info, w.outputs)):
		return nil
	case has("meta") && isDataSet(full):
		w.dataSets++
		return w.dataSet(name)
	}
	w.above = append(w.above, info)
	defer func() { w.above = w.above[:len(w.above)-1] }()
	for _, entry := range entries {
		if err := w.entry(path.Join(name, entry.Name()), entry); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) entry(name string, entry fs.DirEntry) error {
	kind := entry.Type()
	if kind&fs.ModeSymlink != 0 {
		kind = 0 // a broken link to a video is an episode that fails
		if info, err := os.Stat(Path(w.root, name)); err == nil {
			kind = info.Mode().Type()
		}
	}
	switch isPicture := video.NamesPicture(name); {
	case strings.HasPrefix(entry.Name(), "."), entry.Name() == "lost+found":
		return nil
	case kind.IsDir():
		return w.folder(name)
	case !kind.IsRegular() || !isPicture && !video.NamesMovie(name):
		return nil
	default:
		// The ending stays in the id, so that a.mp4 keeps its id when a.png is added.
		dot := strings.LastIndexByte(name, '.')
		e := Episode{ID: printable(name[:dot] + "_" + name[dot+1:]), Name: printable(name), File: name, Picture: isPicture}
		if caption := settings.Caption(Path(w.root, name)); caption != "" {
			e.Caption, e.CaptionErr = settings.ReadPrompt(caption)
		}
		return w.each(e)
	}
}

// unreadable makes one failing episode of a folder or a data set, so that the others still run.
func (w *walker) unreadable(name string, err error) error {
	return w.each(Episode{ID: printable(name), Name: printable(name), File: name, Err: err})
}

// printable writes as %XX the bytes of a path that JSON or a line of text would not keep, and a first one that could be taken for something else.
func printable(name string) string {
	var text strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		if r == utf8.RuneError || unicode.IsControl(r) || i == 0 && (unicode.IsSpace(r) || r == '~') {
			for _, b := range []byte(name[i : i+size]) {
				fmt.Fprintf(&text, "%%%02X", b)
			}
		} else {
			text.WriteRune(r)
		}
		i += size
	}
	return text.String()
}
