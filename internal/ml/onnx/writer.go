package onnx

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A writer collects the nodes of one model.
type writer struct {
	Limits
	nodes, constants [][]byte
	// results has each value as it was computed, which may be wider than its format.
	results map[*graph.Value]term
	rounded map[*graph.Value]term
}

// A term is a tensor in a model. It is also an operand, as an attribute is.
type term struct {
	name  string
	dtype tensor.DType
}

type operand interface{ operand() }

func (term) operand()      {}
func (attribute) operand() {}

// translate returns the ModelProto that computes the nodes between m's ports.
func (l Limits) translate(name string, m Model, nodes []*graph.Value) []byte {
	w := &writer{Limits: l, results: map[*graph.Value]term{}, rounded: map[*graph.Value]term{}}
	var inputs, outputs [][]byte
	for _, p := range m.Inputs {
		w.results[p.Value] = term{p.Name, p.Value.DType}
		inputs = append(inputs, valueInfoProto(p.Name, p.Value.DType, p.Value.Shape))
	}
	for _, node := range nodes {
		if node.Storage() == node {
			w.results[node] = w.compute(node)
		}
	}
	for _, p := range m.Outputs {
		result := w.value(p.Value)
		w.nodes = append(w.nodes, nodeProto("Identity", p.Name, []string{result.name}, nil))
		outputs = append(outputs, valueInfoProto(p.Name, p.Value.DType, p.Value.Shape))
	}
	return modelProto(name, w.nodes, w.constants, inputs, outputs)
}

// value returns v in its own format.
func (w *writer) value(v *graph.Value) term {
	if _, ok := w.rounded[v]; !ok {
		switch op := v.Op.(type) {
		case graph.Reshape:
			w.rounded[v] = w.reshape(w.value(v.Args[0]), v.Shape...)
		case graph.Part:
			w.rounded[v] = w.reshape(w.slice(w.value(v.Args[0]), 0, op.Index, op.Index+1), v.Shape...)
		default:
			w.rounded[v] = w.cast(w.results[v], v.DType)
		}
	}
	return w.rounded[v]
}

// f32 returns v widened, for arithmetic that rounds once at its end.
func (w *writer) f32(v *graph.Value) term { return w.cast(w.value(v), tensor.F32) }

// unrounded is f32 without the rounding to v's format, where this model has computed v in float32.
func (w *writer) unrounded(v *graph.Value) term {
	if result, ok := w.results[v]; ok {
		return w.cast(result, tensor.F32)
	}
	return w.f32(v)
}

// op adds a node, whose result has the format of x.
func (w *writer) op(name string, x term, rest ...operand) term {
	inputs, attributes := []string{x.name}, [][]byte{}
	for _, o := range rest {
		switch o := o.(type) {
		case term:
			inputs = append(inputs, o.name)
		case attribute:
			attributes = append(attributes, o)
		}
	}
	result := term{fmt.Sprint(name, ":", len(w.nodes)), x.dtype}
	w.nodes = append(w.nodes, nodeProto(name, result.name, inputs, attributes))
	return result
}

func (w *writer) constant(dataType int, shape tensor.Shape, data []byte) term {
	name := fmt.Sprint("constant:", len(w.constants))
	w.constants = append(w.constants, tensorProto(name, dataType, shape, data))
	return term{name: name}
}

func (w *writer) ints(list ...int) term {
	return w.constant(dataTypeInt64, tensor.Shape{len(list)}, int64s(list))
}

// fill returns a float32 constant whose elements are all x. With no shape it is a scalar.
func (w *writer) fill(x float32, shape ...int) term {
	return w.constant(dataTypes[tensor.F32], shape, tensor.Bytes(slices.Repeat([]float32{x}, tensor.Shape(shape).Len())))
}

// series returns the whole numbers [from, to) in float32.
func (w *writer) series(from, to int) term {
	return w.op("Range", w.fill(float32(from)), w.fill(float32(to)), w.fill(1))
}

func (w *writer) where(condition, then, otherwise term) term {
	return term{w.op("Where", condition, then, otherwise).name, then.dtype}
}

func (w *writer) cast(x term, to tensor.DType) term {
	if x.dtype == to {
		return x
	}
	return term{w.op("Cast", x, intAttribute("to", dataTypes[to])).name, to}
}

func (w *writer) reshape(x term, shape ...int) term { return w.op("Reshape", x, w.ints(shape...)) }

func (w *writer) transpose(x term, order ...int) term {
	return w.op("Transpose", x, intsAttribute("perm", order...))
}

func (w *writer) slice(x term, axis, from, to int) term {
	return w.op("Slice", x, w.ints(from), w.ints(to), w.ints(axis))
}

func (w *writer) concat(axis int, parts ...term) term {
	if len(parts) == 1 {
		return parts[0]
	}
	rest := []operand{intAttribute("axis", axis)}
	for _, part := range parts[1:] {
		rest = append(rest, part)
	}
	return w.op("Concat", parts[0], rest...)
}
