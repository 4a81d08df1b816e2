// Package reasoner runs a vision-language model: Cosmos 3's reasoners, Qwen3-VL and Cosmos-Reason2, and SmolVLM.
//
// A question goes through the checkpoint's chat template (prompt.go). Its pictures go through the vision tower
// (media.go), and their features take the place of some tokens. The language model then writes a token at a time (answer.go).
package reasoner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/dustin/go-humanize"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
)

// A Placement says where and how a reasoner runs.
type Placement struct {
	Device       backend.Device
	Precision    tensor.DType
	Quantization graph.Quantization
	Int8Cache    cache.Folder // off if its Path is empty
	HostMemory   int64        // the bytes that it may allocate on the processor; 0 means no limit
	Warn         func(string) // may be nil
}

// A Reasoner is a checkpoint on a device. It answers one question at a time, and nothing else may use the device meanwhile.
// Its weights stay there between questions, until Release, or until a [nn.SharedCard] needs their place.
type Reasoner struct {
	checkpoint *Checkpoint
	on         Placement
	mu         sync.Mutex
	text       llm.Model
	tower      vision.SigLIP
	pieces     func() []string // of the tokens that a form may have
}

var _ chat.Model = (*Reasoner)(nil)

// New loads nothing yet. The checkpoint must stay open while the reasoner is used.
func New(c *Checkpoint, on Placement) *Reasoner {
	r := &Reasoner{checkpoint: c, on: on}
	r.text, r.tower = c.place(on)
	on.attach(r.text.Weights, c.language)
	r.pieces = sync.OnceValue(func() []string {
		pieces := make([]string, c.tokenizer.Size())
		for token := range pieces {
			if !c.tokenizer.IsAdded(token) {
				pieces[token] = c.tokenizer.Decode([]int{token})
			}
		}
		return pieces
	})
	return r
}

// place returns the two networks with no tensors.
func (c Config) place(on Placement) (llm.Model, vision.SigLIP) {
	weights := func() *nn.Weights {
		return &nn.Weights{Device: on.Device, Precision: on.Precision, Quantization: on.Quantization}
	}
	return llm.Model{Config: c.text, Weights: weights()}, vision.SigLIP{SigLIPConfig: c.tower, Weights: weights()}
}

func (on Placement) attach(w *nn.Weights, n *network) {
	if w.Source = n.Source; on.Int8Cache.Path != "" {
		w.Cache = &nn.Int8Cache{Folder: on.Int8Cache, Network: n.identity}
	}
}

// Release takes the weights off the device. The next question brings them back.
func (r *Reasoner) Release() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.text.Weights.Release(), r.tower.Weights.Release())
}

// see gives a prompt's spans their features.
func (r *Reasoner) see(ctx context.Context, p prompt) error {
	spans := p.Spans
	for _, s := range p.sights {
		steps, err := s.read(ctx)
		if err != nil {
			return err
		}
		features, err := r.tower.Features(ctx, steps, s.levels)
		if err != nil {
			return err
		}
		for _, step := range features {
			spans[0].Features, spans = step, spans[1:]
		}
	}
	return nil
}

// prepare opens what a prompt needs, and decides how many layers stay on a card. It refuses a prompt that cannot fit.
func (r *Reasoner) prepare(ctx context.Context, p prompt, most int) error {
	if len(p.sights) > 0 && r.tower.Weights.Source == nil {
		if err := r.checkpoint.OpenTower(ctx); err != nil {
			return err
		}
		r.on.attach(r.tower.Weights, r.checkpoint.sight)
	}
	f, err := r.on.forecast(ctx, r.text, r.tower, p.sights, len(p.Tokens), most)
	if err != nil {
		return err
	}
	if r.text.Kept = r.text.Layers - f.Streamed; f.Streamed > 0 && r.on.Warn != nil {
		r.on.Warn(fmt.Sprintf("the reasoner does not fit %s, so some of its layers are uploaded for every token, which is slow", r.on.Device.Name()))
	}
	return nil
}

// A Forecast is what one question takes.
type Forecast struct {
	Work     nn.Work // if the answer is as long as it may be
	Memory   int64   // on a card, or besides the mapped weights on the processor
	Streamed int     // the layers that do not stay on the card
}

// Forecast needs no weights and no tokenizer, and so takes a token to be three bytes of text. Its pictures need only their Rect.
// It returns the error that asking would, if the question cannot fit the device.
func (c Config) Forecast(ctx context.Context, on Placement, q chat.Question) (Forecast, error) {
	const templateTokens = 32
	var sights []sight
	tokens := templateTokens + len(q.System)/3
	for _, part := range q.Parts {
		if tokens += len(part.Text) / 3; part.Picture == nil && part.Video == nil {
			continue
		}
		s, err := c.look(part, q.MaxPixels)
		if err != nil {
			return Forecast{}, err
		}
		cells := s.size.Div(c.tower.Cell())
		sights, tokens = append(sights, s), tokens+s.steps*(cells.X*cells.Y+10)
	}
	text, tower := c.place(on)
	return on.forecast(ctx, text, tower, sights, tokens, c.answerTokens(q, tokens))
}

// answerTokens returns the most that follow a prompt.
func (c Config) answerTokens(q chat.Question, prompt int) int {
	if q.Choices != nil {
		return 1
	}
	return max(min(q.MaxTokens, c.tokens-prompt), 1)
}

func (on Placement) forecast(ctx context.Context, text llm.Model, tower vision.SigLIP, sights []sight, tokens, most int) (f Forecast, err error) {
	if on.Quantization != graph.Unquantized && !backend.HasInt8(on.Device) {
		return f, usage.Errorf("--quantize int8 cannot be used on %s; leave it out, or choose another --device", on.Device.Name())
	}
	ctx = backend.ForPlanning(ctx)
	card, isCard := on.Device.(*nn.SharedCard)
	capacity, bytes := cmp.Or(on.HostMemory, math.MaxInt64), func(n nn.Need, _ int) int64 { return n.Sized }
	if isCard {
		capacity, bytes = card.Capacity, nn.Need.Bytes
	}

	need, err := text.GenerateNeed(ctx, tokens, most)
	if err != nil {
		return f, err
	}
	for isCard && f.Streamed < need.Layers && need.Bytes(f.Streamed) > capacity {
		f.Streamed++
	}
	f.Work, f.Memory = text.GenerateWork(tokens, most), bytes(need, f.Streamed)
	for _, s := range sights {
		if need, err = tower.Need(ctx, s.size); err != nil {
			return f, err
		}
		f.Work, f.Memory = f.Work.Plus(tower.Work(s.size).Times(s.steps)), max(f.Memory, bytes(need, 0))
	}
	if f.Memory > capacity {
		return f, usage.Errorf("the reasoner needs %s for a question of %d tokens and an answer of %d, but %s has %s to spare; ask for less, or show fewer or smaller pictures",
			humanize.Bytes(uint64(f.Memory)), tokens, most, on.Device.Name(), humanize.Bytes(uint64(capacity)))
	}
	return f, nil
}
