package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"cosmos/internal/usage"
)

// maxFileBytes bounds a config or a prompt file. A prompt of 512 tokens is about 2 KB.
const maxFileBytes = 4 << 20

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
		return File{}, usage.Errorf("%s: %s; it should be lines of \"key: value\", with quotes around text that has a colon",
			name, strings.TrimPrefix(err.Error(), "yaml: "))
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
		case f.Recorded && (key.role == local || e.Key == "prompt-file"):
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
		if key.role == recorded && key.Applies(f.Task) && !present && !deleted {
			zeros = append(zeros, Entry{Key: key.Name, Origin: Origin{File: name, Recorded: true}})
		}
	}
	return zeros
}

// parseDocument returns the mapping that is the file's one document.
func parseDocument(data []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, err
		}
		switch next := document.Content[0]; {
		case next.Tag == "!!null":
		case next.Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d has no key", next.Line)
		case len(root.Content) > 0:
			return nil, fmt.Errorf("line %d starts a second document", next.Line)
		default:
			root = next
		}
	}
}

func parseMapping(mapping *yaml.Node, origin Origin) (Layer, error) {
	var layer Layer
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		e := Entry{Key: Canonical(pair[0].Value), Origin: origin}
		e.Origin.Line = pair[0].Line
		if line, ok := lines[e.Key]; ok {
			return nil, e.Origin.errorf(e.Key, "is given on line %d too; keep one", line)
		}
		lines[e.Key] = e.Origin.Line

		items := pair[1:]
		if value := dealias(pair[1]); value.Kind == yaml.SequenceNode {
			items = value.Content
		}
		for _, item := range items {
			var value string
			if dealias(item).Kind != yaml.ScalarNode || item.Decode(&value) != nil {
				return nil, e.Origin.errorf(e.Key, "must have a plain value; settings are not nested")
			}
			e.Values = append(e.Values, value)
		}
		layer = append(layer, e)
	}
	return layer, nil
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// readPrompt returns a file's text. Its errors follow the name of the flag.
func readPrompt(name string) (string, error) {
	data, err := readSmall(name)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	prompt := strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n"))
	switch {
	case err != nil || !utf8.ValidString(prompt) || strings.ContainsRune(prompt, 0):
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", name)
	case prompt == "":
		return "", fmt.Errorf("%s is empty; write the prompt in it", name)
	}
	return prompt, nil
}

func readSmall(name string) (data []byte, err error) {
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s cannot be read: %w; check the path", name, failure.Err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; is it the right file?", name, maxFileBytes>>20)
	}
	return data, err
}
