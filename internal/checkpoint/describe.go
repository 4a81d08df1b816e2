package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A Description says what a checkpoint is. It comes from the headers alone.
type Description struct {
	Path    string `yaml:"path" json:"path"`
	Kind    string `yaml:"kind" json:"kind"` // a Kind's name, "model" for a whole folder, or "unknown"
	Format  string `yaml:"format" json:"format"`
	Release string `yaml:"release,omitempty" json:"release,omitempty"`
	// Unsupported says why cosmos will not run it.
	Unsupported string `yaml:"unsupported,omitempty" json:"unsupported,omitempty"`
	// Parameters counts those that cosmos would load, so not a T5's decoder or an EMA copy.
	Parameters int64  `yaml:"parameters" json:"parameters"`
	DType      string `yaml:"dtype,omitempty" json:"dtype,omitempty"` // of most parameters, as stored
	Bytes      int64  `yaml:"bytes" json:"bytes"`                     // on disk
	// Memory is what the weights take in each precision. Activations come on top.
	Memory     map[string]string `yaml:"weights_memory,omitempty,flow" json:"weights_memory,omitempty"`
	EMA        bool              `yaml:"has_ema,omitempty" json:"has_ema,omitempty"`
	LoRALayers int               `yaml:"lora_layers,omitempty" json:"lora_layers,omitempty"`
	LoRARank   int               `yaml:"lora_rank,omitempty" json:"lora_rank,omitempty"` // the highest
	Parts      []Description     `yaml:"parts,omitempty" json:"parts,omitempty"`
}

// Describe says what a file, a component folder or a whole model's folder is.
// A checkpoint that can be read but not run is no error.
func Describe(path string) (Description, error) {
	model := Description{Path: path, Kind: "model", Format: "diffusers"}
	for _, kind := range []Kind{Transformer, TextEncoder, VAE} {
		folder := filepath.Join(path, kinds[kind].folder)
		if !isDir(folder) {
			continue
		}
		part, err := describePart(folder)
		if err != nil {
			return Description{}, err
		}
		if kind == Transformer {
			model.Release = part.Release
		}
		model.Unsupported = cmp.Or(model.Unsupported, part.Unsupported)
		model.Parameters += part.Parameters
		model.Bytes += part.Bytes
		model.Parts = append(model.Parts, part)
	}
	if model.Parts == nil {
		return describePart(path)
	}
	model.setMemory()
	return model, nil
}

func describePart(path string) (Description, error) {
	f, err := openFile(path)
	if err != nil {
		return Description{}, err
	}
	defer f.Close()

	d := Description{Path: path, Kind: "unknown", Format: f.Format, Bytes: f.Size()}
	kind, known := identify(path, f.names)
	if !known {
		d.Unsupported = "it is no part of a Cosmos-Predict2 model"
		d.count(f, f.key)
		return d, nil
	}
	d.Kind = kind.String()
	part, err := f.part(kind, Options{})
	if err != nil {
		d.Unsupported = strings.Replace(err.Error(), path+" ", "it ", 1)
		d.count(f, f.key)
		return d, nil
	}
	d.Release, d.LoRALayers = part.Release, part.LoRALayers
	d.EMA = kind == Transformer && slices.ContainsFunc(kind.prefixes(f.names), emaPrefix.MatchString)
	for name, key := range f.key {
		if m := loraKey.FindStringSubmatch(name); m != nil && (m[2] == "A" || m[3] == "down") {
			d.LoRARank = max(d.LoRARank, f.rank(key))
		}
	}
	d.count(f, part.keys)
	d.setMemory()
	return d, nil
}

// count sets Parameters and DType from the tensors whose keys are the map's values.
func (d *Description) count(f *file, keys map[string]string) {
	byElement := map[string]int64{}
	for _, key := range keys {
		element, shape := f.Stored(key)
		byElement[element] += int64(shape.Len())
		d.Parameters += int64(shape.Len())
	}
	most := int64(0)
	for _, element := range slices.Sorted(maps.Keys(byElement)) {
		if byElement[element] > most {
			most, d.DType = byElement[element], strings.ToLower(element)
		}
	}
	if bits, ok := strings.CutPrefix(d.DType, "f"); ok {
		d.DType = "fp" + bits
	}
}

func (d *Description) setMemory() {
	if d.Unsupported == "" {
		d.Memory = map[string]string{"bf16": sizeText(2 * d.Parameters), "fp32": sizeText(4 * d.Parameters)}
	}
}

func sizeText(bytes int64) string {
	size, units := float64(bytes), []string{"B", "kB", "MB", "GB", "TB"}
	for size >= 999.5 && len(units) > 1 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s", size, units[0])
}
