package ref

import (
	"math"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func define(op graph.Op, in []array) element {
	x := in[0]
	switch op := op.(type) {
	case graph.Linear:
		return func(i []int) float64 { return dot(x.row(i), in[1].row(i[len(i)-1:])) + in[2].at(last(i)) }
	case graph.LinearInt8:
		return linearInt8(op, x, in[1], in[2], in[3])
	case graph.Conv3D:
		return conv3D(op, x, in[1], in[2])
	case graph.Attention:
		return attention(op.Scale, x, in[1], in[2], biasOf(op.Mask, x, in[1], in[3]))
	case graph.NeighborhoodAttention:
		return attention(op.Scale, x, in[1], in[2], neighbors(op))
	case graph.LayerNormModulate:
		return layerNormModulate(op, x, in[1], in[2])
	case graph.RMSNorm:
		return func(i []int) float64 {
			row := x.row(i)
			return x.at(i...) / math.Sqrt(dot(row, row)/float64(len(row))+float64(op.Eps)) * in[1].at(last(i))
		}
	case graph.RoPE:
		return rope(x, in[1], in[2])
	case graph.Activation:
		return func(i []int) float64 { return activations[op](x.at(i...)) }
	case graph.Add:
		return func(i []int) float64 { return x.at(i...) + in[1].at(i...) }
	case graph.Mul:
		return func(i []int) float64 { return x.at(i...) * in[1].at(i...) }
	case graph.AddGated:
		return func(i []int) float64 { return x.at(i...) + in[1].at(i[0], i[2])*in[2].at(i...) }
	case graph.Cast:
		return func(i []int) float64 { return x.at(i...) }
	case graph.Slice:
		return moved(x, func(i []int) { i[op.Axis] += op.From })
	case graph.Transpose:
		return moved(x, func(i []int) { i[op.Axis], i[op.Axis+1] = i[op.Axis+1], i[op.Axis] })
	case graph.Upsample2x:
		return moved(x, func(i []int) { i[1], i[2] = i[1]/2, i[2]/2 })
	case graph.Concat:
		return concat(in)
	}
	return nil
}

var activations = map[graph.Activation]func(float64) float64{
	graph.ReLU:     func(x float64) float64 { return max(x, 0) },
	graph.SiLU:     func(x float64) float64 { return x / (1 + math.Exp(-x)) },
	graph.GELU:     func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 },
	graph.ReLU2:    func(x float64) float64 { return max(x, 0) * max(x, 0) },
	graph.GELUTanh: func(x float64) float64 { return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2 },
}

// linearInt8 works in float32, step by step, so that a device can give the same bits.
func linearInt8(op graph.LinearInt8, x, w, scales, bias array) element {
	tokenScales := map[int]float32{}
	tokens := byRows(x.shape, func(offset int) []float32 {
		row, levels := slices.Clone(x.source(offset, x.shape.Last())), make([]byte, x.shape.Last())
		tensor.Rotate(row, op.Group)
		tokenScales[offset] = tensor.QuantizeRow(levels, row)
		tensor.I8.Decode(row, levels)
		return row
	})
	return func(i []int) float64 {
		sum := float32(dot(tokens.row(i), w.row(i[len(i)-1:])))
		product := float32(sum*tokenScales[x.rowOffset(i)]) * float32(scales.at(last(i)))
		return float64(float32(product) + float32(bias.at(last(i))))
	}
}

func conv3D(op graph.Conv3D, x, w, bias array) element {
	kernel, in := w.shape[2:], w.shape[1]
	taps := kernel.Len()
	return func(i []int) float64 {
		sum, filter := bias.at(i[3]), w.source(i[3]*in*taps, in*taps)
	next:
		for tap := range taps {
			k := [3]int{tap / kernel[2] / kernel[1], tap / kernel[2] % kernel[1], tap % kernel[2]}
			var from [3]int
			for axis := range from {
				from[axis] = i[axis]*op.Stride[axis] + k[axis] - op.Pad[axis][0]
				if from[axis] < 0 || from[axis] >= x.shape[axis] {
					continue next
				}
			}
			for c, value := range x.row(from[:]) {
				sum += float64(value) * float64(filter[c*taps+tap])
			}
		}
		return sum
	}
}

func layerNormModulate(op graph.LayerNormModulate, x, shift, scale array) element {
	return func(i []int) float64 {
		row := x.row(i)
		var mean, variance float64
		for _, value := range row {
			mean += float64(value) / float64(len(row))
		}
		for _, value := range row {
			variance += (float64(value) - mean) * (float64(value) - mean) / float64(len(row))
		}
		normal := (x.at(i...) - mean) / math.Sqrt(variance+float64(op.Eps))
		return normal*(1+scale.at(i[0], i[2])) + shift.at(i[0], i[2])
	}
}

func rope(x, cos, sin array) element {
	half := x.shape[2] / 2
	return func(i []int) float64 {
		token, head, pair := i[0], i[1], i[2]%half
		turned := complex(x.at(token, head, pair), x.at(token, head, half+pair)) *
			complex(cos.at(token, pair), sin.at(token, pair))
		if i[2] < half {
			return real(turned)
		}
		return imag(turned)
	}
}

func concat(parts []array) element {
	return func(i []int) float64 {
		i, part := slices.Clone(i), 0
		for ; i[0] >= parts[part].shape[0]; part++ {
			i[0] -= parts[part].shape[0]
		}
		return parts[part].at(i...)
	}
}

// moved reads x at the index that source makes of the result's.
func moved(x array, source func(i []int)) element {
	return func(i []int) float64 {
		i = slices.Clone(i)
		source(i)
		return x.at(i...)
	}
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func last(i []int) int { return i[len(i)-1] }
