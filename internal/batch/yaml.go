package batch

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"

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
	line := 0 // before the piece
	for rest := text; len(rest) > 0; {
		piece := firstPiece(rest)
		documents, err := parseYAML(piece)
		if err != nil {
			// It may have an alias of an anchor in an earlier piece. Only the whole can tell.
			if documents, err = parseYAML(text); err != nil {
				return explainYAML(err)
			}
			return yamlRows(documents, 0, func(job row) error {
				if job.line <= line {
					return nil
				}
				return each(job)
			})
		}
		if err := yamlRows(documents, line, each); err != nil {
			return err
		}
		rest, line = rest[len(piece):], line+bytes.Count(piece, []byte("\n"))
	}
	return nil
}

var firstItem = regexp.MustCompile(`\A(?:\s*(?:#.*|---.*)?\n)*( *-)\s`)

// firstPiece cuts a long text before an item of its outermost list, or else before a document.
func firstPiece(text []byte) []byte {
	if len(text) <= pieceBytes {
		return text
	}
	boundary := "\n---"
	if match := firstItem.FindSubmatch(text[:pieceBytes]); match != nil {
		boundary = "\n" + string(match[1])
	}
	if at := bytes.Index(text[pieceBytes:], []byte(boundary)); at >= 0 {
		return text[:pieceBytes+at+1]
	}
	return text
}

func parseYAML(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content[0])
	}
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func explainYAML(err error) error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	return errorAt(max(line, 1), `%s; a job is lines of "key: value" after a "- ", with quotes around text that has a colon`, match[2])
}

// yamlRows calls each with the jobs of some documents, which come after so many lines.
func yamlRows(documents []*yaml.Node, before int, each func(row) error) error {
	for _, document := range documents {
		for _, item := range items(document) {
			if item.Tag == "!!null" {
				continue
			}
			job := row{line: before + item.Line}
			if err := job.addMapping(item, before, 0); err != nil {
				return err
			}
			if err := each(job); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxMerges bounds the anchors that one job takes keys from, which may refer to each other.
const maxMerges = 8

// addMapping adds a job's keys, or at a depth above 0 those that it merges (<<) and does not have itself.
func (r *row) addMapping(node *yaml.Node, before, depth int) error {
	if dealias(node).Kind != yaml.MappingNode || depth > maxMerges {
		return errorAt(before+node.Line, `a job is lines of "key: value", as in "- prompt: A car"`)
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(dealias(node).Content, 2) {
		key, line := pair[0].Value, before+pair[0].Line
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
		if err := r.addMapping(other, before, depth+len(merged)); err != nil {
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
