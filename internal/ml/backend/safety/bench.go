package safety

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// An Operand is random values that repeat, so that the host can work out any element of a tensor that it cannot hold.
type Operand struct{ values []float32 }

// period is prime, so that it lines up with no axis.
const period = 65521

// Operands returns one for each of a graph's inputs and parameters. They are the same at every call.
func Operands(g *graph.Graph) (operands []Operand) {
	for i, v := range slices.Concat(g.Inputs, g.Params) {
		rng, values := rand.New(rand.NewPCG(uint64(i), 0)), make([]float32, min(v.Shape.Len(), period))
		mean, deviation := distribution(g, v)
		for j := range values {
			values[j] = float32(mean + rng.NormFloat64()*deviation)
		}
		v.DType.Decode(values, encode(values, v.DType))
		operands = append(operands, Operand{values})
	}
	return operands
}

// encode rounds values to a format.
func encode(values []float32, dtype tensor.DType) []byte {
	if dtype != tensor.I8 {
		return tensor.Of(values, len(values)).To(dtype).Data
	}
	levels := make([]byte, len(values))
	for i, x := range values {
		levels[i] = byte(int8(min(max(x, -127), 127)))
	}
	return levels
}

// distribution sizes an operand so that every operator shows in the results. Products keep their input's size, and
// attention is sharp: a flat one averages its values away, and any mistake with them. A third of padded keys are hidden.
func distribution(g *graph.Graph, v *graph.Value) (mean, deviation float64) {
	for _, node := range g.Nodes {
		place := slices.IndexFunc(node.Args, func(arg *graph.Value) bool { return arg.Storage() == v })
		if place < 1 {
			continue
		}
		second := node.Args[1].Shape
		keys := func(scale float32) float64 { return 4 / float64(scale) / math.Sqrt(float64(second.Last())) }
		switch op := node.Op.(type) {
		case graph.Linear:
			if place == 1 {
				return 0, 1 / math.Sqrt(float64(second.Last()))
			}
		case graph.LinearInt8:
			const levels = 50
			switch place {
			case 1:
				return 0, levels
			case 2:
				return 0, 1 / math.Sqrt(float64(second.Last())) / levels
			}
		case graph.Conv3D:
			if place == 1 {
				return 0, 1 / math.Sqrt(float64(second[1:].Len()))
			}
		case graph.RoPE:
			return 0, 1.5
		case graph.Attention:
			if place == 1 {
				return 0, keys(op.Scale)
			} else if place == 3 && op.Mask == graph.Padded {
				return float64(second[0]*2/3 + 1), 0
			}
		case graph.NeighborhoodAttention:
			if place == 1 {
				return 0, keys(op.Scale)
			}
		}
	}
	return 0, 1
}

// elements is a [ref.Source].
func (o Operand) elements(offset, n int) []float32 {
	rest := o.values[offset%period:]
	for len(rest) < n {
		rest = slices.Concat(rest, o.values[:min(n-len(rest), period)])
	}
	return rest[:n]
}

// A Copier is a buffer that its device can fill from another, without the host.
type Copier interface {
	CopyFrom(src backend.Buffer, bytes int64) error
}

// fill writes one period, and then doubles what is written until the buffer is full.
func (o Operand) fill(b backend.Buffer, v *graph.Value) error {
	block := encode(o.values, v.DType)
	for done, n := int64(0), int64(0); done < v.Bytes(); done += n {
		var err error
		if _, copies := b.(Copier); copies && done > 0 {
			n = min(done, v.Bytes()-done)
			err = b.Slice(done, n).(Copier).CopyFrom(b, n)
		} else {
			n = min(int64(len(block)), v.Bytes()-done)
			err = b.Slice(done, n).Write(block[:n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A Bench holds the memory for running a graph on random operands. The caller must close it.
type Bench struct {
	Device backend.Device

	values   []*graph.Value   // the operands, and then the outputs
	buffers  []backend.Buffer // theirs, and after the first run its scratch
	operands int
}

// Prepare allocates a graph's outputs, and its [Operands] with their values.
func (b *Bench) Prepare(g *graph.Graph, operands []Operand) error {
	b.values, b.operands = slices.Concat(g.Inputs, g.Params, g.Outputs), len(operands)
	for i, v := range b.values {
		err := b.alloc(v.Bytes())
		if err == nil && i < len(operands) {
			err = operands[i].fill(b.buffers[i], v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Bench) alloc(bytes int64) error {
	buffer, err := b.Device.Alloc(bytes)
	if err == nil {
		b.buffers = append(b.buffers, buffer)
	}
	return err
}

// load gives a parameter a weight in place of its random values.
func (b *Bench) load(param *graph.Value, weight tensor.Tensor) error {
	loaded, err := b.Device.Load(param.DType, weight)
	if err != nil {
		return err
	}
	place := &b.buffers[slices.Index(b.values, param)]
	loaded, *place = *place, loaded
	return loaded.Close()
}

// Run runs the graph's program, which must be the same at every call.
func (b *Bench) Run(ctx context.Context, program backend.Program) error {
	n := len(b.values)
	if len(b.buffers) == n {
		if err := b.alloc(program.Scratch()); err != nil {
			return err
		}
	}
	return program.Run(ctx, b.buffers[:b.operands], b.buffers[b.operands:n], b.buffers[n])
}

// Read returns some consecutive elements of an output or an input.
func (b *Bench) Read(v *graph.Value, from, length int) ([]float32, error) {
	t, size := tensor.New(v.DType, length), v.DType.Size()
	err := b.buffers[slices.Index(b.values, v)].Slice(int64(from*size), int64(length*size)).Read(t.Data)
	return t.Floats(), err
}

// Close frees the memory.
func (b *Bench) Close() (err error) {
	for _, buffer := range b.buffers {
		err = errors.Join(err, buffer.Close())
	}
	b.buffers = nil
	return err
}
