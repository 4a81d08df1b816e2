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

	"cosmos/internal/sys/usage"
)

const stem = `^(diffusion_pytorch_model|pytorch_model|model|adapter_model|pytorch_lora_weights)`

// entryPoints are the names that save_pretrained gives a component's weights or
// their index, the best first. A variant is a word such as fp16.
var entryPoints = []*regexp.Regexp{
	regexp.MustCompile(stem + `\.safetensors(\.index\.json)?$`),
	regexp.MustCompile(stem + `(\.\w+\.safetensors|\.safetensors\.(index\.\w+|\w+\.index)\.json)$`),
	regexp.MustCompile(stem + `\.bin(\.index\.json)?$`),
	regexp.MustCompile(stem + `(\.\w+\.bin|\.bin\.(index\.\w+|\w+\.index)\.json)$`),
}

var (
	indexName = regexp.MustCompile(`\.index(\.\w+)?\.json$`)
	shardName = regexp.MustCompile(`-\d+-of-\d+\.(\w+\.)?(safetensors|bin)$`)
)

// InFolder reports whether a file has the name that a component folder's weights
// have, so that the configuration beside it is its own.
func InFolder(file string) bool {
	return slices.ContainsFunc(entryPoints, func(p *regexp.Regexp) bool { return p.MatchString(filepath.Base(file)) })
}

// entryPoint returns the file or index to open for path.
func entryPoint(path string) (string, error) {
	if folder := distributed(path); folder != "" {
		return "", usage.Errorf("%s belongs to a PyTorch distributed checkpoint (DCP), which cosmos does not read; make one file of it with "+
			"`python -m torch.distributed.checkpoint.format_utils dcp_to_torch %s model.pt`", path, folder)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", usage.Errorf("%w", err)
	}
	find := func(pattern *regexp.Regexp) int {
		return slices.IndexFunc(entries, func(e os.DirEntry) bool { return pattern.MatchString(e.Name()) })
	}
	for _, pattern := range entryPoints {
		if i := find(pattern); i >= 0 {
			return filepath.Join(path, entries[i].Name()), nil
		}
	}
	if i := find(shardName); i >= 0 {
		return "", usage.Errorf("%s has shards such as %s but not their index.json; download it too", path, entries[i].Name())
	}
	return "", usage.Errorf("%s has no model.safetensors or diffusion_pytorch_model.safetensors; download the weights, or name their file", path)
}

// distributed returns the folder of the distributed checkpoint that path is, is a file of, or has as its model/. Otherwise it is "".
func distributed(path string) string {
	isPiece := func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".distcp" }
	if ext := filepath.Ext(path); ext == ".distcp" || ext == ".metadata" {
		return filepath.Dir(path)
	}
	for _, folder := range []string{path, filepath.Join(path, "model")} {
		entries, _ := os.ReadDir(folder) // a file has none
		if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return InFolder(e.Name()) }) {
			break
		}
		if slices.ContainsFunc(entries, isPiece) {
			return folder
		}
	}
	return ""
}

// IsShard reports whether a file is named as one of several shards.
func IsShard(file string) bool { return shardName.MatchString(file) }

// openShards opens the files that an index lists as one archive.
func openShards(index string, unwanted func(string) bool) (*Archive, error) {
	shards, err := readIndex(index)
	if err != nil {
		return nil, err
	}
	all := &Archive{tensors: map[string]stored{}}
	for _, file := range slices.Sorted(maps.Keys(shards)) {
		names := shards[file]
		if unwanted != nil {
			names = slices.DeleteFunc(names, unwanted)
		}
		if len(names) == 0 {
			continue
		}
		if err := all.addShard(filepath.Join(filepath.Dir(index), file), names); err != nil {
			return nil, errors.Join(err, all.Close())
		}
	}
	return all, nil
}

func (a *Archive) addShard(path string, names []string) error {
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return usage.Errorf("the shard %s is missing; download it too", path)
	}
	shard, err := openFile(path)
	if err != nil {
		return err
	}
	a.Format, a.files = shard.Format, append(a.files, shard.files...)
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
	f, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if json.Unmarshal(bytes.TrimPrefix(f.Data, []byte("\ufeff")), &index) != nil || len(index.Files) == 0 {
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
