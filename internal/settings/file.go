package settings

import (
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// A File is a config file, or the settings that an output recorded.
type File struct {
	Format   int
	Task     Task // empty unless the file says
	Layer    Layer
	Recorded bool
	// Provenance is what a recorded file claims about its run.
	Provenance Provenance
	// Ignored lists the keys that a recorded file had no right to set.
	Ignored []string
}

// ReadFile reads a config file.
func ReadFile(name string) (File, error) {
	data, err := readSmall(name)
	if err != nil {
		return File{}, usage.Errorf("--config %v", err)
	}
	return Parse(name, data)
}

// Parse reads a config file's text. One with provenance is an output's record,
// and may have come from anyone, so it says what to make but not where or how.
func Parse(name string, data []byte) (File, error) {
	root, err := parseDocument(data)
	if err != nil {
		return File{}, notSettings(name, err)
	}
	f := File{Format: 1}
	for i := 0; i+1 < len(root.Content); i += 2 {
		if Canonical(root.Content[i].Value) == provenanceKey {
			_ = root.Content[i+1].Decode(&f.Provenance) // what cannot be read is not claimed
			f.Recorded, root.Content = true, slices.Delete(root.Content, i, i+2)
			break
		}
	}
	layer, err := parseMapping(root, Origin{File: name, Recorded: f.Recorded})
	if err != nil {
		return f, err
	}

	for _, e := range layer {
		key, known := Find(e.Key)
		switch value := strings.Join(e.Values, ", "); {
		case e.Key == formatKey:
			if whole(&f.Format, 1, Format).set(e.Values) != nil {
				return f, e.Origin.errorf(e.Key, "is %.40q, but this version of cosmos reads formats up to %d; upgrade it", value, Format)
			}
		case e.Key == taskKey:
			f.Task = Task(Canonical(value))
		case !known:
			return f, e.Unknown()
		case f.Recorded && key.Is(Local|PromptFile):
			f.Ignored = append(f.Ignored, e.Key)
		default:
			f.Layer = append(f.Layer, e)
		}
	}
	if f.Recorded && f.Task != "" {
		f.Layer = append(f.Layer, f.omitted(name)...)
	}
	return f, nil
}

// omitted returns an entry with no values, which stands for the zero value, for each setting that a record leaves
// out. Format 1 wrote all its defaults but resample, so a user has deleted any other to get its default back.
func (f File) omitted(name string) (zeros Layer) {
	for _, key := range allKeys() {
		_, present := f.Layer.Find(key.Name)
		deleted := key.Name != "resample" && slices.Contains(format1Keys, key.Name)
		if key.recorded() && key.Applies(f.Task) && !present && !deleted {
			zeros = append(zeros, Entry{Key: key.Name, Origin: Origin{File: name, Recorded: true}})
		}
	}
	return zeros
}
