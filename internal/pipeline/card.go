package pipeline

import (
	"cmp"
	"context"
	"errors"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
)

// A cardSampler is a [scheduler.Card]. It gives the bits of [sessions.denoiser], so a job may take either.
type cardSampler struct {
	backend.Summer
	device  backend.Device
	session sessions
	ports   *nn.Ports
	passes  []family.Pass // the prompt's, and any for the negative prompt

	arrays  [allArrays]backend.Buffer // each is made when it is first used
	checked bool                      // an estimate was finite
}

// Besides the scheduler's arrays, there are the context frames as the transformer sees them, and as the estimate holds them.
const (
	shownContext = scheduler.Arrays + iota
	heldContext
	allArrays
)

// sampleOnCard runs a chunk's steps with its latents on the card. It reports false if the host must run them:
// if it needs to see each estimate, or if the card lacks the kernels or the room.
func (p *Pipeline) sampleOnCard(ctx context.Context, s sessions, t text, state *scheduler.State, start scheduler.Start) (ran bool, err error) {
	const page = 2 << 20 // that a driver rounds an allocation to
	c, n := s.chunk, len(start.Noise)
	room := 4*(int64(scheduler.Arrays)*int64(n)+int64(len(c.Clean)+len(s.Context()))) + int64(allArrays)*page
	if c.StepCache > 0 || p.Preview != nil || s.second != nil || p.fits[footprintOf(c.Spec)].spare < room || !scheduler.CardIsExact() {
		return false, nil
	}
	card := &cardSampler{device: p.denoiseDevice.Device, session: s}
	if card.Summer, err = backend.SummerOf(ctx, card.device, n); card.Summer == nil {
		return false, err
	}
	if card.ports = s.Ports(); card.ports == nil {
		return false, nil
	}
	defer func() { err = errors.Join(err, card.close()) }()
	card.passes = []family.Pass{s.Pass(ctx, t.prompt, false)}
	if c.Guided {
		card.passes = append(card.passes, s.Pass(ctx, t.negative, true))
	}
	if err := cmp.Or(card.Write(shownContext, c.Clean), card.Write(heldContext, s.Context())); err != nil {
		return true, err
	}
	return true, c.Plan.SampleOn(ctx, card, state, start)
}

// Denoise implements [scheduler.Card].
func (c *cardSampler) Denoise(ctx context.Context, sigma float64) error {
	chunk := c.session.chunk
	err := cmp.Or(c.Add(scheduler.InputSum(sigma)), c.fix(scheduler.Input, shownContext, len(chunk.Clean)))
	if err == nil {
		err = c.move(c.ports.In, c.arrays[scheduler.Input], c.ports.ToInput)
	}
	c.session.SetInput(nil, scheduler.Timestep(sigma))
	for i := 0; err == nil && i < len(c.passes); i++ {
		var out backend.Buffer
		if out, err = c.array(scheduler.Cond+scheduler.Array(i), c.length()); err == nil {
			err = c.passes[i](ctx, nil)
		}
		if err == nil {
			err = c.move(out, c.ports.Out, c.ports.FromOut)
		}
	}
	if err == nil {
		err = c.Add(scheduler.EstimateSums(sigma, chunk.Guided, float32(chunk.Guidance))...)
	}
	if err == nil {
		err = c.fix(scheduler.Estimate, heldContext, len(c.session.Context()))
	}
	if err != nil || c.checked {
		return err
	}
	// A damaged checkpoint shows at once, and attention takes a NaN to every token. The result is checked whole.
	c.checked = true
	last := make([]float32, min(c.length(), 1024))
	if err := c.read(last, c.arrays[scheduler.Estimate].Slice(4*int64(c.length()-len(last)), 4*int64(len(last)))); err != nil {
		return err
	}
	return finite(DenoiseStage, tensor.Of(last, len(last)))
}

func (c *cardSampler) length() int { return c.session.chunk.Latents.Len() }

func (c *cardSampler) array(a scheduler.Array, n int) (_ backend.Buffer, err error) {
	if c.arrays[a] == nil {
		c.arrays[a], err = c.device.Alloc(4 * int64(n))
	}
	return c.arrays[a], err
}

// fix overwrites the first n values of an array with the context frames.
func (c *cardSampler) fix(a, frames scheduler.Array, n int) error {
	if n == 0 || c.arrays[a] == nil {
		return nil
	}
	return c.Move(c.arrays[a], c.arrays[frames], backend.Box{Extents: [4]int{1, 1, 1, n}})
}

func (c *cardSampler) move(out, in backend.Buffer, boxes []backend.Box) (err error) {
	for i := 0; err == nil && i < len(boxes); i++ {
		err = c.Move(out, in, boxes[i])
	}
	return err
}

// Add implements [scheduler.Card].
func (c *cardSampler) Add(sums ...scheduler.Sum) error {
	for _, sum := range sums {
		out, err := c.array(sum.To, c.length())
		terms := make([]backend.Term, len(sum.Terms))
		for i := 0; err == nil && i < len(terms); i++ {
			terms[i].Weight = sum.Terms[i].Weight
			terms[i].Values, err = c.array(sum.Terms[i].Array, c.length())
		}
		if err == nil {
			err = c.Sum(out, c.length(), sum.Factor, terms...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Write implements [scheduler.Card].
func (c *cardSampler) Write(to scheduler.Array, values []float32) error {
	if len(values) == 0 {
		return nil
	}
	b, err := c.array(to, len(values))
	if err != nil {
		return err
	}
	return b.Write(tensor.Bytes(values))
}

// Read implements [scheduler.Card].
func (c *cardSampler) Read(values []float32, from scheduler.Array) error {
	b, err := c.array(from, len(values))
	if err != nil {
		return err
	}
	return c.read(values, b)
}

func (c *cardSampler) read(values []float32, b backend.Buffer) error {
	if err := b.Read(tensor.Bytes(values)); err != nil {
		return err
	}
	return c.ports.Check()
}

func (c *cardSampler) close() (err error) {
	for _, b := range c.arrays {
		if b != nil {
			err = errors.Join(err, b.Close())
		}
	}
	return err
}
