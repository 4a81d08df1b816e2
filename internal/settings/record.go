package settings

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// Format is the version of config files and recorded settings. Every earlier one is read too.
const Format = 2

// The keys of a file that are not settings.
const (
	formatKey     = "format"
	taskKey       = "task"
	provenanceKey = "provenance"
)

// Provenance is the facts about a run. None of them is a setting.
type Provenance struct {
	Version        string    `yaml:"version"`
	Device         string    `yaml:"device"`
	Guard          string    `yaml:"guard"`
	GuardArguments string    `yaml:"guard-arguments,omitempty"`   // their digest
	Input          string    `yaml:"input,omitempty"`             // a digest of the context frames
	Frames         []int     `yaml:"input-frames,omitempty,flow"` // their indices in the video
	Times          []float64 `yaml:"input-times,omitempty,flow"`  // in seconds
	Output         string    `yaml:"output,omitempty"`
	Weights        string    `yaml:"weights,omitempty"`    // a digest of samples of each model's files
	ModelHash      string    `yaml:"model-hash,omitempty"` // a digest of all their bytes, with the tokenizers and configs
	Commit         string    `yaml:"commit,omitempty"`     // of the model's repository on the hub
	Defaults       int       `yaml:"defaults,omitempty"`   // the [DefaultsVersion] that the job was begun under
}

// A field is one recorded setting, with its values as YAML writes them.
type field struct {
	key    string
	values []any
	zero   bool
}

// fields returns the settings that shape the result, with each path as spell writes it.
func (s Settings) fields(spell func(path string) string) (fields []field) {
	s.withKeys(func(bound map[string]*Key) {
		keys := allKeys()
		for i := range keys {
			key := bound[keys[i].Name]
			value := reflect.ValueOf(key.Value.get())
			f := field{key: key.Name, values: []any{value.Interface()}, zero: value.IsZero()}
			if key.Value.Repeats {
				f.values, f.zero = nil, value.Len() == 0
				for _, item := range value.Seq2() {
					f.values = append(f.values, item.Interface())
				}
			}
			if !key.recorded() || !key.Applies(s.Task) || f.zero && !key.Is(RecordsZero) {
				continue
			}
			if key.Value.hasPath() {
				for i, path := range f.values {
					f.values[i] = key.Value.respell(fmt.Sprint(path), spell)
				}
			}
			fields = append(fields, f)
		}
	})
	return fields
}

// Record returns all that shapes the result, as YAML that --config replays. Nothing is
// left to a default that a later release might change, and paths are as they were typed.
func (s Settings) Record(p Provenance) ([]byte, error) {
	return s.record(AbbreviateHome, p)
}

// PublicRecord is Record with the last name of each path. It replays beside files of those names.
func (s Settings) PublicRecord(p Provenance) ([]byte, error) {
	p.Output = ""
	return s.record(PublicName, p)
}

func (s Settings) record(spell func(path string) string, p Provenance) ([]byte, error) {
	p.Defaults = cmp.Or(p.Defaults, DefaultsVersion)
	return encodeRecord(Format, s.Task, s.fields(spell), p)
}

func encodeRecord(format int, task Task, fields []field, p Provenance) ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	add := func(key string, value *yaml.Node) {
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	}
	add(formatKey, scalar(format))
	add(taskKey, scalar(string(task)))
	for _, f := range fields {
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, value := range f.values {
			node.Content = append(node.Content, scalar(value))
		}
		if len(node.Content) == 1 {
			node = node.Content[0]
		}
		add(f.key, node)
	}
	facts := new(yaml.Node)
	if err := facts.Encode(p); err != nil {
		return nil, err
	}
	add(provenanceKey, facts)

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(root)
	return text.Bytes(), err
}

// scalar returns the node for a string, a number or a bool.
func scalar(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch v := value.(type) {
	case float64:
		node.Value = strconv.FormatFloat(v, 'f', -1, 64) // YAML 1.1 readers take 1e-05 for text
	case string:
		// yaml.v3's block style loses some leading white space, so such text is quoted.
		if utf8.ValidString(v) && strings.ContainsFunc(v, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: v, Style: yaml.DoubleQuotedStyle}
		}
		_ = node.Encode(v) // quotes what would be read as a number; cannot fail
	default:
		node.Value = fmt.Sprint(v)
	}
	return node
}
