package action

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
)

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
	if steps > maxRows || steps*width > maxValues {
		return nil, errTooMany
	}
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
