package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Path is a file or a folder, with the key that names it.
type Path struct{ Key, Path string }

// Is reports whether the path's key has any of some traits.
func (p Path) Is(traits Trait) bool { return Is(p.Key, traits) }

// Paths returns those that the keys with any of some traits name, in the order of the keys.
func (s Settings) Paths(traits Trait) (paths []Path) {
	w := boundPool.Get().(*boundSettings)
	defer boundPool.Put(w)
	w.Settings = s
	for _, key := range w.paths {
		if key.Is(traits) {
			for _, path := range key.Value.paths() {
				paths = append(paths, Path{key.Name, path})
			}
		}
	}
	return paths
}

// ChangePaths replaces each path that the keys with any of some traits name. They must have one path each.
func (s *Settings) ChangePaths(traits Trait, change func(path string) string) {
	w := boundPool.Get().(*boundSettings)
	defer boundPool.Put(w)
	w.Settings = *s
	for _, key := range w.paths {
		if key.Is(traits) && key.Value.get() != "" {
			key.Value.put(change(key.Value.get().(string)))
		}
	}
	*s = w.Settings
}

// paths returns those in a value that [Value.hasPath].
func (v Value) paths() (paths []string) {
	texts, isList := v.get().([]string)
	if !isList {
		texts = []string{v.get().(string)}
	}
	for _, text := range texts {
		if v.Kind == controlKind {
			_, text, _ = strings.Cut(text, "=")
		}
		if text != "" {
			paths = append(paths, text)
		}
	}
	return paths
}

// ExpandHome puts the home folder in the place of a leading ~. Its errors follow the path's name in a sentence.
func ExpandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("begins with ~, but %w; write the whole path", err)
	}
	return home + path[1:], nil
}

// AbbreviateHome writes ~ for the home folder, so that a shared file does not name its author.
func AbbreviateHome(path string) string {
	home, _ := os.UserHomeDir()
	if !filepath.IsAbs(path) || !filepath.IsAbs(home) {
		return path
	}
	target, _ := filepath.EvalSymlinks(home)
	for _, folder := range []string{filepath.Clean(home), target} {
		if rest, ok := strings.CutPrefix(path, folder); ok && len(folder) > 1 && (rest == "" || rest[0] == '/') {
			return "~" + rest
		}
	}
	return path
}

// PublicName returns the last name of a path, and a model's name or id as it is.
func PublicName(name string) string {
	if full := absolute(name); filepath.IsAbs(full) {
		return filepath.Base(full)
	}
	return name
}

// absolute returns the full path of a file that exists, and a model's name or id as it is.
func absolute(name string) string {
	full, err := filepath.Abs(name)
	if err != nil || !exists(name) || FindPreset(name) != nil {
		return name
	}
	return full
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// FindBeside returns a record with each path that leads nowhere from the working
// directory replaced by one that does from beside the output, which lies at name.
func (f File) FindBeside(name string) File {
	if !f.Recorded {
		return f
	}
	name = filepath.Clean(name)
	folders := []string{filepath.Dir(name)}
	if strings.HasSuffix(f.Provenance.Output, "/") && filepath.Ext(name) == ".png" { // one frame stands for its folder
		name = folders[0]
		folders = []string{filepath.Join(name, "..")}
	}
	// An output that was written as clips/a.gif was made in the folder that holds clips.
	if typed := filepath.Clean(f.Provenance.Output); filepath.IsLocal(typed) {
		folders = append(folders, filepath.Join(name, strings.Repeat("../", strings.Count(typed, "/")+1)))
	}
	return f.respelled(func(key Key, path string) string { return findIn(folders, path, key.Is(Input)) })
}

// From returns a record whose relative paths start from a folder. A model's name or id stays as it is.
func (f File) From(folder string) File {
	return f.respelled(func(key Key, path string) string {
		joined := filepath.Join(folder, path)
		if filepath.IsAbs(path) || strings.HasPrefix(path, "~") || !key.Is(Input) && (FindPreset(path) != nil || !exists(joined)) {
			return path
		}
		return joined
	})
}

func (f File) respelled(spell func(key Key, path string) string) File {
	f.Layer = slices.Clone(f.Layer)
	for i, e := range f.Layer {
		if key, _ := Find(e.Key); key.Value.hasPath() {
			f.Layer[i].Values = slices.Clone(e.Values)
			for k, value := range e.Values {
				f.Layer[i].Values[k] = key.Value.respell(value, func(path string) string { return spell(key, path) })
			}
		}
	}
	return f
}

// findIn may go by the file's name alone for an input, since its digest will be checked.
func findIn(folders []string, typed string, byName bool) string {
	expanded, err := ExpandHome(typed)
	if err != nil || exists(expanded) || FindPreset(typed) != nil {
		return typed
	}
	var candidates []string
	for _, folder := range folders {
		if !filepath.IsAbs(expanded) {
			candidates = append(candidates, filepath.Join(folder, typed))
		}
	}
	if byName {
		candidates = append(candidates, filepath.Join(folders[0], filepath.Base(typed)))
	}
	if i := slices.IndexFunc(candidates, exists); i >= 0 {
		return candidates[i]
	}
	return typed
}

// respell returns one of a key's values with the path in it changed, if it has one.
func (v Value) respell(text string, spell func(path string) string) string {
	if v.Kind == pathKind {
		return spell(text)
	}
	if kind, file, hasFile := strings.Cut(text, "="); v.Kind == controlKind && hasFile {
		return kind + "=" + spell(file)
	}
	return text
}

func (v Value) hasPath() bool { return v.Kind == pathKind || v.Kind == controlKind }
