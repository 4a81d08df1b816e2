package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// A Kind is the job that a checkpoint does in a model.
type Kind int

// The kinds of checkpoint.
const (
	Transformer Kind = iota
	TextEncoder
	VAE
	LoRA
)

var kinds = [...]struct {
	name, flag, folder string
	// mark matches names that only this kind has. Its first group is the prefix
	// that a trainer or packager put before them.
	mark *regexp.Regexp
}{
	Transformer: {"transformer", "--transformer", "transformer", regexp.MustCompile(
		`^(.*\.)?(transformer_)?blocks\.\d+\.(adaln_modulation_\w+\.|norm[123]\.linear_)[12]\.weight$`)},
	TextEncoder: {"text encoder", "--text-encoder", "text_encoder", regexp.MustCompile(
		`^(.*\.)?encoder\.block\.\d+\.layer\.0\.SelfAttention\.[qkvo]\.weight$`)},
	VAE: {"VAE", "--vae", "vae", regexp.MustCompile(
		`^(.*\.)?(en|de)coder\.(middle\.\d\.residual\.\d|mid_block\.resnets\.\d\.norm\d)\.gamma$`)},
	LoRA: {"LoRA", "--lora", "", regexp.MustCompile(
		`^().*\.(lora_[AB]|lora[._](down|up)|hada_w1_a|lokr_w1\w*)(\.|$)`)},
}

func (k Kind) String() string {
	if k < 0 || int(k) >= len(kinds) {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return kinds[k].name
}

// in reports whether a checkpoint with these tensors holds a part of kind k.
func (k Kind) in(names []string) bool { return slices.ContainsFunc(names, kinds[k].mark.MatchString) }

// prefixes returns what precedes the names of each copy of a part of kind k, shortest first.
func (k Kind) prefixes(names []string) []string {
	found := map[string]bool{}
	for _, name := range names {
		if m := kinds[k].mark.FindStringSubmatch(name); m != nil {
			found[m[1]] = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
}

// identify returns the kind of a checkpoint's first part, whether or not cosmos runs it.
func identify(file string, names []string) (kind Kind, ok bool) {
	for kind := range Kind(len(kinds)) {
		if kind.in(names) || unsupported(kind, file, names) != "" {
			return kind, true
		}
	}
	return 0, false
}
