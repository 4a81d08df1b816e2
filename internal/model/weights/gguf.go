package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/ml/tensor"
)

// A GGUF file is a header, typed values by key, a table of tensors, and their aligned data.
// Reference: docs/gguf.md in ggml, and the Python package gguf.
func isGGUF(data []byte) bool { return bytes.HasPrefix(data, []byte("GGUF")) }

// ggufElements names the types of tensors. Those that cosmos cannot read are here for its messages.
var ggufElements = map[uint32]string{
	0: "F32", 1: "F16", 30: "BF16", 28: "F64", 24: "I8", 25: "I16", 26: "I32", 27: "I64",
	2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0", 12: "Q4_K", 13: "Q5_K", 14: "Q6_K",
	10: "Q2_K", 11: "Q3_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS",
	29: "IQ1_M", 34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4",
}

// The types of values.
const ggufUint32, ggufInt32, ggufString, ggufArray = 4, 5, 8, 9

var ggufValueSizes = map[uint32]uint64{0: 1, 1: 1, 2: 2, 3: 2, ggufUint32: 4, ggufInt32: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

const (
	ggufMostEntries = 100_000 // tensors, and values. A model has about a thousand
	ggufMostAxes    = 8
	// ComfyUI-GGUF reshapes a tensor to fit whole blocks, and keeps its shape under this key and its name.
	ggufShapeKey = "comfy.gguf.orig_shape."
)

// A ggufReader remembers its first error, and gives zeros from then on.
type ggufReader struct {
	data []byte
	at   uint64
	err  error

	alignment uint64
	texts     map[string]string
	shapes    map[string]tensor.Shape
}

func parseGGUF(data []byte) (*Archive, error) {
	r := &ggufReader{data: data, at: 4, alignment: 32, texts: map[string]string{}, shapes: map[string]tensor.Shape{}}
	version, tensors, values := r.uint32(), r.uint64(), r.uint64()
	switch {
	case r.err != nil:
		return nil, r.err
	case version != 2 && version != 3:
		return nil, errors.New("is not a little-endian GGUF file of version 2 or 3; convert the model again")
	case max(tensors, values) > ggufMostEntries:
		return nil, damaged(fmt.Errorf("it counts more than %d tensors or values", ggufMostEntries))
	}
	for ; values > 0 && r.err == nil; values-- {
		r.value()
	}
	a, offsets := &Archive{Format: "gguf", Metadata: r.texts, tensors: map[string]stored{}}, map[string]uint64{}
	for ; tensors > 0 && r.err == nil; tensors-- {
		name := string(r.text())
		a.tensors[name], offsets[name] = r.tensor(name), r.uint64()
	}
	start := (r.at + r.alignment - 1) / r.alignment * r.alignment
	for name, s := range a.tensors {
		if size := s.bytes(); r.err == nil && size > 0 {
			r.at = start + min(offsets[name], 1<<62)
			s.data = r.take(uint64(size))
			a.tensors[name] = s
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	a.renameFromLlamaCpp()
	return a, nil
}

func (r *ggufReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = damaged(fmt.Errorf(format, args...))
	}
}

func (r *ggufReader) take(n uint64) []byte {
	if size := uint64(len(r.data)); r.err == nil && (r.at > size || n > size-r.at) {
		r.err = cutShort(r.data, 0)
	}
	if r.err != nil {
		return make([]byte, 8)
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

func (r *ggufReader) uint32() uint32 { return binary.LittleEndian.Uint32(r.take(4)) }
func (r *ggufReader) uint64() uint64 { return binary.LittleEndian.Uint64(r.take(8)) }
func (r *ggufReader) text() []byte   { return r.take(r.uint64()) }

// value reads a key and its value, and keeps those that matter here.
func (r *ggufReader) value() {
	key, kind := string(r.text()), r.uint32()
	switch {
	case kind == ggufString:
		r.texts[key] = string(r.text())
	case kind == ggufUint32 && key == "general.alignment":
		if r.alignment = uint64(r.uint32()); r.alignment == 0 {
			r.alignment = 1
			r.fail("its alignment is 0")
		}
	case kind == ggufArray && strings.HasPrefix(key, ggufShapeKey):
		if r.uint32() != ggufInt32 {
			r.fail("%.200q is not a list of int32", key)
		}
		r.shapes[key[len(ggufShapeKey):]] = r.shape(r.uint64(), func() int { return int(int32(r.uint32())) })
	default:
		r.skip(kind, 1, 0)
	}
}

func (r *ggufReader) skip(kind uint32, count uint64, depth int) {
	switch size := ggufValueSizes[kind]; {
	case size > 0:
		r.take(size * min(count, 1<<60))
	case kind == ggufString:
		for ; count > 0 && r.err == nil; count-- {
			r.text()
		}
	case kind == ggufArray && depth < ggufMostAxes:
		for ; count > 0 && r.err == nil; count-- {
			r.skip(r.uint32(), r.uint64(), depth+1)
		}
	default:
		r.fail("it has a value of the unknown type %d", kind)
	}
}

func (r *ggufReader) shape(axes uint64, extent func() int) (shape tensor.Shape) {
	for range min(axes, ggufMostAxes) {
		shape = append(shape, extent())
	}
	if _, ok := checkedLen(shape); !ok || axes > ggufMostAxes {
		r.fail("it has a tensor of an impossible shape")
		return nil
	}
	return shape
}

// tensor reads a row of the table, between its name and its offset.
func (r *ggufReader) tensor(name string) (s stored) {
	s.shape = r.shape(uint64(r.uint32()), func() int { return int(r.uint64()) })
	slices.Reverse(s.shape) // ggml lists the innermost axis first
	if own, ok := r.shapes[name]; ok {
		if own.Len() != s.shape.Len() {
			r.fail("the two shapes of %.200q do not agree", name)
		}
		s.shape = own
	}
	kind := r.uint32()
	if s.element = ggufElements[kind]; s.element == "" {
		s.element = fmt.Sprint("GGUF's type ", kind)
	}
	return s
}
