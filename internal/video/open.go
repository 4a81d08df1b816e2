package video

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"cosmos/internal/sys/usage"
	"cosmos/internal/sys/wait"
)

// MaxStream is the most bytes that [OpenStream] copies.
const MaxStream = 64 << 30

// Open lists the frames of a still, an animation, a folder of pictures or a video file. A file's
// content decides its format, never its name. The caller closes the clip.
func Open(ctx context.Context, path string) (*Clip, error) {
	return open(ctx, file{path: path, name: path}, nil)
}

// open is Open, except that it may leave out the start of a video if enough accepts the rest.
func open(ctx context.Context, f file, enough func(*Clip) bool) (*Clip, error) {
	path := f.path
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case info.IsDir():
		return openFolder(ctx, f)
	case info.Mode().IsRegular() && !isDescriptor(path):
		return openFile(ctx, f, enough)
	case info.Mode().IsRegular() || info.Mode()&fs.ModeNamedPipe != 0:
		return spool(ctx, f, func() (io.ReadCloser, error) { return os.Open(path) })
	}
	return nil, usage.Errorf("%s is a device or a socket; give a file or a folder", path)
}

// isDescriptor reports whether a path names one of this process's open files, and so means another to ffmpeg.
func isDescriptor(path string) bool {
	return path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/")
}

// OpenStream is [Open] for the bytes of r, which messages call name. It copies them to a
// temporary file first, because many containers keep their index at the end.
func OpenStream(ctx context.Context, name string, r io.Reader) (*Clip, error) {
	return spool(ctx, file{name: name}, func() (io.ReadCloser, error) { return io.NopCloser(r), nil })
}

func spool(ctx context.Context, f file, connect func() (io.ReadCloser, error)) (clip *Clip, err error) {
	name := f.name
	temp, err := os.CreateTemp("", "cosmos-input-")
	if err != nil {
		return nil, fmt.Errorf("copying %s: %w", name, err)
	}
	defer func() {
		temp.Close()
		if err != nil {
			os.Remove(temp.Name())
		}
	}()
	size, err := wait.For(ctx, func() (int64, error) {
		r, err := connect()
		if err != nil {
			return 0, err
		}
		defer r.Close()
		return io.Copy(temp, io.LimitReader(r, MaxStream+1))
	})
	if err != nil {
		return nil, fmt.Errorf("copying %s: %w", name, err)
	}
	if size > MaxStream {
		return nil, usage.Errorf("%s is past the limit of %d GiB for a stream; give a file", name, MaxStream>>30)
	}
	f.path = temp.Name()
	if clip, err = openFile(ctx, f, nil); err == nil {
		clip.spool = temp.Name()
	}
	return clip, err
}

// A file is an input.
type file struct {
	path, name string // to open, and for messages
	plain      bool   // see [Selection]
	maxPixels  int    // see [Selection]
	packGrey   bool   // see [greySource]
}

func openFile(ctx context.Context, f file, enough func(*Clip) bool) (*Clip, error) {
	head, err := f.head()
	if err != nil {
		return nil, err
	}
	switch format := formatOf(head); {
	case format == formatOther, format == formatAPNG && (f.plain || f.isTooLargeToLoad()):
		return openMovie(ctx, f, enough)
	case format == formatGIF:
		return openGIF(ctx, f)
	case format == formatAVIF:
		return openAVIF(ctx, f, head)
	case format == formatAPNG, format == formatPNG, format == formatWebP: // other chunks may come before the one that marks an APNG
		return f.openAnimated(format)
	}
	return f.still(), nil
}

func (f file) still() *Clip { return &Clip{name: f.name, source: stills{f}, count: 1} }

func unreadable(name string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return usage.Errorf("cannot read %s: %w", name, err)
}

func damaged(name string, cause any) error {
	return usage.Errorf("%s is damaged or cut short (%v); copy or export it again", name, cause)
}

func tooLong(name string) error {
	return usage.Errorf("%s is past the limit of %d frames; split it", name, MaxFrames)
}
