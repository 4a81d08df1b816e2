package weights

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"cosmos/internal/ml/tensor"
)

// A safetensors file is the length of its header, the header in JSON, and the data.
// Reference: github.com/huggingface/safetensors.
const (
	safetensorsPrefix = 8
	maxHeader         = 100_000_000 // the format's own limit
	metadataKey       = "__metadata__"
)

type headerEntry struct {
	DType   string       `json:"dtype"`
	Shape   tensor.Shape `json:"shape"`
	Offsets [2]uint64    `json:"data_offsets"`
}

func isSafetensors(data []byte) bool {
	return len(data) > safetensorsPrefix && data[safetensorsPrefix] == '{' && binary.LittleEndian.Uint64(data) <= maxHeader
}

func parseSafetensors(data []byte) (*Archive, error) {
	start := safetensorsPrefix + binary.LittleEndian.Uint64(data)
	if start > uint64(len(data)) {
		return nil, cutShort(data, 0)
	}
	entries, metadata, err := parseHeader(data[safetensorsPrefix:start])
	if err != nil {
		return nil, damaged(err)
	}
	end := start
	for _, entry := range entries {
		end = max(end, start+entry.Offsets[1])
	}
	if end > uint64(len(data)) {
		return nil, cutShort(data, end)
	}
	a := &Archive{Format: "safetensors", Metadata: metadata, tensors: make(map[string]stored, len(entries))}
	for name, entry := range entries {
		from, to := start+entry.Offsets[0], start+entry.Offsets[1]
		a.tensors[name] = stored{element: entry.DType, shape: entry.Shape, data: data[from:to:to]}
	}
	return a, a.attachDescriptions()
}

func parseHeader(text []byte) (entries map[string]headerEntry, metadata map[string]string, err error) {
	var header map[string]json.RawMessage
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, nil, fmt.Errorf("its header is not JSON (%w)", err)
	}
	entries = make(map[string]headerEntry)
	for name, value := range header {
		if name == metadataKey {
			if json.Unmarshal(value, &metadata) != nil {
				return nil, nil, fmt.Errorf("its %s is not a map of strings", metadataKey)
			}
			continue
		}
		var entry headerEntry
		if json.Unmarshal(value, &entry) != nil || !entry.valid() {
			return nil, nil, fmt.Errorf("the type, shape and offsets of %.200q do not agree", name)
		}
		entries[name] = entry
	}
	return entries, metadata, nil
}

func (e headerEntry) valid() bool {
	from, to := e.Offsets[0], e.Offsets[1]
	n, ok := checkedLen(e.Shape)
	if !ok || e.DType == "" || from > to || to >= 1<<62 {
		return false
	}
	size, known := elementSizes[e.DType]
	return !known || to-from == uint64(n*size)
}

// WriteSafetensors writes tensors and optional metadata as a safetensors file.
// The same arguments give the same bytes.
func WriteSafetensors(w io.Writer, tensors map[string]tensor.Tensor, metadata map[string]string) error {
	return StreamSafetensors(w, tensors, metadata, nil)
}

// StreamSafetensors is WriteSafetensors for more than should be in memory at once.
// A tensor that has a function in later needs no Data: the function returns it when its turn comes.
func StreamSafetensors(w io.Writer, tensors map[string]tensor.Tensor, metadata map[string]string, later map[string]func() ([]byte, error)) error {
	// Wide elements come first, so that every tensor is aligned.
	names := slices.Sorted(maps.Keys(tensors))
	slices.SortStableFunc(names, func(a, b string) int { return tensors[b].DType.Size() - tensors[a].DType.Size() })

	header := map[string]any{}
	if len(metadata) > 0 {
		header[metadataKey] = metadata
	}
	var offset uint64
	for _, name := range names {
		t := tensors[name]
		end := offset + uint64(len(t.Data))
		if later[name] != nil {
			end = offset + uint64(t.Shape.Len()*t.DType.Size())
		}
		header[name] = headerEntry{elementOf(t.DType), append(tensor.Shape{}, t.Shape...), [2]uint64{offset, end}}
		offset = end
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, name := range names {
		data := tensors[name].Data
		if later[name] != nil {
			if data, err = later[name](); err != nil {
				return err
			}
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

func elementOf(dtype tensor.DType) string {
	return [...]string{tensor.F32: "F32", tensor.BF16: "BF16", tensor.F16: "F16"}[dtype]
}
