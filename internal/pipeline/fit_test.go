package pipeline_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/dit"
	"cosmos/internal/model/family/predict2"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/sys/usage"
)

// A carded run has a transformer of so many blocks that its stage is the largest.
type carded struct {
	*run
	card   *optest.Card
	shared *nn.SharedCard
	*pipeline.Pipeline
}

const blocks = 40

func onCard(t *testing.T, capacity int64, kept *int) carded {
	r, src, rng := newRun(t, "{max-sequence-length: 16}"), weights.Memory{}, rand.New(rand.NewPCG(1, 2))
	files := r.files()
	config := regexp.MustCompile(`"num_layers": *\d+`).ReplaceAll(files.Networks[predict2.Transformer].Config, fmt.Append(nil, `"num_layers": `, blocks))
	files.Networks[predict2.Transformer] = &checkpoint.Part{Format: predict2.Transformer, Weights: src, Config: config}
	layout := must(dit.ParseConfig(config)).Layout()
	for _, name := range slices.Sorted(maps.Keys(layout)) {
		src[name] = tensortest.Random(rng, 0.1, tensor.F32, layout[name]...)
	}
	m := must(model.Assemble(r.settings.Family, files))
	card := &optest.Card{Capacity: capacity}
	shared := must(nn.NewSharedCard(card))
	p := pipeline.New(m, pipeline.Placement{Device: shared, T5: shared, VAE: shared, TransformerKept: kept}, tensor.F32, &pipeline.Monitor{Observer: r})
	t.Cleanup(func() {
		if err := p.Close(); err != nil || card.Used != 0 {
			t.Errorf("%d bytes are still in use (%v)", card.Used, err)
		}
	})
	return carded{r, card, shared, p}
}

// sample runs the job, and returns its latents and how many weights it loaded.
func (c carded) sample(t *testing.T) (latents tensor.Tensor, loads int) {
	t.Helper()
	before := c.card.Loads
	if err := c.Generate(t.Context(), model.SpecOf(c.settings), nil, c.run); err != nil {
		t.Fatal(err)
	}
	return c.latents[len(c.latents)-1], c.card.Loads - before
}

func TestWeightsStayWhileThereIsRoom(t *testing.T) {
	c := onCard(t, 1<<30, nil)
	c.sample(t)
	if _, loads := c.sample(t); loads != 0 || len(c.warnings) > 0 {
		t.Errorf("a second job loaded %d weights; warnings: %q", loads, c.warnings)
	}

	low := onCard(t, 1<<30, nil)
	low.shared.OneAtATime = true
	low.sample(t)
	if low.card.Used != 0 || low.card.Peak >= c.card.Peak {
		t.Errorf("one stage at a time took %d bytes against %d, and left %d", low.card.Peak, c.card.Peak, low.card.Used)
	}
}

func TestStreamingChangesNoBitAndFitsTheCard(t *testing.T) {
	whole := onCard(t, 1<<30, nil)
	whole.shared.OneAtATime = true
	want, _ := whole.sample(t)
	need := whole.card.Peak

	// One byte short, three blocks must go, since two at a time pass through.
	for capacity, said := range map[int64]string{need: "^$", need - 1: "so 3 of the 40 blocks", need * 3 / 4: `so \d\d of the 40 blocks`} {
		c := onCard(t, capacity, nil)
		got, _ := c.sample(t)
		tensortest.Close(t, "latents", got, want, 0)
		if !regexp.MustCompile(said).MatchString(strings.Join(c.warnings, "")) {
			t.Errorf("with %d of %d bytes: %q", capacity, need, c.warnings)
		}
	}

	// The blocks that a small job left on the card must make way for a larger job's arrays.
	c := onCard(t, need*5/4, nil)
	c.sample(t)
	left := c.card.Used
	c.settings.MaxTokens *= 6
	c.sample(t)
	if left < need*3/4 || len(c.warnings) != 1 {
		t.Errorf("the first job left %d of %d bytes; the second said %q", left, need, c.warnings)
	}
}

func TestARefusalNamesAShareThatFits(t *testing.T) {
	whole := onCard(t, 1<<30, nil)
	whole.shared.OneAtATime = true
	whole.sample(t)
	capacity := whole.card.Peak * 3 / 4

	c := onCard(t, capacity, new(100))
	err := c.Generate(t.Context(), model.SpecOf(c.settings), nil, c.run)
	_, advice, _ := strings.Cut(fmt.Sprint(err), "--transformer-ws-percentage ")
	var kept int
	if _, unread := fmt.Sscanf(advice, "%d,", &kept); unread != nil || kept == 0 || !usage.Is(err) || c.card.Loads > 0 {
		t.Fatalf("got %v, after %d loads", err, c.card.Loads)
	}
	onCard(t, capacity, &kept).sample(t)
}

func TestEachNetworkRunsWhereItIsPlaced(t *testing.T) {
	r, cards := newRun(t, "{}"), [3]*optest.Card{{Capacity: 1 << 30}, {Capacity: 1 << 30}, {Capacity: 1 << 30}}
	place := pipeline.Placement{T5: cards[0], Device: cards[1], VAE: cards[2], T5Kept: new(100)}
	p := pipeline.New(r.model, place, tensor.F32, &pipeline.Monitor{Observer: r})
	defer p.Close()
	var order []int
	seen := [3]int{}
	r.ticked = func() {
		for i, card := range cards {
			if card.Loads > seen[i] {
				order, seen[i] = append(order, i), card.Loads
			}
		}
	}
	for range 2 { // the second finds every weight in its place
		p.ForgetTexts()
		if err := p.Generate(t.Context(), model.SpecOf(r.settings), nil, r); err != nil {
			t.Fatal(err)
		}
	}
	order = slices.Compact(order)
	if !slices.Equal(order, []int{0, 1, 2}) {
		t.Errorf("the cards were loaded in the order %v", order)
	}
}

// withoutInt8 hides all but the methods that every device has.
type withoutInt8 struct{ backend.Device }

func TestInt8IsRefusedWhereItIsLacking(t *testing.T) {
	r := newRun(t, "quantize: int8")
	p := pipeline.New(r.model, withoutInt8{ref.Device{}}, tensor.F32, &pipeline.Monitor{Observer: r})
	defer p.Close()
	if err := p.Fit(t.Context(), model.SpecOf(r.settings)); !usage.Is(err) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestARefusalOnTheProcessorNamesASizeThatFits(t *testing.T) {
	r, device := newRun(t, "{width: 1024, height: 512}"), must(cpu.New(cpu.Options{}))
	fit := func(limit int64) error {
		place := pipeline.Placement{Device: device, T5: device, VAE: device, HostMemory: limit}
		return pipeline.New(r.model, place, tensor.F32, &pipeline.Monitor{Observer: r}).Fit(t.Context(), model.SpecOf(r.settings))
	}
	need := must(pipeline.New(r.model, device, tensor.F32, nil).Memory(t.Context(), model.SpecOf(r.settings)))
	if err := fit(need); err != nil {
		t.Fatal(err)
	}
	err := fit(need / 3)
	_, advice, _ := strings.Cut(fmt.Sprint(err), "a size of ")
	if _, unread := fmt.Sscanf(advice, "%dx%d,", &r.settings.Width, &r.settings.Height); unread != nil || !usage.Is(err) || r.settings.Width < 400 {
		t.Fatal("got", err)
	}
	if err := fit(need / 3); err != nil {
		t.Error(err)
	}
}

func TestTwoCardsGiveTheBitsOfOne(t *testing.T) {
	const config = "{image: frames/f4.png, num-frames: 9, chunk-frames: 5, cond-frames: 1, steps: 3, max-sequence-length: 16}"
	var runs [2]*run
	cards := [3]*optest.Card{{Capacity: 1 << 30}, {Capacity: 1 << 30}, {Capacity: 1 << 30}}
	for i, place := range []pipeline.Placement{{Device: cards[0]}, {Device: cards[1], Second: cards[2]}} {
		runs[i], place.T5, place.VAE = newRun(t, config), place.Device, place.Device
		p := pipeline.New(runs[i].model, place, tensor.F32, &pipeline.Monitor{Observer: runs[i]})
		if err := errors.Join(p.Generate(t.Context(), model.SpecOf(runs[i].settings), runs[i].input, runs[i]), p.Close()); err != nil {
			t.Fatal(err)
		}
	}
	tensortest.Close(t, "latents", runs[1].latents[1], runs[0].latents[1], 0)
	if cards[2].Loads == 0 || cards[2].Used != 0 || runs[1].left != 0 {
		t.Errorf("the second card loaded %d weights and kept %d bytes; progress ended %d short", cards[2].Loads, cards[2].Used, runs[1].left)
	}
}
