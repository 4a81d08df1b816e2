// Package checkpoint knows the forms in which networks are passed around, and gives
// each under the tensor names that diffusers and transformers use.
//
// A [Format] describes one network's files. A [Catalog] opens a file as one of
// its formats, merges LoRAs into it, and says what a file is instead.
package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/usage"
)

// A Part is an open checkpoint of one network. Close its Weights when done.
type Part struct {
	Format  *Format
	Path    string
	Weights weights.Source
	// Config is the text of a config.json: the folder's own, or else that of the
	// Release, or else what the shapes show. It is nil if there is none of these.
	Config []byte
	// Release names the published size that the shapes are those of, such as
	// "2B Video2World", "T5-11B" or "Wan 2.1". It is empty for any other.
	Release string
	// LoRALayers counts the layers that an adapter in this file changes.
	LoRALayers int
	// Unused lists the file's tensors that are neither the network's nor known
	// leftovers of training. They deserve a warning: the model may be a variant.
	Unused []string
	// Files are those that Weights reads: the network's, and then those of the LoRAs that change it.
	Files []*os.File
	// LoRAConfigs has the text of any adapter_config.json of those LoRAs.
	LoRAConfigs []byte
	// LoRASettings is a text that differs if the options for those LoRAs do.
	LoRASettings string
	// KnownConfig says that Config comes from a Release or from the shapes, and not from a file.
	KnownConfig bool

	keys map[string]string // the archive's name for each of Weights'
}

// Options say how to read a checkpoint or a LoRA.
type Options struct {
	EMA     bool // take a transformer's moving average, net_ema., in place of net.
	Sparse  bool // accept a transformer whose file name says that it has sparse attention
	Threads int  // for merging; 0 means all that are allowed

	LoRAScale *float64 // nil means 1
	LoRAAlpha float64  // 0 means the file's, or else the rank
	// StrictLoRA heeds the alpha and the model that a LoRA's header names, and
	// refuses a LoRA that changes nothing once the weights are rounded to Precision.
	StrictLoRA bool
	Precision  tensor.DType
}

// Open opens a network in a file, a component folder, or a whole model's folder.
// It reads only headers, unless the file holds a LoRA too.
func (c Catalog) Open(path string, format *Format, opt Options) (*Part, error) {
	f, err := openFile(format.component(path), weights.Options{Unwanted: format.skips})
	if err != nil {
		return nil, err
	}
	part, err := c.part(f, format, opt)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return part, nil
}

// component returns the network's folder within a whole model's, and any other path as it is.
func (f *Format) component(path string) string {
	if folder := filepath.Join(path, f.Folder); isDir(folder) {
		return folder
	}
	return path
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// A file is an archive with its tensors' names cleaned of wrappers.
type file struct {
	Header
	archive *weights.Archive
	key     map[string]string // the archive's name for each of Names
}

// wrappers removes what PyTorch's and PEFT's wrapper modules put into names.
var wrappers = strings.NewReplacer("_checkpoint_wrapped_module.", "", "_fsdp_wrapped_module.", "", "_orig_mod.", "", ".base_layer.", ".")

// leftover matches what training leaves among the weights: counters, tables that are
// computed anew, Transformer Engine's state, the loss's weighting, optimiser state.
var leftover = regexp.MustCompile(`(^|\.)(accum_\w+$|(pos_embedder|rotary_emb|logvar|optim|optimizer)\.)|_extra_state\b`)

func openFile(path string, opt weights.Options) (*file, error) {
	archive, err := weights.OpenArchive(path, opt)
	if err != nil {
		return nil, err
	}
	f := &file{archive: archive, key: map[string]string{}}
	for _, key := range archive.Names() {
		if !leftover.MatchString(key) {
			f.key[wrappers.Replace(key)] = key
		}
	}
	f.Header = Header{path, slices.Sorted(maps.Keys(f.key))}
	return f, nil
}

func (f *file) Close() error { return f.archive.Close() }

// expect says what a file is, if it is not the network that is wanted.
func (c Catalog) expect(h Header, want *Format, opt Options) error {
	if weights.IsShard(h.Path) {
		return usage.Errorf("%s is one shard of a checkpoint; give its folder", h.Path)
	}
	match := want.match(h)
	actual, best := c.ofKind(want.Kind).best(h)
	if match == No && actual == nil {
		if kind, _ := c.identify(h); kind != want.Kind {
			return wrongKind(h, kind, want.Kind, "use "+want.Wanted)
		}
	}
	if what := cmp.Or(lookalikeOf(want.Kind, h), refusedByName(want.Kind, h.Path, opt)); what != "" {
		return usage.Errorf("%s is %s; use %s", h.Path, what, want.Wanted)
	}
	if match < best {
		return usage.Errorf("%s is %s; use --model %s, or else %s", h.Path, actual.Name, actual.Model, want.Wanted)
	}
	return nil
}

// wrongKind is the error for a file of another kind than is wanted, or of none.
func wrongKind(h Header, kind, want Kind, remedy string) error {
	if kind == "" || flags[kind] == flags[want] {
		return usage.Errorf("%s holds no %s that cosmos knows (its tensors are %s); %s", h.Path, want, some(h.Names), remedy)
	}
	return usage.Errorf("%s is a %s, not a %s; give it to %s", h.Path, kind, want, flags[kind])
}

func (c Catalog) part(f *file, format *Format, opt Options) (*Part, error) {
	if err := c.expect(f.Header, format, opt); err != nil {
		return nil, err
	}
	keys, err := f.choose(format, opt.EMA)
	if err != nil {
		return nil, err
	}
	for _, other := range c.others(f.Header, format) { // a network with no prefix would take their tensors for its own
		if root, _, ok := strings.Cut(other.prefixes(f.Header)[0], "."); ok {
			maps.DeleteFunc(keys, func(name, key string) bool { return key == f.key[name] && strings.HasPrefix(name, root+".") })
		}
	}
	part := &Part{Format: format, Path: f.Path, Files: f.archive.Files(), keys: map[string]string{}}
	adapter := map[string]string{}
	names := slices.Sorted(maps.Keys(keys))
	rename := func(name string) string { return name }
	if format.Namer != nil {
		rename = format.Namer(names)
	}
	for _, name := range names {
		switch ours := rename(name); {
		case ours == Duplicate || format.skips(cmp.Or(ours, name)):
		case adapterTensor.MatchString(name):
			adapter[name] = keys[name]
		case ours != "":
			part.keys[ours] = keys[name]
		default:
			part.Unused = append(part.Unused, keys[name])
		}
	}
	part.Weights = weights.Rename(f.archive, part.keys)
	if err := readable(part.Weights); err != nil {
		return nil, err
	}
	if len(adapter) > 0 {
		if part.LoRALayers, err = c.merge(f, adapter, opt, []*Part{part}); err != nil {
			return nil, err
		}
	}

	part.Release, part.Config = format.configOf(part.Weights)
	own, err := f.beside("config.json")
	if text, ok := f.archive.Metadata[f.archive.Metadata["general.architecture"]+"."+format.Folder+"_config_json"]; ok { // in a GGUF file
		own = []byte(text)
	}
	part.KnownConfig = own == nil && part.Config != nil
	if own != nil {
		part.Config = own
	}
	return part, err
}

// readable returns the error of the first weight that is stored in a way that cannot be read.
// Other tensors, such as tables of positions, may well be integers.
func readable(src weights.Source) error {
	for _, name := range src.Names() {
		if _, err := src.Info(name); err != nil && slices.Contains([]string{".weight", ".bias", ".gamma"}, filepath.Ext(name)) {
			return err
		}
	}
	return nil
}

var emaPrefix = regexp.MustCompile(`(?i)(^|[._])ema[._]`)

// choose picks one copy of a network, and returns its keys by their names without the prefix.
func (f *file) choose(format *Format, ema bool) (map[string]string, error) {
	ema = ema && (format.Kind == Transformer || format.Kind == TextAdapter) // only these are trained
	prefixes := format.prefixes(f.Header)
	chosen := slices.IndexFunc(prefixes, func(prefix string) bool { return emaPrefix.MatchString(prefix) == ema })
	if chosen < 0 && ema && format.Kind == Transformer {
		return nil, usage.Errorf("%s has no EMA weights (net_ema.); leave out --ema", f.Path)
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

// beside returns a file that save_pretrained wrote with these weights, or nil.
func (f *file) beside(name string) ([]byte, error) {
	if !weights.InFolder(f.archive.Path) {
		return nil, nil
	}
	path := filepath.Join(filepath.Dir(f.archive.Path), name)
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
