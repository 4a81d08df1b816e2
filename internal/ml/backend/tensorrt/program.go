package tensorrt

import (
	"context"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// program runs a graph's engines in turn. Their working memory is planned like any other
// intermediate value, so all the engines of a session share its one block of scratch.
func (d *Device) program(e *entry, engines []Engine) backend.Program {
	var steps []backend.Step
	var runners []Runner
	for i, model := range e.models {
		var ports []*graph.Value
		var copies []backend.Step
		for _, in := range model.Inputs {
			ports = append(ports, in.Value)
		}
		for _, out := range model.Outputs {
			v := out.Value
			if out.Replaces {
				v = temporary(v.Bytes())
				copies = append(copies, d.copy(out.Value, v))
			}
			ports = append(ports, v)
		}
		runner := engines[i].Runner()
		runners = append(runners, runner)
		steps = append(steps, backend.Step{
			Node: model.Outputs[0].Value, Out: temporary(engines[i].Scratch()), In: ports,
			Kernel: func(_ context.Context, scratch backend.Buffer, ports []backend.Buffer) error {
				return runner.Run(ports, scratch)
			},
		})
		steps = append(steps, copies...)
	}
	return d.library.Queued(e.graph.Name, program{backend.Sequence(e.graph, steps), runners})
}

func (d *Device) copy(dst, src *graph.Value) backend.Step {
	return backend.Step{Node: dst, Out: dst, In: []*graph.Value{src},
		Kernel: func(_ context.Context, out backend.Buffer, in []backend.Buffer) error {
			return d.library.Copy(out, in[0], dst.Bytes())
		},
	}
}

// temporary returns a value of at least so many bytes.
func temporary(bytes int64) *graph.Value {
	return &graph.Value{DType: tensor.F32, Shape: tensor.Shape{int(max(bytes+3, 4) / 4)}}
}

type program struct {
	backend.Program
	runners []Runner
}

func (p program) Close() error { return closeAll(p.runners) }
