// Package output writes pictures and clips, frame by frame, with the settings that
// made them inside. An output appears whole on Commit, or not at all.
package output

import (
	"context"
	"errors"
	"fmt"
	"image"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

// Options describe an output.
type Options struct {
	FPS         float64 // ignored by stills and folders
	Frames      int     // how many will be added, or 0 if that is not known
	Cells       int     // of a contact sheet, or 0 for 12
	Settings    []byte  // UTF-8 text that [Settings] reads back; may be nil
	NoOverwrite bool    // take the first free name of a.png, a-2.png, ...
	BT601       bool    // a video's colour matrix, in place of BT.709
	Threads     int     // that encode frames; 0 means all that are allowed
}

func (o Options) policy() atomicfile.Policy {
	if o.NoOverwrite {
		return atomicfile.Number
	}
	return atomicfile.Replace
}

// A Writer makes one output. It is for one goroutine at a time.
type Writer interface {
	// Add appends an opaque frame, which the caller may reuse afterwards.
	Add(*image.NRGBA) error
	// Commit publishes the output and returns its path. If it fails, it aborts.
	Commit() (path string, err error)
	// Abort removes all that was written. After Commit it does nothing.
	Abort()
}

// An encoder fills a draft in one format.
type encoder interface {
	add(*image.NRGBA) error
	finish() error
	// close releases the encoder, finished or not. It touches the draft no more.
	close()
}

type format struct {
	still bool
	open  func(context.Context, *atomicfile.Draft, Options) (encoder, error)
	// installed, if the format needs another program, returns a usage error when that is missing.
	installed func(path string) error
}

var formats = map[string]format{
	".png":  {still: true, open: stillOf(encodePNG)},
	".jpg":  {still: true, open: stillOf(encodeJPEG)},
	".jpeg": {still: true, open: stillOf(encodeJPEG)},
	".apng": {open: openAPNG},
	".gif":  {open: openGIF},
	".mp4":  h264.format(),
	".webm": vp9.format(),
}

// extensions lists those of the still formats, or those of the others.
func extensions(still bool) string {
	all := slices.Sorted(maps.Keys(formats))
	return strings.Join(slices.DeleteFunc(all, func(ext string) bool { return formats[ext].still != still }), ", ")
}

func formatOf(path string, frames int) (format, error) {
	f, ok := formats[strings.ToLower(filepath.Ext(path))]
	switch {
	case !ok:
		return f, usage.Errorf("cannot tell the format of the output %q; end it in one of %s, %s, or in / for a folder of frames",
			path, extensions(true), extensions(false))
	case f.still && frames > 1:
		return f, usage.Errorf("%s holds one picture, not %d frames; end the name in one of %s, or in / for a folder of frames",
			path, frames, extensions(false))
	case f.installed != nil:
		return f, f.installed(path)
	}
	return f, nil
}

// Check returns a usage error if so many frames could not be written to path. It is
// for use before any work, and leaves nothing behind.
func Check(path string, frames int) error {
	if strings.HasSuffix(path, "/") || atomicfile.IsFolder(path) {
		w, err := Create(context.Background(), path, Options{})
		if err == nil {
			w.Abort()
		}
		return err
	}
	if _, err := formatOf(path, frames); err != nil {
		return err
	}
	return atomicfile.Check(path)
}

// Create starts the output whose format the end of path names. A final slash, or an
// existing folder, means a PNG for each frame. The caller must Commit or Abort.
func Create(ctx context.Context, path string, opt Options) (Writer, error) {
	f, err := formatOf(path, opt.Frames)
	// A folder that happens to be called a.png is just a name that is taken.
	if strings.HasSuffix(path, "/") || atomicfile.IsFolder(path) && (err != nil || !opt.NoOverwrite) {
		return createFolder(ctx, path, opt)
	}
	if err != nil {
		return nil, err
	}
	if !f.still && opt.Frames == 1 && opt.FPS == 0 {
		opt.FPS = 1 // a picture has no rate
	}
	if !f.still && (!(opt.FPS > 0) || math.IsInf(opt.FPS, 0)) {
		return nil, usage.Errorf("%s cannot have %g frames a second; give a rate above 0", path, opt.FPS)
	}
	return createFile(ctx, path, f, opt)
}

func createFile(ctx context.Context, path string, f format, opt Options) (Writer, error) {
	draft, err := atomicfile.NewFile(path, opt.policy())
	if err != nil {
		return nil, err
	}
	enc, err := f.open(ctx, draft, opt)
	if err != nil {
		draft.Discard()
		return nil, draft.Explain(err)
	}
	return &writer{ctx: ctx, path: path, draft: draft, enc: enc, publish: draft.Publish, oneSize: true}, nil
}

var errClosed = errors.New("the output is already committed or aborted")

// writer holds the rules that all formats share.
type writer struct {
	ctx     context.Context
	path    string
	draft   *atomicfile.Draft
	enc     encoder
	publish func() (string, error)
	oneSize bool // whether all frames must be the size of the first

	size   image.Point
	frames int
	err    error // once set, nothing more is written
}

func (w *writer) Add(frame *image.NRGBA) error {
	if w.err == nil {
		w.err = w.draft.Explain(w.add(frame))
	}
	return w.err
}

func (w *writer) add(frame *image.NRGBA) error {
	size := frame.Rect.Size()
	switch {
	case w.ctx.Err() != nil:
		return w.ctx.Err()
	case frame.Rect.Empty():
		return fmt.Errorf("%s: frame %d is empty", w.path, w.frames)
	case w.oneSize && w.frames > 0 && size != w.size:
		return usage.Errorf("%s: frame %d is %dx%d, but the first was %dx%d; give them one size, or write a folder",
			w.path, w.frames, size.X, size.Y, w.size.X, w.size.Y)
	}
	w.size = size
	w.frames++
	return w.enc.add(frame)
}

func (w *writer) Commit() (string, error) {
	defer w.Abort()
	if w.err != nil {
		return "", w.err
	}
	if w.frames == 0 {
		return "", fmt.Errorf("%s: there are no frames to write", w.path)
	}
	err := w.enc.finish()
	if w.ctx.Err() != nil {
		return "", w.ctx.Err()
	}
	if err != nil {
		return "", w.draft.Explain(err)
	}
	return w.publish()
}

func (w *writer) Abort() {
	if !errors.Is(w.err, errClosed) {
		w.err = errClosed
		w.enc.close()
		w.draft.Discard()
	}
}

// appendRGB appends the frame's pixels without their alpha, row after row.
func appendRGB(rgb []byte, frame *image.NRGBA) []byte {
	width, height := frame.Rect.Dx(), frame.Rect.Dy()
	end := len(rgb) + 3*width*height
	rgb = slices.Grow(rgb, 3*width*height+1)
	out := rgb[len(rgb) : end+1]
	for y := range height {
		for row := frame.Pix[y*frame.Stride:][:4*width]; len(row) >= 4 && len(out) >= 4; row, out = row[4:], out[3:] {
			*(*[4]byte)(out) = [4]byte(row) // the next pixel overwrites the alpha
		}
	}
	return rgb[:end]
}
