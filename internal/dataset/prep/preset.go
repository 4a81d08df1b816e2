package prep

import (
	"io/fs"
	"strconv"
	"strings"

	"cosmos/configs"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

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
	var layer settings.Layer
	builtIn, err := fs.ReadFile(configs.Prep, "prep/"+strings.ToLower(name)+".yaml")
	if err == nil {
		layer, err = settings.ParseYAML(name, builtIn)
	} else {
		layer, err = settings.ReadYAML(name)
	}
	if usage.Is(err) {
		return nil, err
	} else if err != nil {
		return nil, usage.Errorf("the preset %v, or give one of %s", err, strings.Join(Presets(), ", "))
	}

	var entries []Entry
	for _, e := range layer {
		switch value := strings.Join(e.Values, ","); {
		case e.Key != "format":
			entries = append(entries, Entry{e.Key, value, e.Origin.Line})
		case value != strconv.Itoa(Format):
			return nil, e.Errorf("is %.40q, but this version of cosmos reads %d; upgrade it", value, Format)
		}
	}
	return entries, nil
}
