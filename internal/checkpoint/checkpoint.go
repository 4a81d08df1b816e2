// Package checkpoint knows the forms in which Cosmos-Predict2's networks are
// passed around, and gives each under the tensor names that diffusers uses.
package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/usage"
	"cosmos/internal/weights"
)

// A Part is an open checkpoint of one network. Close its Weights when done.
type Part struct {
	Kind    Kind
	Path    string
	Weights weights.Source
	// Config is the text of a diffusers config.json: the folder's own, or else
	// that of the Release. It is nil if there is neither.
	Config []byte
	// Release names the published size that the shapes are those of, such as
	// "2B Video2World", "T5-11B" or "Wan 2.1". It is empty for any other.
	Release string
	// LoRALayers counts the layers that an adapter in this file changes.
	LoRALayers int
	// Unused lists the file's tensors that are neither the network's nor known
	// leftovers of training. They deserve a warning: the model may be a variant.
	Unused []string

	keys map[string]string // the archive's name for each of Weights'
}

// Options say which weights to take from a transformer's training checkpoint.
// The other kinds ignore them.
type Options struct {
	EMA       bool     // the moving average, net_ema., in place of net.
	LoRAScale *float64 // for an adapter saved with its base; nil means 1
	LoRAAlpha float64  // likewise; 0 means the file's, or else the rank
}

// Open opens a file, a component folder, or that component of a whole model's
// folder. It reads only headers.
func Open(path string, kind Kind, opt Options) (*Part, error) {
	if component := filepath.Join(path, kinds[kind].folder); kind != LoRA && isDir(component) {
		path = component
	}
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	part, err := f.part(kind, opt)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return part, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// A file is an archive with its tensors' names cleaned of wrappers.
type file struct {
	*weights.Archive
	path  string            // as the user gave it
	names []string          // sorted
	key   map[string]string // the archive's name for each
}

func openFile(path string) (*file, error) {
	archive, err := weights.OpenArchive(path, t5Decoder.MatchString)
	if err != nil {
		return nil, err
	}
	f := &file{Archive: archive, path: path, key: map[string]string{}}
	for _, key := range archive.Names() {
		if !leftover.MatchString(key) {
			f.key[wrappers.Replace(key)] = key
		}
	}
	f.names = slices.Sorted(maps.Keys(f.key))
	return f, nil
}

// expect says what f is, if it is not a part of this kind that cosmos runs.
func (f *file) expect(kind Kind) error {
	actual, known := identify(f.path, f.names)
	if kind != LoRA && kind.in(f.names) {
		actual = kind // a file may hold a whole model
	}
	if weights.IsShard(f.path) {
		return usage.Errorf("%s is one shard of a checkpoint; give its folder", f.path)
	}
	if !known {
		return usage.Errorf("%s is not a %v for Cosmos-Predict2 (its tensors are %s); check the path", f.path, kind, some(f.names))
	}
	if what := unsupported(actual, f.path, f.names); what != "" {
		return usage.Errorf("%s is %s", f.path, what)
	}
	if actual != kind {
		return usage.Errorf("%s is a %v, not a %v; give it to %s", f.path, actual, kind, kinds[actual].flag)
	}
	return nil
}

func (f *file) part(kind Kind, opt Options) (*Part, error) {
	if err := f.expect(kind); err != nil {
		return nil, err
	}
	if kind == LoRA {
		return f.loraPart()
	}
	keys, err := f.choose(kind, opt.EMA && kind == Transformer)
	if err != nil {
		return nil, err
	}
	part := &Part{Kind: kind, Path: f.path}
	old, adapter := map[string]string{}, map[string]string{}
	names := slices.Sorted(maps.Keys(keys))
	rename := newNamer(kind, names)
	for _, name := range names {
		switch ours := rename(name); {
		case adapterTensor.MatchString(name):
			adapter[name] = keys[name]
		case ours != "":
			old[ours] = keys[name]
		case !t5Decoder.MatchString(name) && !slices.Contains(t5Embeddings, name):
			part.Unused = append(part.Unused, keys[name])
		}
	}
	part.Weights, part.keys = weights.Rename(f.Archive, old), old
	if len(adapter) > 0 {
		scale := 1.0
		if opt.LoRAScale != nil {
			scale = *opt.LoRAScale
		}
		if part.Weights, part.LoRALayers, err = f.merge(part.Weights, adapter, scale, opt.LoRAAlpha); err != nil {
			return nil, err
		}
	}
	return part, f.configure(part)
}

var emaPrefix = regexp.MustCompile(`(?i)(^|[._])ema[._]`)

// choose picks one copy of a network, and returns its keys by their names without the prefix.
func (f *file) choose(kind Kind, ema bool) (map[string]string, error) {
	prefixes := kind.prefixes(f.names)
	chosen := slices.IndexFunc(prefixes, func(prefix string) bool { return emaPrefix.MatchString(prefix) == ema })
	if chosen < 0 && ema {
		return nil, usage.Errorf("%s has no EMA weights (net_ema.); leave out --ema", f.path)
	}
	prefix := prefixes[max(chosen, 0)] // a file of EMA weights alone needs no flag
	keys := map[string]string{}
	for name, key := range f.key {
		rest, ok := strings.CutPrefix(name, prefix)
		if ok && !emaPrefix.MatchString(rest) {
			keys[rest] = key
		}
	}
	return keys, nil
}

// configure sets the part's Release and Config.
func (f *file) configure(part *Part) error {
	for _, r := range releases[part.Kind] {
		if r.matches(part.Weights) {
			part.Release, part.Config = r.name, []byte(r.config)
		}
	}
	own, err := f.beside("config.json")
	if own != nil {
		part.Config = own
	}
	return err
}

// beside returns a file that save_pretrained wrote with these weights, or nil.
func (f *file) beside(name string) ([]byte, error) {
	if !weights.InFolder(f.Path) {
		return nil, nil
	}
	path := filepath.Join(filepath.Dir(f.Path), name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, usage.Errorf("%w; download it again", err)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// some lists the first few of many names.
func some(names []string) string {
	const shown = 3
	switch {
	case len(names) == 0:
		return "none"
	case len(names) <= shown:
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
