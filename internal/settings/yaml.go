package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"cosmos/internal/sys/usage"
)

// ReadYAML reads a file of "key: value" lines, whatever its keys are. An error in
// reading the file follows the name of a flag, and any other is a usage error.
func ReadYAML(name string) (Layer, error) {
	data, err := readSmall(name)
	if err != nil {
		return nil, err
	}
	return ParseYAML(name, data)
}

// ParseYAML is [ReadYAML] for a file's text.
func ParseYAML(name string, data []byte) (Layer, error) {
	root, err := parseDocument(data)
	if err != nil {
		return nil, notSettings(name, err)
	}
	return parseMapping(root, Origin{File: name})
}

func notSettings(name string, err error) error {
	return usage.Errorf("%s: %s; it should be lines of \"key: value\", with quotes around text that has a colon",
		name, strings.TrimPrefix(err.Error(), "yaml: "))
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
			return nil, e.Errorf("is given on line %d too; keep one", line)
		}
		lines[e.Key] = e.Origin.Line

		var err error
		if e.Values, err = YAMLValues(e.Key, pair[0], pair[1]); err != nil {
			return nil, e.Errorf("%v", err)
		}
		layer = append(layer, e)
	}
	return layer, nil
}

// ErrNested is the error of [YAMLValues] for a value that is neither plain nor a list of plain ones.
var ErrNested = errors.New("must have a plain value; settings are not nested")

// YAMLValues returns the text of a key's value, or of each in its list. It refuses text of
// which YAML would drop a part. Its errors follow name, which is the key's canonical one.
func YAMLValues(name string, key, value *yaml.Node) ([]string, error) {
	items := []*yaml.Node{value}
	if Dealias(value).Kind == yaml.SequenceNode {
		items = Dealias(value).Content
	}
	var texts []string
	for _, item := range items {
		item = Dealias(item)
		text, comment := item.Value, item.LineComment
		if item.Tag == "!!null" {
			text, comment = "", comment+key.LineComment
		}
		switch {
		case item.Kind != yaml.ScalarNode:
			return nil, ErrNested
		case item.Style&yaml.TaggedStyle != 0 && !standardTag(item.Tag):
			return nil, fmt.Errorf("would lose %.40q, which YAML takes for a tag; put quotes around the whole text", item.Tag)
		case item.Style == 0 && mayBeText(name, item, comment):
			return nil, fmt.Errorf("would lose %.40q, which YAML takes for a comment; put quotes around the text, with or without that part", comment)
		case item.Tag == "!!binary":
			if err := item.Decode(&text); err != nil {
				return nil, fmt.Errorf("is not base64: %w", err)
			}
		}
		texts = append(texts, text)
	}
	return texts, nil
}

var (
	standardTag   = regexp.MustCompile(`^!!(str|int|float|bool|null|binary|timestamp|merge)$`).MatchString
	numberSign    = regexp.MustCompile(`^#\d`).MatchString
	endsInArticle = regexp.MustCompile(`(?i)(^|\s)(a|an|the)$`).MatchString
	hashInProse   = regexp.MustCompile(`^#([^\s#]| \d+\b)`).MatchString
)

// mayBeText reports whether the comment after a key's unquoted value reads like more of that
// value, as in "Bus #42 turns left", "a #ff0000 car", "press the # key" or "take #2.mp4".
func mayBeText(name string, value *yaml.Node, comment string) bool {
	if strings.HasSuffix(name, "prompt") {
		return hashInProse(comment) || comment != "" && endsInArticle(value.Value)
	}
	return value.Tag == "!!str" && numberSign(comment)
}

// Dealias returns the node that an alias stands for, or else the node itself.
func Dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
