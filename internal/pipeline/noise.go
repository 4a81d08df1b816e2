package pipeline

import (
	"slices"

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
func (n *noise) first() []float32 { return n.sample(0, false) }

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
