package batch

import (
	"fmt"
	"hash/maphash"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/paths"
	"cosmos/internal/video/output"
)

// claims are the ids and the files of a list's jobs. No two jobs may share an id or an output, and none may
// read what one writes: its result would depend on the order. Each name maps to the line that first had it.
type claims struct {
	ids, written, read map[token]int32
	videos, pictures   map[token]int32 // what may be a folder of frames, and the folders that get a picture

	seeds   [2]maphash.Seed
	paths   paths.Resolver
	formats map[format]error
}

// A token stands for a name, in less memory.
type token [2]uint64

type format struct {
	extension string
	clip      bool
}

func newClaims(reads []string) *claims {
	c := &claims{
		ids: map[token]int32{}, written: map[token]int32{}, read: map[token]int32{}, pictures: map[token]int32{}, videos: map[token]int32{},
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, formats: map[format]error{},
	}
	for _, path := range reads {
		if path != "" {
			c.addRead(c.paths.Real(path), commandLine)
		}
	}
	return c
}

// commandLine stands for the line of a file that no job names.
const commandLine = 0

// addRead claims a file, and its folder too if that could be another job's folder of frames.
func (c *claims) addRead(file string, line int32) (writer int32, written bool) {
	files := []string{file}
	if job.IsPicture(file) {
		files = append(files, filepath.Dir(file))
	}
	for _, file := range files {
		if writer, written = c.written[c.token(file)]; written {
			break
		}
		c.read[c.token(file)] = line
	}
	return writer, written
}

func (c *claims) addInput(j Job, input job.File) error {
	file := c.paths.Real(input.Path)
	line, written := c.addRead(file, int32(j.Line))
	if input.Is(settings.Video) && !written {
		c.videos[c.token(file)] = int32(j.Line)
		line, written = c.pictures[c.token(file)]
	}
	if written {
		return fmt.Errorf("the input %s is an output of line %d, and jobs run in any order; put this job in a later batch", input.Path, line)
	}
	return nil
}

func (c *claims) addOutput(j Job, path string) error {
	resolved := c.paths.Real(path)
	if j.OutputDir != "" && !c.staysInside(j.OutputDir, path, resolved) {
		return fmt.Errorf("%s leads out of --output-dir %s; give a path inside it, or leave that flag out", path, j.OutputDir)
	}
	file := c.token(resolved)
	if line, ok := c.written[file]; ok {
		return fmt.Errorf("%s is an output of line %d too; give each job its own output or id", path, line)
	}
	if line, ok := c.read[file]; ok && line == commandLine {
		return fmt.Errorf("%s would overwrite the list or --config; choose another output", path)
	} else if ok {
		return fmt.Errorf("%s would overwrite an input of line %d; choose another output", path, line)
	}
	c.written[file] = int32(j.Line)
	if job.IsPicture(path) {
		parent := c.token(filepath.Dir(resolved))
		if line, ok := c.videos[parent]; ok {
			return fmt.Errorf("%s would be one of the frames that line %d reads; choose another folder", path, line)
		}
		c.pictures[parent] = int32(j.Line)
	}
	return nil
}

// staysInside allows no .. after the folder's own name, since a link before it would lead anywhere.
func (c *claims) staysInside(folder, path, resolved string) bool {
	if slices.Contains(strings.Split(strings.TrimPrefix(path, folder), "/"), "..") {
		return false
	}
	relative, err := filepath.Rel(c.paths.Real(folder), resolved)
	return err == nil && filepath.IsLocal(relative)
}

func (c *claims) add(j Job) error {
	for _, input := range j.Inputs() {
		if err := c.addInput(j, input); err != nil {
			return err
		}
	}
	for _, f := range j.Outputs() {
		if err := c.addOutput(j, f.Path); err != nil {
			return err
		}
	}
	id := c.token(j.ID)
	if line, ok := c.ids[id]; ok {
		return fmt.Errorf("%.80q is the id of line %d too; give each job its own", j.ID, line)
	}
	c.ids[id] = int32(j.Line)
	return c.checkFormat(j)
}

// checkFormat asks about each ending once, since that may run ffmpeg, and not at all for an output that is there.
func (c *claims) checkFormat(j Job) error {
	if j.ContactSheet != "" && !output.IsStill(j.ContactSheet) {
		return output.CheckSheet(j.ContactSheet)
	}
	if strings.HasSuffix(j.Output, "/") {
		return nil
	}
	kind := format{filepath.Ext(j.Output), j.Frames > 1}
	err, known := c.formats[kind]
	if !known && !exists(j.Output) {
		err = output.CheckName(j.Output, j.Frames)
		c.formats[kind] = err
	}
	return err
}

func (c *claims) token(name string) token {
	return token{maphash.String(c.seeds[0], name), maphash.String(c.seeds[1], name)}
}
