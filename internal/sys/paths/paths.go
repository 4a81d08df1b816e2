// Package paths finds the one name of a file among all the ways to write it.
package paths

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Real returns a full path with no links in it, even if its last parts do not exist yet.
// As in the kernel, "link/.." is the parent of what the link leads to.
func Real(path string) string { return new(Resolver).Real(path) }

// A Resolver is [Real] for many paths: it looks at each folder once. Its zero value is ready, and serves one goroutine.
type Resolver struct{ folders map[string]place }

// A place is where a path leads.
type place struct {
	path   string
	exists bool
}

// Real is the function [Real].
func (r *Resolver) Real(path string) string { return r.find(path).path }

func (r *Resolver) find(path string) place {
	if path == "" {
		wd, _ := os.Getwd()
		return r.folder("/" + wd)
	}
	if path = strings.TrimRight(path, "/"); path == "" {
		return place{"/", true}
	}
	parent, name := filepath.Split(path)
	return r.folder(parent).enter(name)
}

func (r *Resolver) folder(path string) place {
	if r.folders == nil {
		r.folders = map[string]place{}
	}
	p, known := r.folders[path]
	if !known {
		p = r.find(path)
		r.folders[path] = p
	}
	return p
}

func (p place) enter(name string) place {
	p.path = filepath.Join(p.path, name)
	if !p.exists && name != ".." {
		return p
	}
	info, err := os.Lstat(p.path)
	if p.exists = err == nil; p.exists && info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(p.path); err == nil {
			p.path = target
		}
	}
	return p
}
