package batch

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
func readYAML(r *bufio.Reader, each func(row) error) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	pieces, added := inPieces(text)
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
			job := row{line: added.original(item.Line)}
			if err := job.addMapping(item, added, 0); err != nil {
				return err
			}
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

// maxMerges bounds the anchors that one job takes keys from, which may refer to each other.
const maxMerges = 8

// addMapping adds a job's keys, or at a depth above 0 those that it merges (<<) and does not have itself.
func (r *row) addMapping(node *yaml.Node, added addedLines, depth int) error {
	if dealias(node).Kind != yaml.MappingNode || depth > maxMerges {
		return errorAt(added.original(node.Line), `a job is lines of "key: value", as in "- prompt: A car"`)
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(dealias(node).Content, 2) {
		key, line := pair[0].Value, added.original(pair[0].Line)
		if pair[0].Tag == "!!merge" {
			merged = append(merged, items(pair[1])...)
			continue
		}
		values := []string{}
		for _, item := range items(pair[1]) {
			switch item = dealias(item); {
			case item.Kind != yaml.ScalarNode:
				return nested(key, line)
			case item.Tag == "!!null":
				values = append(values, "")
			default:
				values = append(values, item.Value)
			}
		}
		if depth == 0 || !r.has(key) {
			r.add(key, line, values...)
		}
	}
	for _, other := range merged {
		if err := r.addMapping(other, added, depth+len(merged)); err != nil {
			return err
		}
	}
	return nil
}

func (r *row) has(key string) bool {
	return slices.ContainsFunc(r.entries, func(e settings.Entry) bool { return canonical(e.Key) == canonical(key) })
}

// items returns those of a list, or else the node itself.
func items(node *yaml.Node) []*yaml.Node {
	if dealias(node).Kind == yaml.SequenceNode {
		return dealias(node).Content
	}
	return []*yaml.Node{node}
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
