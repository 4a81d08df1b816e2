package output

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/cores"
)

// frameKeyword names the text chunk, holding the frame's file name, that tells the
// frames of an earlier run from the user's own pictures.
const frameKeyword = "cosmos-frame"

// folderMemory bounds the bytes of the frames that are being encoded at once.
const folderMemory = 512 << 20

func frameName(i int) string { return fmt.Sprintf("%06d.png", i) }

func framePath(folder string, i int) string { return filepath.Join(folder, frameName(i)) }

func isFrameName(name string) bool {
	i, err := strconv.Atoi(strings.TrimSuffix(name, ".png"))
	return err == nil && i >= 0 && name == frameName(i)
}

// Replaces reports whether writing frames to a folder would remove or replace a file.
func Replaces(folder, file string) bool {
	file, _ = filepath.EvalSymlinks(file)
	parent, _ := os.Stat(filepath.Dir(file))
	target, _ := os.Stat(folder)
	return isFrameName(filepath.Base(file)) && os.SameFile(parent, target)
}

// folder writes each frame as a PNG, several at once.
type folder struct {
	series   *atomicfile.Series
	settings []byte // as a chunk
	frames   int
	threads  int

	idle    chan *frameJob // holds every job that is not running
	running sync.WaitGroup
}

// A frameJob is the memory, used again and again, for one frame being encoded.
type frameJob struct {
	rgb, png []byte
	err      error
}

func createFolder(ctx context.Context, path string, opt Options) (Writer, error) {
	series, err := atomicfile.NewSeries(path, atomicfile.Kind{Noun: "a frame", Named: isFrameName, Ours: isFrame}, opt.policy())
	if err != nil {
		return nil, err
	}
	// By default there is one more than the cores, which then stay busy while a frame waits for the disk.
	f := &folder{series: series, settings: settingsChunk(opt.Settings), threads: cmp.Or(opt.Threads, cores.Allowed+1)}
	return &writer{ctx: ctx, path: path, draft: series.Draft, enc: f, publish: series.Publish}, nil
}

func (f *folder) add(frame *image.NRGBA) error {
	if f.idle == nil {
		f.idle = make(chan *frameJob, min(f.threads, 1+folderMemory/(2*len(frame.Pix))))
		for range cap(f.idle) {
			f.idle <- new(frameJob)
		}
	}
	job := <-f.idle
	if job.err != nil {
		return job.err
	}
	job.rgb = appendRGB(job.rgb[:0], frame)
	name, size := frameName(f.frames), frame.Rect.Size()
	f.frames++
	f.running.Go(func() {
		job.png = appendPNG(job.png[:0], job.rgb, size, append(textChunk(frameKeyword, []byte(name)), f.settings...))
		job.err = f.series.Add(name, func(w io.Writer) error {
			_, err := w.Write(job.png)
			return err
		})
		f.idle <- job
	})
	return nil
}

func (f *folder) finish() error {
	for range cap(f.idle) {
		if job := <-f.idle; job.err != nil {
			return job.err
		}
	}
	return nil
}

func (f *folder) close() { f.running.Wait() }

// Poster returns the file that shows an output: itself, or the last of a folder's frames.
func Poster(path string, frames int) string {
	if HasKnownEnding(path) {
		return path
	}
	return framePath(path, frames-1)
}
