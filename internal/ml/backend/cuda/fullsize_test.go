//go:build cuda

package cuda

import (
	"context"
	"errors"
	"fmt"
	"image"
	"math"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/dit"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/predict2"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/t5"
	"cosmos/internal/vae"
)

// The heads of the two sizes.
const heads2B, heads14B = 16, 40

var zeros = make([]byte, 2*20480*5120) // the largest tensor

func zeroed[C family.Config](format *checkpoint.Format, parse func([]byte) (C, error), config string) *checkpoint.Part {
	src := weights.Memory{}
	for name, shape := range must(parse([]byte(config))).Layout() {
		src[name] = tensor.Tensor{DType: tensor.BF16, Shape: shape, Data: zeros[:2*shape.Len()]}
	}
	return &checkpoint.Part{Format: format, Weights: src, Config: []byte(config)}
}

// released returns the networks at their real shapes, with weights of zero. T5 streams its layers, so three stand for its 24.
func released(heads, blocks int) *model.Model {
	transformer := fmt.Sprintf(`{"extra_pos_embed_type": null, "in_channels": 17, "num_attention_heads": %d, "num_layers": %d}`, heads, blocks)
	return must(model.Assemble(settings.DefaultFamily(), &family.Files{
		Tokenizers: map[string]string{"tokenizer": "../../../../testdata/tokenizer"},
		Networks: map[*checkpoint.Format]*checkpoint.Part{
			predict2.T5:          zeroed(predict2.T5, t5.ParseConfig, `{"d_model": 1024, "d_ff": 65536, "d_kv": 128, "num_heads": 128, "num_layers": 3}`),
			predict2.Transformer: zeroed(predict2.Transformer, dit.ParseConfig, transformer),
			checkpoint.Wan21:     zeroed(checkpoint.Wan21, vae.ParseConfig, `{}`),
		},
	}))
}

// A rehearsal is the default clip in one step. The stand-in allocates, checks each call, and computes nothing.
type rehearsal struct {
	*pipeline.Pipeline
	settings.Settings
	warnings []string
}

func (*rehearsal) Begin(pipeline.Phase)        {}
func (*rehearsal) Advance()                    {}
func (*rehearsal) End()                        {}
func (r *rehearsal) Warn(message string)       { r.warnings = append(r.warnings, message) }
func (*rehearsal) Latents(tensor.Tensor) error { return nil }

// errDecoded ends a rehearsal once the decoder has run each of its graphs.
var errDecoded = errors.New("decoded")

type fiveFrames struct {
	*rehearsal
	frames int
}

func (*fiveFrames) Actions(tensor.Tensor) error { return nil }

func (f *fiveFrames) Frame(*image.NRGBA) error {
	f.frames++
	if f.frames == 5 {
		return errDecoded
	}
	return nil
}

func rehearse(t *testing.T, m *model.Model, mib int) *rehearsal {
	needStandIn(t)
	t.Setenv("STANDIN_IDLE", "1")
	t.Setenv("STANDIN_MIB", fmt.Sprint(mib))
	job := must(settings.Parse("test", []byte("{prompt: A robot., video: any, steps: 1}")))
	r := &rehearsal{Settings: must(settings.Request{Task: settings.Video2World, Layers: []settings.Layer{job.Layer}}.Resolve())}
	shared := must(nn.NewSharedCard(open(t, Options{})))
	r.Pipeline = pipeline.New(m, shared, tensor.BF16, &pipeline.Monitor{Observer: r})
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *rehearsal) run(t *testing.T) {
	input := make([]*image.NRGBA, r.CondFrames)
	for i := range input {
		input[i] = image.NewNRGBA(image.Rect(0, 0, r.Width, r.Height))
	}
	if err := r.Generate(t.Context(), model.SpecOf(r.Settings), input, &fiveFrames{rehearsal: r}); !errors.Is(err, errDecoded) {
		t.Fatal(err)
	}
}

// A card of 12 GB has this many MiB left once a context and the libraries have taken 0.8 GB.
const smallCard = (12_000_000_000 - 800_000_000) >> 20

func TestTheDefaultClipFitsASmallCard(t *testing.T) {
	r := rehearse(t, released(heads2B, 28), smallCard)
	r.run(t)
	if r.Width != 1280 || r.Height != 704 || r.Frames != 93 || len(r.warnings) > 0 {
		t.Errorf("%dx%d, %d frames: %q", r.Width, r.Height, r.Frames, r.warnings)
	}
}

// A tally is a card that adds up the arithmetic of the checks that a net would run for the graphs that it compiles.
type tally struct {
	*Device
	checks map[string]float64 // by operator
}

func (c tally) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	for _, check := range safety.Checks(g) {
		c.checks[check.Operator] = check.FLOPs().Total()
	}
	return c.Device.Compile(ctx, g)
}

// outlined returns a named model's default job, and a pipeline that can only plan it. A warning fails the test.
func outlined(t *testing.T, task settings.Task, job string, card backend.Card) (*pipeline.Pipeline, family.Spec) {
	file := must(settings.Parse("test", []byte("{prompt: A robot., "+job+"}")))
	s := must(settings.Request{Task: task, Layers: []settings.Layer{file.Layer}}.Resolve())
	m := must(model.Outline(t.Context(), s, hub.Options{}))
	r := &rehearsal{}
	t.Cleanup(func() {
		if len(r.warnings) > 0 {
			t.Error(r.warnings)
		}
	})
	return pipeline.New(m, must(nn.NewSharedCard(card)), card.Precision(), &pipeline.Monitor{Observer: r}), model.SpecOf(s)
}

func TestTheChecksCostLittleOfADefaultClip(t *testing.T) {
	needStandIn(t)
	onlyArithmetic := func(backend.Device) (nn.Rate, error) {
		return nn.Rate{FLOPs: graph.FLOPs{Linear: 1, Attention: 1, Conv: 1}, Elements: math.Inf(1), Nodes: math.Inf(1)}, nil
	}
	for _, job := range []string{"image: any", "image: any, model: cosmos3-edge"} {
		card := tally{open(t, Options{}), map[string]float64{}}
		p, s := outlined(t, settings.Video2World, job, card)
		must(0, p.Fit(t.Context(), s))
		checks, whole := 0.0, must(p.Seconds(s, onlyArithmetic))
		for _, flops := range card.checks {
			checks += flops
		}
		t.Logf("{%s}: %d checks take %.1f TFLOP, which is %.2f%% of the job", job, len(card.checks), checks/1e12, 100*checks/whole)
		if checks == 0 || checks > 0.05*whole {
			t.Error("that is nothing, or over 5%")
		}
	}
}

// Streaming fills a card to the brim, so a need must count what the driver adds to each allocation.
func TestANeedIsWhatTheDriverCharges(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_IDLE", "1")
	ctx, part, clip := t.Context(), released(heads14B, 2).Checkpoint(checkpoint.Transformer), dit.Clip{Frames: 1, Height: 32, Width: 32}
	d := open(t, Options{})
	transformer := dit.Transformer{Config: part.Parsed.(dit.Config), Weights: &nn.Weights{Source: part.Weights, Device: d, Precision: tensor.BF16}}
	need, before := must(transformer.Need(ctx, clip, 1, 512)).Bytes(0), must(d.Available())

	session, x := transformer.Open(ctx, clip), make([]float32, 32*32*16)
	session.SetInput(x, []float64{0})
	err := session.Forward(ctx, x, session.Text(ctx, nil, 512), func() {})
	took := before - must(d.Available())
	// The scratch block is the one allocation that a need does not round.
	if err = errors.Join(err, session.Close(), transformer.Weights.Release()); err != nil || took < need || took > need+2<<20 {
		t.Errorf("needs %d bytes, but took %d (%v)", need, took, err)
	}
}

func TestWideBlocksAreStreamed(t *testing.T) {
	r := rehearse(t, released(heads14B, 5), 6800)
	r.Width, r.Height = 768, 432
	_, peak := record(t, func() { r.run(t) })
	if len(r.warnings) != 1 || !strings.Contains(r.warnings[0], "of the 5 blocks are uploaded") || peak > 6800<<20-reserve {
		t.Errorf("took %d MiB: %q", peak>>20, r.warnings)
	}
}

func TestARefusalNamesASizeThatFits(t *testing.T) {
	for m, cards := range map[*model.Model][]int{released(heads2B, 28): {4000, 6000, 7500}, released(heads14B, 36): {5000, 6000, 7500}} {
		for _, mib := range cards {
			t.Run(fmt.Sprint(m.Checkpoint(checkpoint.Transformer).Parsed.(dit.Config).Heads, " heads in ", mib), func(t *testing.T) {
				r := rehearse(t, m, mib)
				err := r.Pipeline.Fit(t.Context(), model.SpecOf(r.Settings))
				_, advice, _ := strings.Cut(fmt.Sprint(err), "try a size of ")
				if _, unread := fmt.Sscanf(advice, "%dx%d", &r.Width, &r.Height); unread != nil || !usage.Is(err) {
					t.Fatal(err)
				}
				if err := r.Pipeline.Fit(t.Context(), model.SpecOf(r.Settings)); err != nil {
					t.Errorf("then: %v", err)
				}
				r.Width, r.Height = r.Width+128, r.Height+64
				if r.Pipeline.Fit(t.Context(), model.SpecOf(r.Settings)) == nil {
					t.Errorf("%v, but %dx%d fits too", err, r.Width, r.Height)
				}
			})
		}
	}
}

// Two of 14B's blocks, its adaLNs and its texts fill this card, whatever the size of the clip.
func TestARefusalOffersNoSizeWhereNoneFits(t *testing.T) {
	r := rehearse(t, released(heads14B, 36), 3500)
	if err := r.Pipeline.Fit(t.Context(), model.SpecOf(r.Settings)); err == nil || !strings.HasSuffix(err.Error(), "; try --transformer-device cpu") {
		t.Error(err)
	}
}

func TestALargeCardIsSentTheTextEncoderOnce(t *testing.T) {
	for mib, want := range map[int]int{4000: 2, 81000: 1} {
		t.Run(fmt.Sprint(mib), func(t *testing.T) {
			r, passes := rehearse(t, released(heads2B, 1), mib), 0
			r.Width, r.Height = 128, 128
			var jobs []family.Spec
			for i := range 65 { // of 32 rows each, which is one more than the least that a pass takes
				job := model.SpecOf(r.Settings)
				job.Prompt, job.Guided = strings.Repeat("a ", i/8)+"robot"+strings.Repeat(" a", i%8), false
				jobs = append(jobs, job)
			}
			r.Cache = countedPasses{&passes}
			if err := errors.Join(r.Pipeline.Fit(t.Context(), jobs[0]), r.Prepare(t.Context(), jobs...)); err != nil || passes != want {
				t.Errorf("it took %d passes (%v), want %d", passes, err, want)
			}
		})
	}
}

// countedPasses is a cache that keeps nothing.
type countedPasses struct{ passes *int }

func (countedPasses) Get(string) (tensor.Tensor, bool) { return tensor.Tensor{}, false }
func (c countedPasses) Put([]string, []tensor.Tensor)  { *c.passes++ }
