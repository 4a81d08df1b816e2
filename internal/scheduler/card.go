package scheduler

import (
	"cmp"
	"context"
	"slices"
)

// A Card keeps a sampler's arrays beside the network, so that it need not wait for the host between steps. They begin as zeros.
//
// It gives the host's bits. Where the host works in float32, the card has a [Sum] for each operation:
// a sum or a product of two such values is the same whether it is rounded at once or by way of float64.
type Card interface {
	Write(to Array, values []float32) error
	// Read waits for the queued work.
	Read(values []float32, from Array) error
	Add(...Sum) error
	// Denoise is a [Denoiser] from X to Estimate. [InputSum] and [EstimateSums] are its arithmetic.
	Denoise(ctx context.Context, sigma float64) error
}

// CardIsExact reports whether a [Card] gives this host's bits. It does not where Go fuses a product with a sum, as on arm64.
func CardIsExact() bool {
	x := []float32{0x1p-12}
	eulerStep(x, []float32{-2}, 1+0x1p-12)
	return x[0] == 0x3p-12 // and not 2⁻²⁴ more
}

// SampleOn is Sample on a card. However it ends, it brings the state back. If that fails, the state is the one that it was given.
func (p Plan) SampleOn(ctx context.Context, card Card, s *State, start Start) error {
	noise, running := p.begin(s, start), *s
	kept := []Array{X, Previous, Earlier}[:1+p.memory]
	if slices.ContainsFunc(p.rule(p.Sigmas, 0), func(sum Sum) bool { return sum.To == Corrected }) {
		kept = append(kept, Corrected)
	}
	for _, a := range kept {
		if err := card.Write(a, *s.array(a)); err != nil {
			return err
		}
	}

	torn := false // by a failure within a step's sums
	estimate := func(sigma float64) error { return card.Denoise(ctx, sigma) }
	err := p.steps(&running, p.Sigmas, noise, estimate, func(sums []Sum, ratio float32) error {
		if sums == nil {
			sums = []Sum{difference(X, X, Estimate), product(X, ratio, X), sum(X, Term{1, Estimate}, Term{1, X})}
		}
		remember := []Sum{product(Earlier, 1, Previous), product(Previous, 1, Estimate)}[2-p.memory:]
		err := cmp.Or(card.Write(Eps, running.eps), card.Add(append(sums, remember...)...))
		torn = err != nil
		return err
	})
	if torn {
		return err
	}
	if err == nil {
		kept = kept[:1]
	}
	done := State{Step: running.Step}
	for _, a := range kept {
		*done.array(a) = make([]float32, len(s.X))
		if readErr := card.Read(*done.array(a), a); readErr != nil {
			return cmp.Or(err, readErr)
		}
	}
	*s = done
	return err
}

func product(to Array, factor float32, a Array) Sum {
	return Sum{To: to, Terms: []Term{{float64(factor), a}}, Factor: 1}
}

func difference(to, a, b Array) Sum { return sum(to, Term{1, a}, Term{-1, b}) }

// InputSum sets the network's input, as [Precondition] does.
func InputSum(sigma float64) Sum { return product(Input, float32(1/(sigma+1)), X) }

// EstimateSums are the rest of [Precondition], or of [Guide] at some scale. They overwrite the network's outputs.
func EstimateSums(sigma float64, guided bool, scale float32) []Sum {
	t := float32(Timestep(sigma))
	if !guided {
		return []Sum{product(Cond, t, Cond), difference(Estimate, Input, Cond)}
	}
	return []Sum{
		product(Cond, t, Cond), difference(Cond, Input, Cond),
		product(Uncond, t, Uncond), difference(Uncond, Input, Uncond),
		difference(Uncond, Cond, Uncond), product(Uncond, scale, Uncond), sum(Estimate, Term{1, Cond}, Term{1, Uncond}),
	}
}
