package pipeline_test

import (
	"context"
	"math"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
)

// A countingDevice adds up the arithmetic that it really runs.
type countingDevice struct {
	backend.Device
	flops graph.FLOPs
}

// At one operation a second, the forecast is the job's arithmetic.
func TestTheForecastCountsTheWorkThatIsDone(t *testing.T) {
	for _, config := range []string{
		"{width: 64, height: 48, steps: 3, max-sequence-length: 8, guidance-scale: 0}",
		"{image: frames/f4.png, width: 32, height: 32, num-frames: 13, chunk-frames: 9, recipe: diffusers, steps: 4, max-sequence-length: 8}",
	} {
		r, device := newRun(t, config), &countingDevice{Device: must(cpu.New(cpu.Options{}))}
		p := pipeline.New(r.model, device, tensor.F32, &pipeline.Monitor{Observer: r})
		forecast := must(p.Seconds(model.SpecOf(r.settings), func(backend.Device) (nn.Rate, error) {
			return nn.Rate{FLOPs: graph.FLOPs{Linear: 1, Attention: 1, Conv: 1}, Elements: math.Inf(1), Nodes: math.Inf(1)}, nil
		}))
		if err := p.Generate(t.Context(), model.SpecOf(r.settings), r.input, r); err != nil {
			t.Fatal(err)
		}
		// The forecast guesses the prompts' lengths, and leaves out their keys and values.
		if done := device.flops.Total(); math.Abs(forecast/done-1) > 0.03 {
			t.Errorf("%s: forecast %g operations, and ran %g", config, forecast, done)
		}
	}
}

// FixedShapes makes every pass run whole blocks, as the forecast assumes.
func (*countingDevice) FixedShapes() bool { return true }

func (d *countingDevice) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	program, err := d.Device.Compile(ctx, g)
	return countingProgram{program, d, g.FLOPs()}, err
}

type countingProgram struct {
	backend.Program
	device *countingDevice
	flops  graph.FLOPs
}

func (p countingProgram) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	p.device.flops = p.device.flops.Plus(p.flops)
	return p.Program.Run(ctx, in, out, scratch)
}
