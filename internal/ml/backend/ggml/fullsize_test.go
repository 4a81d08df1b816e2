//go:build cgo

package ggml

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A recorder keeps the graphs that its device has compiled.
type recorder struct {
	*Device
	graphs []*graph.Graph
}

func (r *recorder) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	r.graphs = append(r.graphs, g)
	return r.Device.Compile(ctx, g)
}

// planJob compiles all the graphs of a released model's job, and returns them with the most memory that a stage takes.
func planJob(t testing.TB, d *Device, task settings.Task, job string) ([]*graph.Graph, int64) {
	t.Helper()
	d.capacity, d.gpu.Shared = 1<<40, true // so that no block is streamed
	s := must(settings.Request{Task: task, Layers: []settings.Layer{must(settings.Parse("test", []byte(job))).Layer}}.Resolve())
	m, r := must(model.Outline(t.Context(), s, hub.Options{})), &recorder{Device: d}
	card := must(nn.NewSharedCard(r))
	p := pipeline.New(m, pipeline.Placement{Device: card, T5: card, VAE: card}, tensor.BF16, &pipeline.Monitor{})
	defer p.Close()
	bytes, err := p.Memory(t.Context(), model.SpecOf(must(m.Complete(s))))
	if err != nil {
		t.Fatal(err)
	}
	return r.graphs, bytes
}

// Compiling asks the driver about every operator, and fails if it refuses one.
func TestTheReleasedShapesAreAcceptedAndFit(t *testing.T) {
	for name, c := range map[string]struct {
		task      settings.Task
		job       string
		gigabytes float64
	}{
		"Anima's picture":  {settings.Txt2Img, "{prompt: A robot., model: anima, aspect: '1:1'}", 6},
		"Edge's clip":      {settings.Video2World, "{prompt: A robot., model: cosmos3-edge, image: any}", 8},
		"2B's clip":        {settings.Video2World, "{prompt: A robot., video: any}", 12},
		"2B's sparse clip": {settings.Video2World, "{prompt: A robot., video: any, model: 2b-natten}", 12},
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t)
			d.flops = 1 << 39 // a GPU's
			graphs, bytes := planJob(t, d, c.task, c.job)
			t.Logf("%d graphs in buffers of %d MiB need %.2f GB, and %.2f GB are reserved", len(graphs), d.largest>>20, float64(bytes)/1e9, float64(reserve)/1e9)
			if float64(bytes+reserve) > c.gigabytes*1e9 {
				t.Errorf("that is over %v GB", c.gigabytes)
			}
		})
	}
}

// One block of each model, at its real widths with random weights, on a small picture or clip.
func TestARealBlockAgreesWithTheCPU(t *testing.T) {
	for name, c := range map[string]struct {
		task       settings.Task
		job, graph string
	}{
		"Anima": {settings.Txt2Img, "{prompt: A robot., model: anima, width: 64, height: 64}", "dit.block"},
		"Edge":  {settings.Video2World, "{prompt: A robot., model: cosmos3-edge, image: any, width: 64, height: 64, num-frames: 13}", "mot.generation"},
		"2B":    {settings.Video2World, "{prompt: A robot., video: any, width: 64, height: 32, num-frames: 9, chunk-frames: 9}", "dit.block"},
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t)
			graphs, _ := planJob(t, d, c.task, c.job)
			g := graphs[slices.IndexFunc(graphs, func(g *graph.Graph) bool { return strings.HasPrefix(g.Name, c.graph) })]
			rng, params := rand.New(rand.NewPCG(1, 2)), weights.Memory{}
			for _, p := range g.Params {
				names, shape := p.Tensors()
				for _, name := range names {
					params[name] = tensortest.Random(rng, 1/math.Sqrt(float64(shape[1:].Len())), p.DType, shape...)
				}
			}
			var inputs []tensor.Tensor
			for _, v := range g.Inputs {
				inputs = append(inputs, tensortest.Random(rng, 0.7, v.DType, v.Shape...))
				if v.Shape.Len() == 1 { // the count of keys
					inputs[len(inputs)-1].Floats()[0] = 50
				}
			}
			// A block updates its tokens, and the change is what it computes.
			g.Outputs, g.Updates = []*graph.Value{g.Updates[0].Value}, nil
			change := func(d backend.Device) tensor.Tensor {
				y := solve(t, d, g, params, inputs...)
				for i, x := range inputs[0].Floats() {
					y.Floats()[i] -= x
				}
				return y
			}
			tensortest.Close(t, g.Outputs[0].String(), change(d), change(must(cpu.New(cpu.Options{}))), 1.5e-2) // a dozen roundings to bf16
		})
	}
}
