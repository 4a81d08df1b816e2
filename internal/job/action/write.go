package action

import (
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/tensor"
)

// Extensions lists the formats that [Write] has.
var Extensions = []string{".json", ".csv", ".npy"}

// CanWrite reports whether a path ends in one of those.
func CanWrite(path string) bool {
	return slices.Contains(Extensions, strings.ToLower(filepath.Ext(path)))
}

// Write writes actions [steps, width] in the format that a path's extension names.
func Write(w io.Writer, path string, actions tensor.Tensor) (err error) {
	rows := func(separator string) (rows []string) {
		for row := range slices.Chunk(actions.Floats(), actions.Shape[1]) {
			cells := make([]string, len(row))
			for i, x := range row {
				cells[i] = strconv.FormatFloat(float64(x), 'g', -1, 32)
			}
			rows = append(rows, strings.Join(cells, separator))
		}
		return rows
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".npy":
		const headerBytes = 118 // with the ten before it, a multiple of 64
		header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", actions.Shape[0], actions.Shape[1])
		start := binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), headerBytes)
		_, err = fmt.Fprintf(w, "%s%-*s\n%s", start, headerBytes-1, header, actions.Data)
	case ".csv":
		_, err = fmt.Fprintln(w, strings.Join(rows(","), "\n"))
	default:
		_, err = fmt.Fprintf(w, "[\n  [%s]\n]\n", strings.Join(rows(", "), "],\n  ["))
	}
	return err
}
