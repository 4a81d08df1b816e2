package tensorrt_test

import (
	"bytes"
	"fmt"
	"image"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/backend/tensorrt/tensorrttest"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/dit"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/t5"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func processor() tensorrttest.Card { return tensorrttest.Card{Device: must(cpu.New(cpu.Options{}))} }

func startRuntime(t *testing.T) *tensorrttest.Runtime {
	if tensorrttest.Worker == "" {
		t.Skip("this needs ONNX Runtime; run make test-tensorrt")
	}
	runtime := must(tensorrttest.Start())
	t.Cleanup(func() { runtime.Close() })
	return runtime
}

func options(t *testing.T, limits onnx.Limits) tensorrt.Options {
	return tensorrt.Options{Limits: limits, Note: func(string) {}, Warn: func(message string) { t.Error(message) }}
}

// tight makes small graphs take the paths of large ones.
var tight = onnx.Limits{Scores: 200, Replaced: 1}

func TestOperatorsUnderONNXRuntime(t *testing.T) {
	runtime := startRuntime(t)
	optest.Run(t, must(tensorrt.New(processor(), runtime, options(t, onnx.Standard))), must(tensorrt.New(processor(), runtime, options(t, tight))))
}

// results is a sink that keeps a job's latents and pixels.
type results struct {
	latents tensor.Tensor
	frames  []*image.NRGBA
}

func (r *results) Latents(t tensor.Tensor) error {
	r.latents = t
	return nil
}

func (*results) Actions(tensor.Tensor) error { return nil }

func (r *results) Frame(frame *image.NRGBA) error {
	r.frames = append(r.frames, frame)
	return nil
}

// The engines that cosmos build makes must be all that a job needs.
func TestJobsUnderONNXRuntime(t *testing.T) {
	runtime := startRuntime(t)
	input := image.NewNRGBA(image.Rect(0, 0, 48, 32))
	for i := range input.Pix {
		input.Pix[i] = uint8(i * i)
	}
	for _, task := range []settings.Task{settings.Txt2Img, settings.Video2World} {
		s := job(task, "model", nntest.Testdata("models"), "width", "48", "height", "32", "steps", "2", "guidance-scale", "1")
		var context []*image.NRGBA
		if task == settings.Video2World {
			s.Frames, s.ChunkFrames, context = 13, 13, slices.Repeat([]*image.NRGBA{input}, 5)
		}
		m := must(model.Open(t.Context(), s, hub.Options{}))
		defer m.Close()
		generate := func(device backend.Device, precision tensor.DType) (r results) {
			p := pipeline.New(m, device, precision, &pipeline.Monitor{Observer: strict{t}})
			defer p.Close()
			if err := p.Generate(t.Context(), model.SpecOf(s), context, &r); err != nil {
				t.Fatal(err)
			}
			return r
		}
		want := generate(must(cpu.New(cpu.Options{})), tensor.F32)

		// The limits are nntest's for one network. The pixels have been through two.
		for precision, limit := range map[tensor.DType]float64{tensor.F32: 1e-5, tensor.BF16: 3e-2} {
			opt := options(t, tight)
			opt.Folder, opt.Limits.Scores = t.TempDir(), 1<<19
			builder := must(tensorrt.New(processor(), runtime, opt))
			for _, g := range pipeline.Graphs(m, model.SpecOf(s), precision) {
				must(builder.Build(t.Context(), g))
			}
			opt.Note = opt.Warn
			got := generate(must(tensorrt.New(processor(), runtime, opt)), precision)
			tensortest.Close(t, fmt.Sprint(task, " latents in ", precision), got.latents, want.latents, limit)
			pixels, wanted := pipeline.Pixels(got.frames), pipeline.Pixels(want.frames)
			if precision == tensor.BF16 {
				tensortest.Close(t, fmt.Sprint(task, " pixels in bf16"), pixels, wanted, 2*limit)
			} else if !slices.EqualFunc(pixels.Floats(), wanted.Floats(), func(a, b float32) bool { return max(a-b, b-a) < 3.0/255 }) {
				t.Errorf("%s: a pixel is off by more than a level", task)
			}
		}
	}
}

// misreading is a library that takes one operator of ONNX for another, whose name is as long.
type misreading struct {
	*tensorrttest.Runtime
	from, to string
}

func (l misreading) Load(plan, _ []byte, m onnx.Model) (tensorrt.Engine, error) {
	const opType = "\x22" // the tag of that field in a node
	field := func(op string) []byte { return fmt.Append(nil, opType, string(rune(len(op))), op) }
	return l.Runtime.Load(bytes.ReplaceAll(plan, field(l.from), field(l.to)), nil, m)
}

// The check is tried at the released models' depth and size of head, in the precision that leaves it least room.
func TestTheCheckUnderONNXRuntime(t *testing.T) {
	runtime := startRuntime(t)
	m := must(model.Outline(t.Context(), job(settings.Video2World), hub.Options{}))
	transformer, encoder := m.Checkpoint(checkpoint.Transformer).Parsed.(dit.Config), m.Checkpoint(checkpoint.TextEncoder).Parsed.(t5.Config)
	transformer.Heads, encoder.Heads, encoder.HiddenDim = 1, 4, 1024
	m.VAE.Config.DecoderBaseDim = 24
	block := transformer.Graphs(tensor.BF16, dit.Clip{Frames: 4, Height: 64, Width: 64}, 512)[2]
	text, decoder := encoder.Graphs(tensor.BF16, 1)[0], m.VAE.Config.DecoderGraphs(tensor.BF16, 5, 32, 32)[1]
	for _, c := range []struct {
		graph    *graph.Graph
		from, to string
	}{
		{block, "", ""}, {text, "", ""}, {decoder, "", ""},
		{block, "Sub", "Add"}, // which spoils RoPE, and so shows only through self-attention
		{block, "Gelu", "Tanh"}, {text, "Softmax", "Sigmoid"}, {decoder, "Sigmoid", "Softmax"},
	} {
		_, err := must(tensorrt.New(processor(), misreading{runtime, c.from, c.to}, options(t, onnx.Standard))).Build(t.Context(), c.graph)
		if refused := err != nil && strings.Contains(err.Error(), "is off by"); refused != (c.from != "") || err != nil && !refused {
			t.Errorf("%s with %q for %q: got %v", c.graph.Name, c.to, c.from, err)
		}
	}
}
