package nn

import (
	"context"
	"fmt"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
)

// Ports let a sampler that stays on a card reach a network's input and output, which have layouts of their own.
type Ports struct {
	In, Out          backend.Buffer
	ToInput, FromOut []backend.Box // between those and a sample
	// Check fails if the checkpoint has been overwritten. No result may be used before it has passed.
	Check func() error
}

// Ports returns those of two arrays, or nil after an error.
func (s *Session) Ports(in, out Array, toInput, fromOut []backend.Box) *Ports {
	if s.err != nil {
		return nil
	}
	return &Ports{In: in.buffer, Out: out.buffer, ToInput: toInput, FromOut: fromOut, Check: s.weights.check}
}

// WriteStart is Write for a tensor that may be shorter than the array, whose rest stays as it is.
func (s *Session) WriteStart(a Array, t tensor.Tensor) {
	if s.err == nil && t.Shape.Len() > a.Shape.Len() {
		s.err = fmt.Errorf("nn: writing a tensor %v to an array %v", t.Shape, a.Shape)
	}
	if s.err == nil {
		s.err = a.buffer.Write(t.To(a.DType).Data)
	}
}

// Summer implements [backend.Sampling], if the card does.
func (c *SharedCard) Summer(ctx context.Context, n int) (backend.Summer, error) {
	return backend.SummerOf(ctx, c.Card, n)
}
