package output

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"cosmos/internal/atomicfile"
	"cosmos/internal/usage"
)

// frameKeyword names the text chunk, holding the frame's file name, that tells the
// frames of an earlier run from the user's own pictures.
const frameKeyword = "cosmos-frame"

// folderMemory bounds the bytes of the frames that are being encoded at once.
const folderMemory = 512 << 20

func frameName(i int) string { return fmt.Sprintf("%06d.png", i) }

// folder writes each frame as a PNG, on all cores.
type folder struct {
	path     string
	draft    *atomicfile.Draft
	settings []byte // as a chunk
	frames   int

	idle    chan *frameJob // holds every job that is not running
	running sync.WaitGroup
}

// A frameJob is the memory, used again and again, for one frame being encoded.
type frameJob struct {
	rgb, png []byte
	err      error
}

func createFolder(ctx context.Context, path string, opt Options) (Writer, error) {
	draft, err := draftFolder(path, opt)
	if err != nil {
		return nil, err
	}
	f := &folder{path: path, draft: draft, settings: settingsChunk(opt.Settings)}
	w := &writer{ctx: ctx, path: path, draft: draft, enc: f, publish: f.publish}
	if opt.NoOverwrite {
		w.publish = draft.Publish
	}
	return w, nil
}

func draftFolder(path string, opt Options) (*atomicfile.Draft, error) {
	if opt.NoOverwrite || !isFolder(path) {
		return atomicfile.NewFolder(path, opt.policy())
	}
	if _, err := earlierFrames(path); err != nil {
		return nil, err
	}
	// Work inside the folder: its parent may be read-only, or on another disk.
	return atomicfile.NewFolder(inside(path, frameName(0)), atomicfile.Number)
}

// inside is [filepath.Join] without the cleaning, which would misread "link/..".
func inside(folder, name string) string { return strings.TrimRight(folder, "/") + "/" + name }

func (f *folder) add(frame *image.NRGBA) error {
	if f.idle == nil {
		// One more than the cores, which stay busy while a frame waits for the disk.
		f.idle = make(chan *frameJob, min(runtime.GOMAXPROCS(0)+1, 1+folderMemory/(2*len(frame.Pix))))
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
		path := filepath.Join(f.draft.Path(), name)
		if job.err = os.WriteFile(path, job.png, 0o666); job.err == nil {
			job.err = atomicfile.Sync(path)
		}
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

func (f *folder) publish() (string, error) {
	// The folder may have been made since Create, for another output of the same run.
	if !isFolder(f.path) {
		if path, err := f.draft.Publish(); err == nil || !isFolder(f.path) {
			return path, err
		}
	}
	if err := f.replaceFrames(); err != nil {
		return "", err
	}
	return f.path, nil
}

// replaceFrames moves the frames into an existing folder. All earlier frames go before
// any new one comes, and frame 0 goes first and comes last: even after a kill, the
// folder has the frames of one run only, and has all of them if it has the first.
func (f *folder) replaceFrames() error {
	dir, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer dir.Close()
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // runs take turns, where the file system has locks
	earlier, err := earlierFrames(f.path)
	if err != nil {
		return err
	}
	for _, path := range earlier {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	for i := f.frames - 1; i >= 0; i-- {
		if err := os.Rename(filepath.Join(f.draft.Path(), frameName(i)), inside(f.path, frameName(i))); err != nil {
			return err
		}
	}
	return atomicfile.Sync(f.path)
}

// earlierFrames lists the frames that an earlier run left in a folder, the first one
// first. It refuses a folder in which something else has a frame's name.
func earlierFrames(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, usage.Errorf("cannot list the folder %s: %w; choose another", folder, errors.Unwrap(err))
	}
	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		if i, err := strconv.Atoi(strings.TrimSuffix(name, ".png")); err != nil || i < 0 || name != frameName(i) {
			continue
		}
		if !isFrame(folder, entry) {
			return nil, usage.Errorf("%s is not a frame that cosmos wrote, and would be replaced by the new frames or mix with them; move it or choose another folder",
				inside(folder, name))
		}
		paths = append(paths, inside(folder, name))
	}
	return paths, nil
}

func isFrame(folder string, entry fs.DirEntry) bool {
	if !entry.Type().IsRegular() {
		return false
	}
	file, err := os.Open(inside(folder, entry.Name()))
	if err != nil {
		return false
	}
	defer file.Close()
	name, err := readPNGText(bufio.NewReader(file), frameKeyword)
	return err == nil && string(name) == entry.Name()
}
