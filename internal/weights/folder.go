package weights

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cosmos/internal/usage"
)

const stem = `^(diffusion_pytorch_model|pytorch_model|model)`

// entryPoints are the names that save_pretrained gives a component's weights or
// their index, the best first. A variant is a word such as fp16.
var entryPoints = []*regexp.Regexp{
	regexp.MustCompile(stem + `\.safetensors(\.index\.json)?$`),
	regexp.MustCompile(stem + `(\.\w+\.safetensors|\.safetensors\.(index\.\w+|\w+\.index)\.json)$`),
	regexp.MustCompile(stem + `\.bin(\.index\.json)?$`),
	regexp.MustCompile(stem + `(\.\w+\.bin|\.bin\.(index\.\w+|\w+\.index)\.json)$`),
}

var shardName = regexp.MustCompile(stem + `.*-\d+-of-\d+\.`)

func openFolder(dir string) (*archive, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, usage.Errorf("%w", err)
	}
	find := func(pattern *regexp.Regexp) string {
		for _, entry := range entries {
			if pattern.MatchString(entry.Name()) {
				return entry.Name()
			}
		}
		return ""
	}
	for _, pattern := range entryPoints {
		switch name := find(pattern); {
		case strings.HasSuffix(name, ".json"):
			return openShards(filepath.Join(dir, name))
		case name != "":
			return openFile(filepath.Join(dir, name))
		}
	}
	if name := find(shardName); name != "" {
		return nil, usage.Errorf("%s has shards such as %s but not their index.json; download it too", dir, name)
	}
	return nil, usage.Errorf("%s has no model.safetensors or diffusion_pytorch_model.safetensors; download the weights, or name their file", dir)
}

// openShards opens the files that an index lists as one archive.
func openShards(index string) (*archive, error) {
	shards, err := readIndex(index)
	if err != nil {
		return nil, err
	}
	all := &archive{path: filepath.Dir(index), tensors: map[string]stored{}}
	for _, file := range slices.Sorted(maps.Keys(shards)) {
		if err := all.addShard(filepath.Join(all.path, file), shards[file]); err != nil {
			return nil, errors.Join(err, all.Close())
		}
	}
	return all, nil
}

func (a *archive) addShard(path string, names []string) error {
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return usage.Errorf("the shard %s is missing; download it too", path)
	}
	shard, err := openFile(path)
	if err != nil {
		return err
	}
	a.mappings = append(a.mappings, shard.mappings...)
	for _, name := range names {
		if _, ok := shard.tensors[name]; !ok {
			return usage.Errorf("%s lacks %s, which its index puts there; download the folder again", path, name)
		}
		a.tensors[name] = shard.tensors[name]
	}
	return nil
}

// readIndex returns the names of the tensors in each shard.
func readIndex(path string) (map[string][]string, error) {
	text, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	defer unix.Munmap(text) //nolint:errcheck // it fails only for what is not a mapping
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &index) != nil || len(index.Files) == 0 {
		return nil, usage.Errorf("%s is not a whole JSON index with a weight_map; download it again", path)
	}
	shards := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(index.Files)) {
		file := index.Files[name]
		if !filepath.IsLocal(file) {
			return nil, usage.Errorf("%s names the shard %q, which is outside its folder; download it again from its publisher", path, file)
		}
		shards[file] = append(shards[file], name)
	}
	return shards, nil
}
