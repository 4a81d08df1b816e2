// Package action reads and writes lists of actions: a row of numbers for each step.
//
// A row that is dropped or invented would shift all the later ones against their frames, so whatever is in doubt is refused.
package action

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cosmos/internal/ml/tensor"
)

// The limits hold the longest clip's actions at the widest, as text.
const (
	maxFileBytes = 200 << 20
	maxRows      = 1_000_000
	maxValues    = 8_000_000
)

var errTooMany = fmt.Errorf("is past the limit of %d actions or %d values; split it", maxRows, maxValues)

// Read returns the actions [steps, width] in a file of JSON, CSV or .npy. Its errors follow the file's name.
func Read(path string) (tensor.Tensor, error) {
	data, err := readFile(path, maxFileBytes)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return parse(data)
}

func parse(data []byte) (_ tensor.Tensor, err error) {
	var rows [][]float64
	switch text := bytes.TrimSpace(data); {
	case bytes.HasPrefix(data, []byte(npyMagic)):
		rows, err = parseNPY(data)
	case bytes.IndexByte(data, 0) >= 0:
		err = errors.New("is not JSON, CSV or .npy; save the actions as one of those")
	case hasTooMany(text):
		err = errTooMany
	case bytes.HasPrefix(text, []byte("[")), bytes.HasPrefix(text, []byte("{")):
		rows, err = parseJSON(text)
	default:
		rows, err = parseTable(string(data))
	}
	if err != nil {
		return tensor.Tensor{}, err
	}
	return join(rows)
}

// hasTooMany counts a text's lists, words and cells before anything is allocated for them.
func hasTooMany(text []byte) bool {
	lists, words, separators, inWord := 0, 0, 0, false
	for _, c := range text {
		switch c {
		case '[', '{':
			lists++
		case ',', ';', '|', '\t':
			separators, inWord = separators+1, false
		case ' ', '\r', '\n', ']':
			inWord = false
		default:
			if !inWord {
				words, inWord = words+1, true
			}
		}
		if lists > maxRows || words > maxValues || separators > 4*maxValues { // a tab may indent too
			return true
		}
	}
	return false
}

// readFile returns a file's bytes, as UTF-8 if they begin with a byte order mark.
func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer file.Close()
	tooLarge := fmt.Errorf("is larger than the limit of %d MB; is it the right file?", limit>>20)
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, tooLarge
	} else if err == nil {
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	switch n, err := data.ReadFrom(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1)); {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case n > limit:
		return nil, tooLarge
	}
	return data.Bytes(), nil
}

func join(rows [][]float64) (tensor.Tensor, error) {
	if !slices.ContainsFunc(rows, func(row []float64) bool { return len(row) > 0 }) {
		return tensor.Tensor{}, errors.New("has no actions; give a row of numbers for each step")
	}
	var values []float32
	for i, row := range rows {
		if len(row) != len(rows[0]) {
			return tensor.Tensor{}, fmt.Errorf("has %d values in action %d, but %d in the first; give each the same number", len(row), i+1, len(rows[0]))
		}
		for j, x := range row {
			if !(math.Abs(x) <= math.MaxFloat32) {
				return tensor.Tensor{}, fmt.Errorf("has no finite number for value %d of action %d; fill it in", j+1, i+1)
			}
			values = append(values, float32(x))
		}
	}
	return tensor.Of(values, len(rows), len(rows[0])), nil
}

// A number is one in JSON. There, null is no zero.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	*n = number(math.NaN())
	return json.Unmarshal(text, (*float64)(n))
}

// parseJSON reads a list of rows, which may be a batch of one, or lie under a key as in NVIDIA's
// outputs. The example on a model's card has action_chunks, whose lists follow one another in time.
func parseJSON(text []byte) ([][]float64, error) {
	chunked := false
	for depth := 0; text[0] == '{' && depth < 2; depth++ { // the HTTP API nests them as action.data
		var wrapped struct {
			Chunks                json.RawMessage `json:"action_chunks"`
			Action, Actions, Data json.RawMessage
		}
		if err := json.Unmarshal(text, &wrapped); err != nil {
			return nil, notRows(err)
		}
		found := slices.DeleteFunc([][]byte{wrapped.Chunks, wrapped.Action, wrapped.Actions, wrapped.Data}, func(value []byte) bool { return value == nil })
		if len(found) != 1 {
			return nil, notRows(errors.New("an object needs exactly one of the keys action, actions, action_chunks and data"))
		}
		text, chunked = found[0], wrapped.Chunks != nil
	}
	chunks := make([][][]number, 1)
	var target any = &chunks[0]
	if threeDeep.Match(text) {
		target = &chunks
	}
	if err := json.Unmarshal(text, target); err != nil {
		return nil, notRows(err)
	}
	if len(chunks) > 1 && !chunked {
		return nil, fmt.Errorf("has %d lists of rows, which may be of different clips; give one, or put chunks of one clip under action_chunks", len(chunks))
	}
	var rows [][]float64
	for i, chunk := range chunks {
		if len(chunk) == 0 && len(chunks) > 1 {
			return nil, fmt.Errorf("has no actions in chunk %d; fill it in", i+1)
		}
		for _, numbers := range chunk {
			row := make([]float64, len(numbers))
			for j, x := range numbers {
				row[j] = float64(x)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

var threeDeep = regexp.MustCompile(`^\[\s*\[\s*\[`)

func notRows(cause error) error {
	return fmt.Errorf("is not a JSON list of rows of numbers, such as [[0.1, 0.2], [0.3, 0.4]]: %w", cause)
}
