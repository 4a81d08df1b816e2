package checkpoint

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"cosmos/internal/model/weights"
)

// A Kind is the job that a checkpoint does in a model.
type Kind string

// The kinds of checkpoint.
const (
	Transformer Kind = "transformer"
	TextEncoder Kind = "text encoder"
	TextAdapter Kind = "text adapter" // between the text encoder and the transformer
	VAE         Kind = "VAE"
	LoRA        Kind = "LoRA"
)

var networkKinds = []Kind{Transformer, TextEncoder, TextAdapter, VAE}

// flags names the flag that takes each kind. A text adapter comes in its transformer's file.
var flags = map[Kind]string{
	Transformer: "--transformer", TextEncoder: "--text-encoder", TextAdapter: "--transformer", VAE: "--vae", LoRA: "--lora",
}

// A Format describes the files in which one network is passed around.
type Format struct {
	Kind   Kind
	Folder string // its component in the diffusers layout

	// These are for messages.
	Name   string // such as "an Anima transformer"
	Family string // such as "Anima"
	Model  string // a value of --model that runs it
	Wanted string // the files that a user should look for

	// Mark matches names that only this architecture has. Its first group is the
	// prefix that a trainer or packager put before them.
	Mark *regexp.Regexp
	// Tell, if set, tells the network from the others that have its Mark.
	Tell func(Header) Match
	// Skip, if set, matches tensors that are saved with the network and are of no use to it.
	// A shard that holds nothing else may be absent.
	Skip *regexp.Regexp
	// Namer, if set, is given a file's names without their prefix. Without it they are kept.
	Namer func(names []string) Namer

	// Releases are the published sizes, whose configs a single file does not carry.
	Releases []Release
	// Infer, if set, reads the config.json of any other size from the shapes.
	Infer func(*Shapes) Config

	LoRA LoRANames
}

// A Namer gives the name that our network declares for a tensor, or "" for one that it lacks.
type Namer func(name string) string

// Duplicate is a Namer's answer for a tied tensor that the network reads under another name.
const Duplicate = "="

// A Header is what can be known of a checkpoint without reading its tensors.
type Header struct {
	Path  string   // as the user gave it
	Names []string // sorted
}

// Has reports whether any tensor's name matches.
func (h Header) Has(pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(h.Names, pattern.MatchString)
}

// A Match says how well a header fits a format.
type Match int

// A file that may be a network is accepted as that, unless it is surely another of the same kind.
const (
	No Match = iota
	Maybe
	Surely
)

// ByTensor returns a [Format.Tell] for a network that alone has a tensor of this name.
func ByTensor(pattern string) func(Header) Match {
	sign := regexp.MustCompile(pattern)
	return func(h Header) Match {
		if h.Has(sign) {
			return Surely
		}
		return No
	}
}

func (f *Format) match(h Header) Match {
	switch {
	case !h.Has(f.Mark):
		return No
	case f.Tell == nil:
		return Maybe
	}
	return f.Tell(h)
}

func (f *Format) skips(name string) bool { return f.Skip != nil && f.Skip.MatchString(name) }

// prefixes returns what precedes the names of each copy of the network, shortest first.
func (f *Format) prefixes(h Header) []string {
	found := map[string]bool{}
	for _, name := range h.Names {
		if m := f.Mark.FindStringSubmatch(name); m != nil {
			found[m[1]] = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
}

// In reports whether a file or folder holds the network, perhaps beside others.
func (f *Format) In(path string) bool {
	file, err := openFile(f.component(path), weights.Options{Unwanted: f.skips})
	if err != nil {
		return false
	}
	defer file.Close()
	return f.match(file.Header) != No
}

// A Catalog lists formats, so that a file of one can be named when it is given in place of another.
// Where a file fits several equally well, the first counts.
type Catalog []*Format

// NewCatalog returns a catalog with each of the formats once, in the order of their kinds.
func NewCatalog(formats ...*Format) (c Catalog) {
	for _, kind := range []Kind{Transformer, TextAdapter, TextEncoder, VAE} {
		for _, format := range formats {
			if format.Kind == kind && !slices.Contains(c, format) {
				c = append(c, format)
			}
		}
	}
	return c
}

// Identify returns the format of the network of some kind in a file, a component folder or
// a whole model's folder. It is nil if there is none that the catalog knows.
func (c Catalog) Identify(path string, kind Kind) (*Format, error) {
	candidates := c.ofKind(kind)
	if len(candidates) == 0 {
		return nil, nil
	}
	f, err := openFile(candidates[0].component(path), weights.Options{Unwanted: candidates.skips})
	if err != nil {
		return nil, err
	}
	format, _ := candidates.best(f.Header)
	return format, f.Close()
}

func (c Catalog) ofKind(kind Kind) Catalog {
	return slices.DeleteFunc(slices.Clone(c), func(f *Format) bool { return f.Kind != kind })
}

func (c Catalog) skips(name string) bool {
	return slices.ContainsFunc(c, func(f *Format) bool { return f.skips(name) })
}

// best returns the format that a header fits best, or nil.
func (c Catalog) best(h Header) (best *Format, match Match) {
	for _, format := range c {
		if m := format.match(h); m > match {
			best, match = format, m
		}
	}
	return best, match
}

// others returns the networks that an all-in-one file holds beside one of some format.
func (c Catalog) others(h Header, own *Format) (others []*Format) {
	for _, kind := range networkKinds {
		if format, _ := c.ofKind(kind).best(h); format != nil && kind != own.Kind {
			others = append(others, format)
		}
	}
	return others
}

// identify returns the kind of a checkpoint's first part, or "", and its format if cosmos runs it.
func (c Catalog) identify(h Header) (Kind, *Format) {
	for _, kind := range networkKinds {
		format, _ := c.ofKind(kind).best(h)
		if format != nil {
			return kind, format
		}
		if !h.Has(loraMark) && lookalikeOf(kind, h) != "" { // an adapter has the names of its model's layers
			return kind, nil
		}
	}
	if h.Has(loraMark) {
		return LoRA, nil
	}
	return "", nil
}
