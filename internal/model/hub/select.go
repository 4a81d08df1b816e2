package hub

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// A Selection picks the files that a job needs from a sorted list: first of what the
// cache holds, then, if that falls short, of what the hub has.
//
// It also names what it needs and does not see, which is how a cache is known to be
// incomplete. Files enter the cache in the order given, so those that are optional go
// first. An index stands for its shards.
type Selection func(files []string) []string

// Files selects files by their paths in the repository.
func Files(names ...string) Selection {
	return func([]string) []string { return names }
}

// Optional selects those of the files that the repository has. A cache that lacks them
// counts as complete, so use it in [All] beside files that are needed.
func Optional(names ...string) Selection {
	return func(files []string) []string { return present(files, names...) }
}

// FirstOf selects the first of the files that the repository has. It must have one.
func FirstOf(names ...string) Selection {
	return func(files []string) []string { return append(present(files, names...), names[0])[:1] }
}

// All selects what each of the selections does, in their order.
func All(selections ...Selection) Selection {
	return func(files []string) (names []string) {
		for _, selection := range selections {
			names = append(names, selection(files)...)
		}
		return names
	}
}

// TopLevel selects the network at the top of a repository, with a tokenizer if there is one.
func TopLevel(files []string) []string {
	return append(present(files, Tokenizer(".")(files)...), Network(".")(files)...)
}

// Tokenizer selects a tokenizer, with any chat template, in the folder dir, which is "." for the top.
func Tokenizer(dir string) Selection {
	in := func(name string) string { return path.Join(dir, name) }
	return All(
		Optional(in("tokenizer_config.json"), in("chat_template.jinja"), in("chat_template.json"), in("merges.txt")),
		FirstOf(in("tokenizer.json"), in("spiece.model"), in("vocab.json")),
	)
}

// weightNames are those that save_pretrained gives to weights or their index, the best
// first: safetensors before pickles, and plain before a variant such as fp16.
var weightNames = []*regexp.Regexp{
	regexp.MustCompile(`^(diffusion_pytorch_)?model\.safetensors(\.index\.json)?$`),
	regexp.MustCompile(`^(diffusion_pytorch_)?model\.(\w+\.safetensors|safetensors\.(index\.\w+|\w+\.index)\.json)$`),
	regexp.MustCompile(`^(diffusion_)?pytorch_model\.bin(\.index\.json)?$`),
}

// Network selects the config and one form of the weights in the folder dir, which is
// "." for the top.
func Network(dir string) Selection {
	return func(files []string) []string {
		config := path.Join(dir, "config.json")
		for _, pattern := range weightNames {
			for _, name := range files {
				if path.Dir(name) == path.Dir(config) && pattern.MatchString(path.Base(name)) {
					return []string{config, name}
				}
			}
		}
		return []string{config, path.Join(dir, "*.safetensors")} // as messages will put it
	}
}

func present(files []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(files, name) })
}

var isIndex = regexp.MustCompile(`\.(safetensors|bin)(\.\w+)?\.index(\.\w+)?\.json$`).MatchString

// maxIndexBytes is far above real use: an index takes about 100 bytes for each tensor.
const maxIndexBytes = 64 << 20

// withShards returns names, followed by the shards of the indexes among them, which lie in dir.
func withShards(dir string, names []string) ([]string, error) {
	all := slices.Clone(names)
	for _, name := range names {
		if !isIndex(name) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		var index struct {
			Shards map[string]string `json:"weight_map"`
		}
		if json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &index) != nil || len(index.Shards) == 0 {
			return nil, usage.Errorf("%q is not an index of shards; try another --revision", name)
		}
		for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
			if !filepath.IsLocal(shard) {
				return nil, usage.Errorf("%q names the shard %q, which is outside its folder; do not use this repository", name, shard)
			}
			all = append(all, path.Join(path.Dir(name), shard))
		}
	}
	return all, nil
}

// IsSmall reports whether a file is a config, an index, a vocabulary or a template.
func IsSmall(name string) bool {
	return slices.Contains([]string{".json", ".model", ".txt", ".jinja"}, path.Ext(name))
}

// isWeights reports whether a file looks like a checkpoint that could be named on its own.
func isWeights(name string) bool {
	return slices.Contains([]string{".safetensors", ".pt", ".pth"}, strings.ToLower(path.Ext(name)))
}
