package checkpoint

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"cosmos/internal/model/weights"
)

// A Description says what a checkpoint is. It comes from the headers alone.
type Description struct {
	Path    string `yaml:"path,omitempty" json:"path,omitempty"`
	Kind    string `yaml:"kind" json:"kind"` // a Kind's name, "model" for a whole folder, or "unknown"
	Format  string `yaml:"format,omitempty" json:"format,omitempty"`
	Family  string `yaml:"family,omitempty" json:"family,omitempty"`
	Release string `yaml:"release,omitempty" json:"release,omitempty"`
	// Unsupported says why cosmos will not run it.
	Unsupported string `yaml:"unsupported,omitempty" json:"unsupported,omitempty"`
	// Parameters counts those that cosmos would load, so not a T5's decoder or an EMA copy.
	Parameters int64  `yaml:"parameters" json:"parameters"`
	DType      string `yaml:"dtype,omitempty" json:"dtype,omitempty"` // of most parameters, as stored
	Bytes      int64  `yaml:"bytes,omitempty" json:"bytes,omitempty"` // on disk
	// Memory is what the weights take in each precision. Activations come on top.
	Memory     map[string]string `yaml:"weights_memory,omitempty,flow" json:"weights_memory,omitempty"`
	EMA        bool              `yaml:"has_ema,omitempty" json:"has_ema,omitempty"`
	LoRALayers int               `yaml:"lora_layers,omitempty" json:"lora_layers,omitempty"`
	LoRARank   int               `yaml:"lora_rank,omitempty" json:"lora_rank,omitempty"`     // the highest
	LoRAMethod string            `yaml:"lora_method,omitempty" json:"lora_method,omitempty"` // if it is not a plain LoRA
	Parts      []Description     `yaml:"parts,omitempty" json:"parts,omitempty"`             // a folder's components, or the other networks in a file

	quantized, quantizedBytes int64 // the parameters that stay as they are stored, in any precision
}

// Describe says what a file, a component folder or a whole model's folder is.
// A checkpoint that can be read but not run is no error.
func (c Catalog) Describe(path string) (Description, error) {
	model := Description{Path: path, Kind: "model", Format: "diffusers"}
	for _, format := range c {
		folder := filepath.Join(path, format.Folder)
		if !isDir(folder) || slices.ContainsFunc(model.Parts, func(part Description) bool { return part.Path == folder }) {
			continue
		}
		part, err := c.describePart(folder)
		if err != nil {
			return Description{}, err
		}
		if format.Kind == Transformer {
			model.Family, model.Release = part.Family, part.Release
		}
		model.Unsupported = cmp.Or(model.Unsupported, part.Unsupported)
		model.add(part)
		model.Bytes += part.Bytes
		model.Parts = append(model.Parts, part)
	}
	if model.Parts == nil {
		return c.describePart(path)
	}
	model.setMemory()
	return model, nil
}

func (c Catalog) describePart(path string) (Description, error) {
	f, err := openFile(path, weights.Options{Unwanted: c.skips})
	if err != nil {
		return Description{}, err
	}
	defer f.Close()

	kind, format := c.identify(f.Header)
	d := Description{Path: path, Kind: cmp.Or(string(kind), "unknown"), Format: f.archive.Format, Bytes: f.archive.Size()}
	counted := f.key
	switch {
	case kind == "":
		d.Unsupported = "it is no part of a model that cosmos runs"
	case kind == LoRA:
		counted, err = d.setLoRA(c, f)
	case format == nil:
		d.Unsupported = "it is " + lookalikeOf(kind, f.Header)
	default:
		counted, err = d.setNetwork(c, f, format)
	}
	if err != nil {
		d.Unsupported, counted = strings.Replace(err.Error(), path+" ", "it ", 1), f.key
	}
	layers, _, _ := f.loraLayers(f.adapterKeys()) // any error is in Unsupported
	for _, spelled := range slices.Sorted(maps.Keys(layers)) {
		u, method := layers[spelled].update()
		d.LoRARank = max(d.LoRARank, f.rank(u))
		if method != "LoRA" {
			d.LoRAMethod = cmp.Or(d.LoRAMethod, method)
		}
	}
	d.count(f, counted)
	if format != nil && d.Unsupported == "" {
		d.addBundled(c, f, format)
	}
	d.setMemory()
	return d, nil
}

// addBundled lists the other networks of an all-in-one file as its parts, and counts their parameters.
func (d *Description) addBundled(c Catalog, f *file, own *Format) {
	for _, format := range c.others(f.Header, own) {
		part := Description{Kind: string(format.Kind)}
		keys, err := part.setNetwork(c, f, format)
		if err != nil {
			part.Unsupported = strings.Replace(err.Error(), f.Path+" ", "it ", 1)
		}
		part.count(f, keys)
		part.setMemory()
		d.add(part)
		d.Parts = append(d.Parts, part)
	}
}

// setNetwork describes a network, and returns the keys that count as its parameters.
func (d *Description) setNetwork(c Catalog, f *file, format *Format) (map[string]string, error) {
	part, err := c.part(f, format, Options{Sparse: true})
	if err != nil {
		return nil, err
	}
	d.Release, d.LoRALayers = part.Release, part.LoRALayers
	if format.Kind == Transformer {
		d.Family, d.EMA = format.Family, slices.ContainsFunc(format.prefixes(f.Header), emaPrefix.MatchString)
	}
	return part.keys, nil
}

// setLoRA is setNetwork for a LoRA.
func (d *Description) setLoRA(c Catalog, f *file) (map[string]string, error) {
	keys := f.adapterKeys()
	layers, _, err := f.loraLayers(keys)
	if err != nil {
		return nil, err
	}
	d.LoRALayers = len(layers)
	if format := c.signed(f.Names, f.trainedOn()); format != nil {
		d.Family = format.Family
	}
	return keys, nil
}

// count sets Parameters and DType from the tensors whose keys are the map's values.
func (d *Description) count(f *file, keys map[string]string) {
	byElement := map[string]int64{}
	for _, key := range keys {
		element, shape := f.archive.Stored(key)
		byElement[element] += int64(shape.Len())
		d.Parameters += int64(shape.Len())
		if info, err := f.archive.Info(key); err == nil && info.DType.Quantized() {
			d.quantized += int64(shape.Len())
			d.quantizedBytes += int64(len(f.archive.Bytes(key)))
		}
	}
	most := int64(0)
	for _, element := range slices.Sorted(maps.Keys(byElement)) {
		if byElement[element] > most {
			most, d.DType = byElement[element], strings.ToLower(element)
		}
	}
	if bits, ok := strings.CutPrefix(d.DType, "f"); ok {
		d.DType = "fp" + bits
	} else if d.DType == "i8" {
		d.DType = "int8"
	}
}

func (d *Description) add(part Description) {
	d.Parameters += part.Parameters
	d.quantized += part.quantized
	d.quantizedBytes += part.quantizedBytes
}

func (d *Description) setMemory() {
	if d.Unsupported == "" {
		rest := d.Parameters - d.quantized
		d.Memory = map[string]string{"bf16": sizeText(2*rest + d.quantizedBytes), "fp32": sizeText(4*rest + d.quantizedBytes)}
	}
}

func sizeText(bytes int64) string { return humanize.BytesN(uint64(bytes), 3) }
