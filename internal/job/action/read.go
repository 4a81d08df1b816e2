// Package action reads and writes lists of actions: a row of numbers for each step.
package action

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cosmos/internal/ml/tensor"
)

// maxFileBytes holds the longest clip's actions at the widest, as text.
const maxFileBytes = 200 << 20

// Read returns the actions [steps, width] in a file of JSON, CSV or .npy. Its errors follow the file's name.
func Read(path string) (tensor.Tensor, error) {
	data, err := readFile(path)
	if err != nil {
		return tensor.Tensor{}, err
	}
	var rows [][]float64
	switch text := bytes.TrimSpace(data); {
	case bytes.HasPrefix(data, []byte(npyMagic)):
		rows, err = parseNPY(data)
	case bytes.IndexByte(data, 0) >= 0:
		err = errors.New("is not JSON, CSV or .npy; save the actions as one of those")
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

// readFile returns a file's bytes, as UTF-8 if they begin with a byte order mark.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("is larger than %d MB; split it", maxFileBytes>>20)
	}
	return data, nil
}

func join(rows [][]float64) (tensor.Tensor, error) {
	if len(rows) == 0 || len(rows[0]) == 0 {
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

// parseJSON reads a list of rows, which may be a batch of one, or lie under a key as in NVIDIA's outputs.
func parseJSON(text []byte) ([][]float64, error) {
	for range 2 { // the HTTP API nests them as action.data
		var wrapped struct{ Action, Actions, Data json.RawMessage }
		if json.Unmarshal(text, &wrapped) == nil {
			text = slices.Concat(wrapped.Action, wrapped.Actions, wrapped.Data)
		}
	}
	var batch [][][]number
	if json.Unmarshal(text, &batch) != nil || len(batch) != 1 {
		batch = make([][][]number, 1)
		if err := json.Unmarshal(text, &batch[0]); err != nil {
			return nil, fmt.Errorf("is not a JSON list of rows of numbers, such as [[0.1, 0.2], [0.3, 0.4]]: %w", err)
		}
	}
	rows := make([][]float64, len(batch[0]))
	for i, row := range batch[0] {
		for _, x := range row {
			rows[i] = append(rows[i], float64(x))
		}
	}
	return rows, nil
}

// parseTable reads rows of numbers that commas, semicolons, tabs, bars or spaces part. Lines above the first
// such row are a title or a header. A header with no name for its first column marks that as pandas' index.
func parseTable(text string) (rows [][]float64, err error) {
	indexed := false
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		cells := split(line)
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) == 0 || strings.HasPrefix(cells[0], "#") {
			continue
		}
		var row []float64
		for _, cell := range cells {
			if x, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64); err == nil {
				row = append(row, x)
			}
		}
		switch {
		case rows == nil && len(row) == len(cells) && len(row) > 2 && countsColumns(row) && !strings.Contains(line, ".") && strings.Contains(text, "."):
			// This is pandas' header for columns without names, since the actions are written with points.
		case len(row) == len(cells) && indexed:
			rows = append(rows, row[1:])
		case len(row) == len(cells):
			rows = append(rows, row)
		case rows == nil && cells[0] == "" && (len(row) == 0 || countsColumns(row)):
			indexed = true
		case rows != nil || 2*len(row) >= len(cells):
			return nil, fmt.Errorf("has a cell that is no number in line %d, %.60q; correct it", i+1, line)
		}
	}
	return rows, nil
}

// countsColumns reports whether a row is 0, 1, 2 and so on.
func countsColumns(row []float64) bool {
	for i, x := range row {
		if x != float64(i) {
			return false
		}
	}
	return len(row) > 1
}

// split takes the comma last, since beside another separator it is a decimal mark.
func split(line string) []string {
	for _, separator := range ";\t|," {
		if strings.ContainsRune(line, separator) {
			table := csv.NewReader(strings.NewReader(line))
			table.Comma, table.LazyQuotes, table.TrimLeadingSpace = separator, true, separator != '\t'
			cells, _ := table.Read() // lazy quotes leave it no fault to find
			for i, cell := range cells {
				cells[i] = strings.TrimSpace(cell)
			}
			return cells
		}
	}
	return strings.Fields(line)
}

const npyMagic = "\x93NUMPY"

var npyHeader = regexp.MustCompile(`(?s)^.{4,6}\{'descr': '([<>])([fi][48])', 'fortran_order': (True|False), 'shape': \((?:1, )?(\d{1,9}), (\d{1,9})\), \} *\n`)

// parseNPY reads what numpy.save writes of a matrix, or of a batch of one.
func parseNPY(data []byte) ([][]float64, error) {
	data = data[len(npyMagic):]
	header := npyHeader.FindSubmatch(data[:min(len(data), 1024)])
	if header == nil {
		return nil, errors.New("is not an array [steps, width] of 32-bit or 64-bit numbers; save it with numpy.save(path, actions.astype('float32'))")
	}
	steps, _ := strconv.Atoi(string(header[4]))
	width, _ := strconv.Atoi(string(header[5]))
	kind, size := string(header[2]), int(header[2][1]-'0')
	data = data[len(header[0]):]
	if width == 0 || len(data)/size < steps*width {
		return nil, fmt.Errorf("has too few bytes for %d actions of %d values; save it again", steps, width)
	}
	var order binary.ByteOrder = binary.LittleEndian
	if header[1][0] == '>' {
		order = binary.BigEndian
	}
	at := map[string]func([]byte) float64{
		"f4": func(b []byte) float64 { return float64(math.Float32frombits(order.Uint32(b))) },
		"f8": func(b []byte) float64 { return math.Float64frombits(order.Uint64(b)) },
		"i4": func(b []byte) float64 { return float64(int32(order.Uint32(b))) },
		"i8": func(b []byte) float64 { return float64(int64(order.Uint64(b))) },
	}[kind]
	rowStride, columnStride := width, 1
	if string(header[3]) == "True" {
		rowStride, columnStride = 1, steps
	}
	rows := make([][]float64, steps)
	for i := range rows {
		for j := range width {
			rows[i] = append(rows[i], at(data[size*(i*rowStride+j*columnStride):]))
		}
	}
	return rows, nil
}
