package list

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"cosmos/internal/settings"
)

// pieceBytes is about as much YAML as is parsed at once. Its tree is twenty times the size.
const pieceBytes = 128 << 10

// readYAML reads documents that are each a job or a list of jobs.
func readYAML(r *bufio.Reader, each func(Row) error) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	pieces, added := inPieces(text)
	y := yamlReader{added, map[*yaml.Node]*Row{}}
	for decoder := yaml.NewDecoder(pieces); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explainYAML(err, added)
		}
		for _, item := range items(document.Content[0]) {
			if item.Tag == "!!null" {
				continue
			}
			job, err := y.row(item)
			if err != nil {
				return err
			}
			job.Entries = slices.Clone(job.Entries) // an anchor keeps its own
			if err := each(job); err != nil {
				return err
			}
		}
	}
}

// addedLines are the numbers of the lines that inPieces put in, in order.
type addedLines []int

func (a addedLines) original(line int) int {
	before, _ := slices.BinarySearch(a, line)
	return line - before
}

var firstItem = regexp.MustCompile(`\A(?:\s*(?:#.*|---.*)?\n)*( *-)\s`)

// inPieces turns a long list into several documents. A decoder holds one at a time, but remembers the anchors of all.
func inPieces(text []byte) (_ io.Reader, added addedLines) {
	var pieces []io.Reader
	if match := firstItem.FindSubmatch(text[:min(len(text), pieceBytes)]); match != nil {
		for item, line := append([]byte("\n"), match[1]...), 0; len(text) > pieceBytes; {
			at := bytes.Index(text[pieceBytes:], item)
			if at < 0 {
				break
			}
			piece := text[:pieceBytes+at+1]
			line += bytes.Count(piece, []byte("\n")) + 1
			pieces, added = append(pieces, bytes.NewReader(piece), strings.NewReader("---\n")), append(added, line)
			text = text[len(piece):]
		}
	}
	return io.MultiReader(append(pieces, bytes.NewReader(text))...), added
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func explainYAML(err error, added addedLines) error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	return errorAt(max(added.original(line), 1), `%s; a job is lines of "key: value" after a "- ", with quotes around text that has a colon`, match[2])
}

// A yamlReader makes rows of mappings. It makes that of each anchor once, so a chain of merges takes linear time.
type yamlReader struct {
	added    addedLines
	anchored map[*yaml.Node]*Row // nil while it is being made
}

// maxKeys bounds a job's keys with those that it merges, so that a chain cannot grow without end.
const maxKeys = 1000

// row returns a mapping's keys, and those that it merges (<<) and does not have itself.
func (y yamlReader) row(node *yaml.Node) (r Row, err error) {
	r.Line = y.added.original(node.Line)
	node = settings.Dealias(node)
	switch made, seen := y.anchored[node]; {
	case node.Kind != yaml.MappingNode:
		return r, errorAt(r.Line, `a job is lines of "key: value", as in "- prompt: A car"`)
	case seen && made == nil:
		return r, errorAt(r.Line, "this job merges (<<) or holds itself; name the anchor of an earlier one")
	case seen:
		r.Entries, r.sections = made.Entries, made.sections
		return r, nil
	case node.Anchor != "":
		y.anchored[node] = nil
		defer func() { y.anchored[node] = &Row{Entries: r.Entries, sections: r.sections} }()
	}

	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag == "!!merge" {
			merged = append(merged, items(pair[1])...)
		} else if err := y.addPair(&r, pair[0], pair[1]); err != nil {
			return r, err
		}
	}
	for _, node := range merged {
		if settings.Dealias(node).Kind != yaml.MappingNode {
			return r, errorAt(y.added.original(node.Line), "<< merges an anchor's keys, as in <<: *defaults")
		}
		other, err := y.row(node)
		if err != nil {
			return r, err
		}
		r.inherit(other)
		if r.sections == nil {
			r.sections = other.sections
		}
		if len(r.Entries) > maxKeys {
			return r, errorAt(r.Line, "this job merges (<<) more than %d keys; merge fewer notes", maxKeys)
		}
	}
	return r, nil
}

func (y yamlReader) addPair(r *Row, key, value *yaml.Node) error {
	line := y.added.original(key.Line)
	if settings.Dealias(value).Kind == yaml.MappingNode {
		if isAside(key.Value) {
			return nil
		}
		inner, err := y.row(value)
		inner.Line = line
		r.sections = append(r.sections, section{key.Value, inner})
		return err
	}
	name := canonical(key.Value)
	values, err := settings.YAMLValues(name, key, value)
	if errors.Is(err, settings.ErrNested) {
		return nested(key.Value, line)
	} else if err != nil && !IsNote(name) {
		return errorAt(line, "%.40s %v", name, err)
	}
	r.Add(key.Value, line, values...)
	return nil
}

// items returns those of a list, or else the node itself.
func items(node *yaml.Node) []*yaml.Node {
	if settings.Dealias(node).Kind == yaml.SequenceNode {
		return settings.Dealias(node).Content
	}
	return []*yaml.Node{node}
}
