package onnx

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
)

// compute spells a node in ONNX's operators. The result may be wider than the node's format.
func (w *writer) compute(node *graph.Value) term {
	x, args := node.Args[0], node.Args
	switch op := node.Op.(type) {
	case graph.Linear:
		if args[1].Stack != nil {
			return w.stackedLinear(node)
		}
		return w.linear(node)
	case graph.Conv3D:
		return w.conv(op, node)
	case graph.Attention:
		return w.attention(op, node)
	case graph.NeighborhoodAttention:
		return w.neighborhoodAttention(op, node)
	case graph.LayerNormModulate:
		normal := w.op("LayerNormalization", w.f32(x), w.fill(1, x.Shape.Last()), floatAttribute("epsilon", op.Eps))
		return w.op("Add", w.op("Mul", normal, w.op("Add", w.spread(args[2]), w.fill(1))), w.spread(args[1]))
	case graph.RMSNorm:
		wide := w.f32(x)
		mean := w.op("ReduceMean", w.op("Mul", wide, wide), w.ints(len(x.Shape)-1))
		return w.op("Mul", w.op("Div", wide, w.op("Sqrt", w.op("Add", mean, w.fill(op.Eps)))), w.value(args[1]))
	case graph.RoPE:
		return w.rope(x, w.spread(args[1]), w.spread(args[2]))
	case graph.Activation:
		return w.activate(op, x)
	case graph.Add:
		if x.DType == args[1].DType {
			return w.op("Add", w.value(x), w.value(args[1]))
		}
		return w.op("Add", w.f32(x), w.f32(args[1]))
	case graph.Mul:
		return w.op("Mul", w.f32(x), w.f32(args[1]))
	case graph.AddGated:
		return w.op("Add", w.f32(x), w.op("Mul", w.spread(args[1]), w.f32(args[2])))
	case graph.Cast:
		return w.cast(w.value(x), node.DType)
	case graph.Slice:
		return w.slice(w.value(x), op.Axis, op.From, op.From+node.Shape[op.Axis])
	case graph.Concat:
		parts := make([]term, len(args))
		for i, arg := range args {
			parts[i] = w.value(arg)
		}
		return w.concat(0, parts...)
	case graph.Transpose:
		order := make([]int, len(x.Shape))
		for i := range order {
			order[i] = i
		}
		order[op.Axis], order[op.Axis+1] = op.Axis+1, op.Axis
		return w.transpose(w.value(x), order...)
	case graph.Upsample2x: // TensorRT's Resize has no bf16
		rows, width, channels := x.Shape[0]*x.Shape[1], x.Shape[2], x.Shape[3]
		squares := w.op("Expand", w.reshape(w.value(x), rows, 1, width, 1, channels), w.ints(rows, 2, width, 2, channels))
		return w.reshape(squares, node.Shape...)
	}
	panic(fmt.Sprintf("onnx: no translation of %v", node))
}

// spread lets v [a, b] broadcast over the middle axis of a tensor [a, _, b].
func (w *writer) spread(v *graph.Value) term { return w.reshape(w.value(v), v.Shape[0], 1, v.Shape[1]) }

// ONNX gives a product its operands' format, so for float32 sums they are widened first.
// That keeps the tensor cores: TF32 holds every bf16 exactly.
func (w *writer) linear(node *graph.Value) term {
	operand := func(i int) term { return w.cast(w.value(node.Args[i]), node.DType) }
	y := w.op("MatMul", operand(0), w.transpose(operand(1), 1, 0))
	if len(node.Args) > 2 {
		return w.op("Add", y, operand(2))
	}
	return y
}

// stackedLinear takes a large stack in pieces. 14B's adaLNs, widened all at once, would take 1.7 GB.
func (w *writer) stackedLinear(node *graph.Value) term {
	x, stack := node.Args[0], node.Args[1]
	count, most := stack.Shape[0], max(w.Scores/stack.Shape[1:].Len(), 1)
	var products []term
	for from := 0; from < count; from += most {
		piece := func(v *graph.Value) term {
			if v.Shape[0] <= most {
				return w.cast(w.value(v), node.DType)
			}
			return w.cast(w.slice(w.value(v), 0, from, min(from+most, count)), node.DType)
		}
		products = append(products, w.op("MatMul", piece(x), w.transpose(piece(stack), 0, 2, 1)))
	}
	return w.concat(0, products...)
}

// conv turns to ONNX's channels-first layout and back, which TensorRT is free to undo.
func (w *writer) conv(op graph.Conv3D, node *graph.Value) term {
	x, kernel := w.value(node.Args[0]), w.value(node.Args[1])
	in, k, pad := node.Args[0].Shape, slices.Clone(node.Args[1].Shape), op.Pad
	if before := pad[0][0]; in[0] == 1 && node.Shape[0] == 1 && 0 < before && before < k[2] { // the other taps see only zeros
		kernel, k[2], pad[0] = w.slice(kernel, 2, before, before+1), 1, [2]int{}
	}
	convolve := func(x, kernel term, firstAxis int) term {
		var before, after []int
		for _, p := range pad[firstAxis:] {
			before, after = append(before, p[0]), append(after, p[1])
		}
		operands := []operand{kernel, intsAttribute("kernel_shape", k[2+firstAxis:]...),
			intsAttribute("strides", op.Stride[firstAxis:]...), intsAttribute("pads", append(before, after...)...)}
		if len(node.Args) > 2 {
			operands = append(operands, w.cast(w.value(node.Args[2]), x.dtype))
		}
		return w.op("Conv", x, operands...)
	}

	if k[2] == 1 && op.Stride[0] == 1 && pad[0] == [2]int{} { // the frames are a batch of pictures
		return w.transpose(convolve(w.transpose(x, 0, 3, 1, 2), w.reshape(kernel, k[0], k[1], k[3], k[4]), 1), 0, 2, 3, 1)
	}
	y := convolve(w.transpose(w.reshape(x, 1, in[0], in[1], in[2], in[3]), 0, 4, 1, 2, 3), kernel, 0)
	return w.reshape(w.transpose(y, 0, 2, 3, 4, 1), node.Shape...)
}

func (w *writer) rope(x *graph.Value, cos, sin term) term {
	wide, dim := w.f32(x), x.Shape.Last()
	re, im := w.slice(wide, 2, 0, dim/2), w.slice(wide, 2, dim/2, dim)
	return w.concat(2,
		w.op("Sub", w.op("Mul", re, cos), w.op("Mul", im, sin)),
		w.op("Add", w.op("Mul", im, cos), w.op("Mul", re, sin)))
}

func (w *writer) activate(f graph.Activation, x *graph.Value) term {
	switch f {
	case graph.ReLU:
		return w.op("Relu", w.value(x))
	case graph.ReLU2:
		relu := w.op("Relu", w.f32(x))
		return w.op("Mul", relu, relu)
	case graph.GELU:
		return w.op("Gelu", w.value(x))
	case graph.GELUTanh:
		return w.op("Gelu", w.value(x), textAttribute("approximate", "tanh"))
	case graph.SiLU:
		wide := w.f32(x)
		return w.op("Mul", wide, w.op("Sigmoid", wide))
	}
	panic(fmt.Sprint("onnx: no translation of activation ", f))
}
