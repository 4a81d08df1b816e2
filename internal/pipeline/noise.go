package pipeline

import (
	"slices"
	"sync"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
	"cosmos/internal/sys/cores"
)

// A noise gives a chunk's random numbers. A sample is latents, and then any actions.
//
// They come from one stream for each chunk, unless the job reseeds as cosmos-framework does: then the latents and
// the actions each start from the seed plus the chunk's index, and later noise is torch's from that plus the step's.
type noise struct {
	fill             scheduler.Noise
	restart          func(offset int, torch bool) scheduler.Noise // nil for one stream
	latents, actions tensor.Shape
	steps            int
	start            []float32 // the first sample, once it is drawn
	drawn            []float32 // the last draw, channels-first
}

func newNoise(s family.Spec, chunk int, latents, actions tensor.Shape) *noise {
	stream := func(seed, stream int, torch bool) scheduler.Noise {
		if torch || s.TorchNoise {
			return scheduler.Torch(uint32(seed), uint32(stream)) // torch too keeps the low 32 bits
		}
		return scheduler.NumPy(uint32(seed), uint32(stream))
	}
	n := &noise{fill: stream(s.Seed, chunk, false), latents: latents, actions: actions}
	if s.Reseed {
		n.restart = func(offset int, torch bool) scheduler.Noise { return stream(s.Seed+chunk+offset, 0, torch) }
	}
	return n
}

// draw returns the next noise for the latents, which the references draw channels-first.
func (n *noise) draw() []float32 {
	if n.drawn == nil {
		n.drawn = make([]float32, n.latents.Len())
	}
	n.fill(n.drawn)
	x, channels, pixels := make([]float32, len(n.drawn)), n.latents[3], n.latents[:3].Len()
	cores.Split(pixels, channels, func(from, to int) {
		for channel := range channels {
			for i, value := range n.drawn[channel*pixels:][from:to] {
				x[(from+i)*channels+channel] = value
			}
		}
	})
	return x
}

// first returns the noise that a sample starts from.
func (n *noise) first() []float32 {
	if n.start == nil {
		n.start = n.sample(0, false)
	}
	return n.start
}

// more fills x with the noise of the next step.
func (n *noise) more(x []float32) {
	copy(x, n.sample(n.steps, true))
	n.steps++
}

func (n *noise) sample(step int, later bool) []float32 {
	reseed := func() {
		if n.restart != nil {
			n.fill = n.restart(step, later)
		}
	}
	reseed()
	latents := n.draw()
	if n.actions.Len() == 0 {
		return latents
	}
	reseed()
	actions := make([]float32, n.actions.Len())
	n.fill(actions)
	return slices.Concat(latents, actions)
}

// A noiseKey is all that a chunk's noise depends on.
type noiseKey struct {
	seed, chunk      int
	torch, reseed    bool
	latents, actions string
}

func (p *Pipeline) noiseKey(s family.Spec, chunk int) noiseKey {
	return noiseKey{s.Seed, chunk, s.TorchNoise, s.Reseed, p.chunk(s).Latents.String(), p.actionShape(s).String()}
}

// noiseFor returns a chunk's noise, whose first sample may have been drawn already.
func (p *Pipeline) noiseFor(s family.Spec, chunk int) *noise {
	ahead := p.noiseAhead[p.noiseKey(s, chunk)]
	p.noiseAhead = nil
	if ahead != nil && !s.SampleContext {
		return ahead()
	}
	return newNoise(s, chunk, p.chunk(s).Latents, p.actionShape(s))
}

// drawAhead draws the first noise of what will follow a chunk, while the device is busy with that chunk: the job's next,
// or else the first of the next job that was prepared. A job that samples its context draws for that first, and is left out.
func (p *Pipeline) drawAhead(s family.Spec, chunk int) {
	if chunk++; chunk == s.Chunks {
		at := slices.IndexFunc(p.prepared, func(other family.Spec) bool { return other.Seed == s.Seed && other.Prompt == s.Prompt })
		if p.prepared = p.prepared[at+1:]; len(p.prepared) == 0 {
			return
		}
		s, chunk = p.prepared[0], 0
	}
	if s.SampleContext {
		return
	}
	n := newNoise(s, chunk, p.chunk(s).Latents, p.actionShape(s))
	draw := sync.OnceValue(func() *noise {
		n.first()
		return n
	})
	go draw()
	p.noiseAhead = map[noiseKey]func() *noise{p.noiseKey(s, chunk): draw}
}
