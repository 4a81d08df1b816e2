package pipeline_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/job/input"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A run is one job on the tiny models, and all that it reported.
type run struct {
	settings settings.Settings
	model    *model.Model
	input    []*image.NRGBA

	latents  []tensor.Tensor
	frames   []*image.NRGBA
	left     int // units of progress announced and not yet made
	ticked   func()
	warnings []string
}

func (r *run) Latents(t tensor.Tensor) error { r.latents = append(r.latents, t); return nil }
func (*run) Actions(tensor.Tensor) error     { return nil }

func (r *run) Frame(f *image.NRGBA) error { r.frames = append(r.frames, f); return nil }
func (r *run) Begin(phase pipeline.Phase) { r.left += phase.Units }
func (r *run) Advance()                   { r.left--; r.ticked() }
func (r *run) End()                       {}
func (r *run) Warn(message string)        { r.warnings = append(r.warnings, message) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRun(t *testing.T, config string) *run {
	t.Chdir(nntest.Testdata("."))
	task := settings.Txt2Img
	if strings.Contains(config, "num-frames") {
		task = settings.Video2World
	}
	layers := []settings.Layer{must(settings.Parse("test", []byte(small))).Layer, must(settings.Parse("test", []byte(config))).Layer}
	r := &run{settings: must(settings.Request{Task: task, Layers: layers}.Resolve()), ticked: func() {}}
	r.model, r.input = must(model.Open(t.Context(), r.settings, hub.Options{})), must(input.ReadOne(t.Context(), r.settings)).Frames
	t.Cleanup(func() { r.model.Close() })
	return r
}

// files returns the run's checkpoints, for a test to change and assemble again.
func (r *run) files() *family.Files {
	files := &family.Files{Networks: map[*checkpoint.Format]*checkpoint.Part{}, Tokenizers: map[string]string{"tokenizer": "models/txt2img/tokenizer"}}
	for _, c := range r.model.Checkpoints {
		files.Networks[c.Format] = c.Part
	}
	return files
}

const small = "{model: models, prompt: A robot., negative-prompt: '', width: 16, height: 16, steps: 2}"

func (r *run) generate(ctx context.Context) error {
	p := pipeline.New(r.model, must(cpu.New(cpu.Options{})), tensor.F32, &pipeline.Monitor{Observer: r})
	defer p.Close()
	return p.Generate(ctx, model.SpecOf(r.settings), r.input, r)
}

func generate(t *testing.T, config string) *run {
	t.Helper()
	r := newRun(t, config)
	if err := r.generate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if r.left != 0 {
		t.Errorf("progress ended %d units short", r.left)
	}
	return r
}

func TestAgainstTheReference(t *testing.T) {
	var cases map[string]json.RawMessage
	if err := json.Unmarshal(must(os.ReadFile(nntest.Testdata("models/pipelines.json"))), &cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	expected := nntest.Testdata("models/pipelines.safetensors")
	for name, config := range cases {
		t.Run(name, func(t *testing.T) {
			r := generate(t, string(config))
			// Guidance multiplies the networks' 1e-6 by up to 15.
			tensortest.Close(t, "latents", r.latents[0], nntest.Load(t, expected, name+".latents"), 2e-5)

			got, want, wrong := pipeline.Pixels(r.frames), nntest.Load(t, expected, name+".levels"), 0
			if !slices.Equal(got.Shape, want.Shape) {
				t.Fatalf("frames have shape %v, want %v", got.Shape, want.Shape)
			}
			for i, level := range want.Floats() {
				off := math.Abs(math.Round(float64(got.Floats()[i]+1)*127.5) - float64(level))
				wrong += int(off)
				if off > 1 || wrong > want.Shape.Len()/100 {
					t.Fatalf("pixel %d is off by %v, after %d others", i, off, wrong)
				}
			}
		})
	}
}

func samePixels(a, b []*image.NRGBA) bool {
	return slices.EqualFunc(a, b, func(a, b *image.NRGBA) bool { return slices.Equal(a.Pix, b.Pix) })
}

func TestChaining(t *testing.T) {
	const chained = "image: frames/f4.png\nchunk-frames: 13\nnum-frames: "
	long := generate(t, chained+"29")
	if len(long.latents) != 3 || len(long.frames) != 29 {
		t.Fatalf("%d chunks and %d frames, want 3 and 29", len(long.latents), len(long.frames))
	}
	for frames, config := range map[int]string{13: chained + "13", 25: chained + "25"} {
		if !samePixels(generate(t, config).frames, long.frames[:frames]) {
			t.Errorf("%d frames are not the start of 29", frames)
		}
	}

	// A job that is given frames 8 to 12 has the second chunk's context, but other noise, at any nearby seed.
	for _, seed := range []string{"0", "1"} {
		next := newRun(t, "video: frames\nnum-frames: 13\nseed: "+seed)
		next.input = long.frames[8:13]
		if err := next.generate(t.Context()); err != nil {
			t.Fatal(err)
		}
		tensortest.Close(t, "context", long.latents[1].Slice(0, 2), next.latents[0].Slice(0, 2), 0)
		if samePixels(next.frames[5:], long.frames[13:21]) {
			t.Errorf("the second chunk has the noise of seed %s", seed)
		}
	}
}

func TestNoiseThatIsDrawnAheadIsEachJobsOwn(t *testing.T) {
	var alone []*run
	var specs []family.Spec
	for _, config := range []string{"seed: 1", "seed: 2", "{seed: 2, noise: torch}", "{seed: 2, width: 32}", "{seed: 3, sampler: euler_a, steps: 3}"} {
		r := generate(t, config)
		alone, specs = append(alone, r), append(specs, model.SpecOf(r.settings))
	}
	r := newRun(t, "seed: 1")
	p := pipeline.New(r.model, must(cpu.New(cpu.Options{})), tensor.F32, &pipeline.Monitor{Observer: r})
	defer p.Close()
	for _, order := range [][]int{{0, 1, 2, 3, 4}, {0, 2, 1, 3, 1, 4}} { // the second is not the one that was announced
		must(0, p.Prepare(t.Context(), specs...))
		for _, i := range order {
			r.latents = nil
			if must(0, p.Generate(t.Context(), specs[i], nil, r)); !slices.Equal(r.latents[0].Data, alone[i].latents[0].Data) {
				t.Errorf("job %d of %v has other latents than alone", i, order)
			}
		}
	}
}

func TestTruncationShowsWhatWasCut(t *testing.T) {
	r := generate(t, "prompt: the robot and the car in the rain\nmax-sequence-length: 3")
	r.warnings = pipeline.New(r.model, must(cpu.New(cpu.Options{Threads: 1})), tensor.F32, nil).Warnings(model.SpecOf(r.settings))
	if len(r.warnings) != 1 || !strings.Contains(r.warnings[0], `the car in the rain"`) || strings.Contains(r.warnings[0], `"the robot`) {
		t.Errorf("warnings: %q", r.warnings)
	}
}

// poisoned is a checkpoint with a NaN in one tensor.
type poisoned struct {
	weights.Source
	name string
}

func (p poisoned) Tensor(name string) (tensor.Tensor, error) {
	t, err := p.Source.Tensor(name)
	if name == p.name {
		t = tensor.Of(slices.Clone(t.Floats()), t.Shape...)
		t.Floats()[t.Shape.Len()-1] = float32(math.NaN())
	}
	return t, err
}

func TestNaNNamesItsStage(t *testing.T) {
	for stage, name := range map[string]string{
		"t5":          "encoder.block.0.layer.1.DenseReluDense.wi.weight",
		"vae_encoder": "encoder.conv_in.weight",
		"transformer": "transformer_blocks.1.attn2.to_k.weight",
		"vae":         "decoder.conv_out.bias",
	} {
		r := newRun(t, "image: frames/f4.png\nnum-frames: 5")
		files := r.files()
		for _, part := range files.Networks {
			part.Weights = poisoned{part.Weights, name}
		}
		r.model = must(model.Assemble(r.settings.Family, files))
		if err := r.generate(t.Context()); err == nil || !strings.Contains(err.Error(), "the "+stage+" stage gave NaN") || len(r.frames) > 0 {
			t.Errorf("%s: %d frames, and %v", stage, len(r.frames), err)
		}
	}
}

// Wherever a job is cancelled, it does no more than finish the unit that it is in.
func TestCancellation(t *testing.T) {
	for stop := 1; stop < 17; stop++ {
		ctx, cancel := context.WithCancel(t.Context())
		r, ticks := newRun(t, "image: frames/f4.png\nnum-frames: 5"), 0
		r.ticked = func() {
			ticks++
			if ticks == stop {
				cancel()
			}
		}
		if err := r.generate(ctx); !errors.Is(err, context.Canceled) || ticks > stop+1 {
			t.Errorf("cancelled at unit %d: stopped at %d with %v", stop, ticks, err)
		}
		cancel()
	}
}

func TestSkippedStepsKeepTheContext(t *testing.T) {
	const clip = "image: frames/f4.png\nnum-frames: 5\nsteps: 12\n"
	exact, fast := generate(t, clip), generate(t, clip+"step-cache: 1")
	tensortest.Close(t, "context", fast.latents[0].Slice(0, 1), exact.latents[0].Slice(0, 1), 0)
	if samePixels(fast.frames, exact.frames) {
		t.Error("no step was skipped")
	}
}

func TestStepsAllocateNoTensors(t *testing.T) {
	// perStep is the least over some steps, since a thread's working memory grows when it first takes a task.
	perStep := func(side int) uint64 {
		r := newRun(t, fmt.Sprintf("{width: %d, height: %[1]d, steps: 9}", side))
		var totals []uint64
		r.ticked = func() {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			totals = append(totals, stats.TotalAlloc)
		}
		if err := r.generate(t.Context()); err != nil {
			t.Fatal(err)
		}
		ticks, least := 2*r.model.Transformer(new(family.Device)).Layers(), uint64(math.MaxUint64)
		for i := 2 * ticks; i < 7*ticks; i++ {
			least = min(least, totals[i+ticks]-totals[i])
		}
		return least
	}
	const latents = 4 * 16 * 32 * 32
	if small, large := perStep(16), perStep(256); large > small+latents {
		t.Errorf("a step allocates %d bytes at 16x16 and %d at 256x256", small, large)
	}
}
