package prep

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"cosmos/configs"
	"cosmos/internal/usage"
)

const maxPresetBytes = 1 << 20

// An Entry of a preset gives a setting a value, as text that its flag would take.
type Entry struct {
	Key, Value string
	Line       int
}

// Presets lists the built-in presets' names.
func Presets() []string {
	files, _ := fs.ReadDir(configs.Prep, "prep") // embedded
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

// ReadPreset returns the entries of a built-in preset, or else of the YAML file of that name.
func ReadPreset(name string) ([]Entry, error) {
	file, err := configs.Prep.Open("prep/" + strings.ToLower(name) + ".yaml")
	if err != nil {
		file, err = os.Open(name)
	}
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxPresetBytes+1))
	}
	if err != nil {
		return nil, usage.Errorf("cannot read the preset %s: %w; give a YAML file, or one of %s", name, errors.Unwrap(err), strings.Join(Presets(), ", "))
	}
	if len(data) > maxPresetBytes {
		return nil, usage.Errorf("the preset %s is larger than %d MiB; give a YAML file of settings", name, maxPresetBytes>>20)
	}
	return parsePreset(name, data)
}

func parsePreset(name string, data []byte) ([]Entry, error) {
	var values map[string]yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&values)
	if more := new(any); err == nil {
		if err = decoder.Decode(more); *more != nil {
			err = errors.New("it has a second document")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, usage.Errorf("%s: %s; a preset is lines of \"key: value\"", name, strings.Join(strings.Fields(err.Error()), " "))
	}
	var entries []Entry
	seen := map[string]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return values[a].Line - values[b].Line }) {
		node := values[key]
		e := Entry{Key: strings.ReplaceAll(strings.ToLower(key), "_", "-"), Line: node.Line}
		if seen[e.Key] {
			return nil, usage.Errorf("%s:%d: %s is given twice; keep one", name, e.Line, e.Key)
		}
		seen[e.Key] = true
		var list []string
		if node.Decode(&list) == nil {
			e.Value = strings.Join(list, ",")
		} else if node.Decode(&e.Value) != nil {
			return nil, usage.Errorf("%s:%d: %s must have a plain value; settings are not nested", name, e.Line, key)
		}
		if e.Key != "format" {
			entries = append(entries, e)
		} else if e.Value != strconv.Itoa(Format) {
			return nil, usage.Errorf("%s:%d: the format is %.40q, but this version of cosmos reads %d; upgrade it", name, e.Line, e.Value, Format)
		}
	}
	return entries, nil
}
