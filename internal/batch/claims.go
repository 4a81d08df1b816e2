package batch

import (
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/output"
)

// claims are the ids and the files of a list's jobs. No two jobs may share an id or an output, and none may
// read what one writes: its result would depend on the order. Each name maps to the line that first had it.
type claims struct {
	ids, written, read map[token]int32

	seeds   [2]maphash.Seed
	folders map[string]folder
	formats map[format]error
}

// A token stands for a name, in less memory.
type token [2]uint64

// A folder is where a path really leads.
type folder struct {
	path   string
	exists bool
}

type format struct {
	extension string
	clip      bool
}

func newClaims() *claims {
	return &claims{
		ids: map[token]int32{}, written: map[token]int32{}, read: map[token]int32{},
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, folders: map[string]folder{}, formats: map[format]error{},
	}
}

func (c *claims) add(j Job) error {
	for _, path := range []string{j.Image, j.Video} {
		if path == "" {
			continue
		}
		for _, file := range []token{c.file(path), c.file(filepath.Dir(filepath.Clean(path)))} { // it may be one of a folder of frames
			if line, ok := c.written[file]; ok {
				return fmt.Errorf("the input %s is an output of line %d, and jobs run in any order; put this job in a later batch", path, line)
			}
			c.read[file] = int32(j.Line)
		}
	}
	for _, path := range []string{j.Output, j.SaveLatents, j.ContactSheet} {
		if path == "" {
			continue
		}
		file := c.file(path)
		if line, ok := c.written[file]; ok {
			return fmt.Errorf("%s is an output of line %d too; give each job its own output or id", path, line)
		}
		if line, ok := c.read[file]; ok {
			return fmt.Errorf("%s would overwrite an input of line %d; choose another output", path, line)
		}
		c.written[file] = int32(j.Line)
	}
	id := c.token(j.ID)
	if line, ok := c.ids[id]; ok {
		return fmt.Errorf("%.80q is the id of line %d too; give each job its own", j.ID, line)
	}
	c.ids[id] = int32(j.Line)
	return c.checkFormat(j)
}

// checkFormat asks about each ending once, since that may run ffmpeg.
func (c *claims) checkFormat(j Job) error {
	if j.ContactSheet != "" && !output.IsStill(j.ContactSheet) {
		return output.CheckSheet(j.ContactSheet)
	}
	if strings.HasSuffix(j.Output, "/") {
		return nil
	}
	kind := format{filepath.Ext(j.Output), j.Frames > 1}
	err, known := c.formats[kind]
	if !known {
		err = output.CheckName(j.Output, j.Frames)
		c.formats[kind] = err
	}
	return err
}

func (c *claims) token(name string) token {
	return token{maphash.String(c.seeds[0], name), maphash.String(c.seeds[1], name)}
}

// file returns one token for all the ways to write a path, through links to folders too.
func (c *claims) file(path string) token {
	parent, name := filepath.Split(filepath.Clean(path))
	return c.token(filepath.Join(c.folder(filepath.Clean(parent)).path, name))
}

func (c *claims) folder(path string) folder {
	f, ok := c.folders[path]
	if ok {
		return f
	}
	f = folder{path, true}
	if parent := filepath.Dir(path); parent != path {
		f = c.folder(parent)
		f.path = filepath.Join(f.path, filepath.Base(path))
	} else if path == "." {
		f.path, _ = os.Getwd()
	}
	if !f.exists {
		return f
	}
	info, err := os.Lstat(f.path)
	if f.exists = err == nil; f.exists && (path == "." || info.Mode()&fs.ModeSymlink != 0) {
		if target, err := filepath.EvalSymlinks(f.path); err == nil {
			f.path = target
		}
	}
	c.folders[path] = f
	return f
}
