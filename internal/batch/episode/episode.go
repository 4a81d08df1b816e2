// Package episode finds the recordings below a folder: pictures and videos with
// their captions, and the episodes of LeRobot data sets.
package episode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"cosmos/internal/dataset/lerobot"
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
	Name string
	// View says where the frames lie. Its File is relative to the folder.
	lerobot.View
	Picture bool
	Info    fs.FileInfo // of File; nil if that is missing

	// Set is the episode's data set, if it has one, and Row is its row there.
	Set    *lerobot.DataSet
	Row    lerobot.Episode
	Camera string
	// Tiles has the cameras of a tiled view, whose own view is the first one's.
	Tiles []Tile

	Caption    string // empty if there is none
	CaptionErr error  // why it could not be read
	// Captioned says that the user gave a caption, and Described that a model wrote the caption, or its end.
	Captioned, Described bool
	Err                  error // why the episode cannot be read at all

	setFolder string // inside the folder
}

// Options narrow a search.
type Options struct {
	// Cameras are those of LeRobot data sets, by their keys or by the last parts of those. None means all that record colour.
	Cameras []string
	// Companions are cameras that serve as the others' controls or masks, and so are not among all. See [Episode.Companion].
	Companions []string
	// Tile makes one episode of a data set's cameras.
	Tile bool
	// Outputs is the folder into which the batch writes.
	Outputs string
	// NamesOnly is for a caller that reads no frames. It takes every camera, and looks at no video.
	NamesOnly bool
}

type walker struct {
	Options
	ctx      context.Context
	root     string
	each     func(Episode) error
	outputs  fs.FileInfo // nil if that folder does not exist
	dataSets int
}

// A scope is what the folders above a file say of it.
type scope struct {
	above     []fs.FileInfo
	metadata  []*metadata // the outermost first
	written   []written
	inOutputs bool
}

// Walk calls each with the episodes below root, in the order of their paths. It follows
// links, and leaves out hidden names, exports, and what batches wrote into folders below root.
func Walk(ctx context.Context, root string, opt Options, each func(Episode) error) error {
	w := &walker{Options: opt, ctx: ctx, root: root, each: each}
	w.outputs, _ = os.Stat(opt.Outputs)
	if err := w.folder("", scope{}); err != nil {
		return err
	}
	if (len(opt.Cameras) > 0 || opt.Tile) && w.dataSets == 0 {
		return usage.Errorf("--camera and --tile are for the cameras of a LeRobot data set, and %s holds none; leave them out", root)
	}
	return nil
}

// Path returns the path of a file in a folder, and keeps the folder as it was typed.
func Path(root, file string) string { return strings.TrimRight(root, "/") + "/" + file }

func (w *walker) folder(name string, in scope) error {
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
	case slices.ContainsFunc(in.above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }): // a link that leads in a circle
		return nil
	case name != "" && has(ledger.ExportName):
		return nil
	case has("meta") && lerobot.Is(full):
		w.dataSets++
		return w.dataSet(name)
	}
	in.above = append(in.above, info)
	in.inOutputs = in.inOutputs || name != "" && os.SameFile(info, w.outputs)
	if name != "" && has(ledger.Name) {
		in.written = append(in.written, readWritten(full, name))
	}
	for _, entry := range entries {
		if isMetadata(entry.Name()) {
			in.metadata = append(in.metadata, readMetadata(Path(w.root, path.Join(name, entry.Name())), name))
		}
	}
	for _, entry := range entries {
		if err := w.entry(path.Join(name, entry.Name()), entry, in); err != nil {
			return err
		}
	}
	return w.ctx.Err()
}

func (w *walker) entry(name string, entry fs.DirEntry, in scope) error {
	full, isPicture := Path(w.root, name), video.NamesPicture(name)
	if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "lost+found" || entry.Type().IsRegular() && !isPicture && !video.NamesMovie(name) {
		return nil
	}
	kind := fs.FileMode(0) // a broken link to a video is an episode that fails
	info, err := os.Stat(full)
	if err == nil {
		kind = info.Mode().Type()
	}
	switch {
	case in.isOutput(name, full):
		return nil
	case kind.IsDir():
		return w.folder(name, in)
	case !kind.IsRegular() || !isPicture && !video.NamesMovie(name):
		return nil
	}
	// The ending stays in the id, so that a.mp4 keeps its id when a.png is added.
	dot := strings.LastIndexByte(name, '.')
	e := Episode{ID: Printable(name[:dot] + "_" + name[dot+1:]), Name: Printable(name), View: lerobot.View{File: name}, Picture: isPicture, Info: info}
	e.Caption, e.CaptionErr = in.caption(name, full)
	return w.each(e.described(w.root))
}

// caption takes a file's own .txt before the nearest table that has one for it. An empty caption is none.
func (in scope) caption(name, full string) (string, error) {
	if file := settings.Caption(full); file != "" {
		if caption, err := settings.ReadPrompt(file); !errors.Is(err, settings.ErrEmptyPrompt) {
			return caption, err
		}
	}
	for _, m := range slices.Backward(in.metadata) {
		if caption, err := m.caption(name); caption != "" || err != nil {
			return caption, err
		}
	}
	return "", nil
}

// unreadable makes one failing episode of a folder or a data set, so that the others still run.
func (w *walker) unreadable(name string, err error) error {
	return w.each(Episode{ID: Printable(name), Name: Printable(name), View: lerobot.View{File: name}, Err: err})
}

// Printable writes as %XX the bytes of a path that JSON or a line of text would not keep, and a first one that could be taken for something else.
func Printable(name string) string {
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
