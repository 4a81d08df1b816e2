package optest

import (
	"context"
	"errors"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// ErrFull is a Card's error for want of memory.
var ErrFull = errors.New("the card is full")

// A Card is ref behaving as a GPU does: it has fixed shapes, and so many bytes, of which it keeps account.
type Card struct {
	ref.Device
	Capacity, Used, Peak int64
	Loads                int
}

// FixedShapes implements [backend.Device].
func (*Card) FixedShapes() bool { return true }

// Available implements [backend.Card].
func (c *Card) Available() (int64, error) { return c.Capacity - c.Used, nil }

// Alloc implements [backend.Device].
func (c *Card) Alloc(bytes int64) (backend.Buffer, error) {
	return c.charge(bytes, func() (backend.Buffer, error) { return c.Device.Alloc(bytes) })
}

func (c *Card) charge(bytes int64, take func() (backend.Buffer, error)) (backend.Buffer, error) {
	if c.Used+bytes > c.Capacity {
		return nil, ErrFull
	}
	b, err := take()
	c.Used += bytes
	c.Peak = max(c.Peak, c.Used)
	return charged{b, c, bytes}, err
}

// Load implements [backend.Device].
func (c *Card) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	c.Loads++
	copies, bytes := make([]tensor.Tensor, len(weights)), int64(0)
	for i, t := range weights {
		if !t.DType.Quantized() {
			t = t.To(as)
		}
		t.Data, t.Scales = slices.Clone(t.Data), slices.Clone(t.Scales)
		copies[i], bytes = t, bytes+int64(len(t.Data)+4*len(t.Scales))
	}
	return c.charge(bytes, func() (backend.Buffer, error) { return c.Device.Load(as, copies...) })
}

// Compile implements [backend.Device].
func (c *Card) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	program, err := c.Device.Compile(ctx, g)
	return unwrapping{program}, err
}

type charged struct {
	backend.Buffer
	card  *Card
	bytes int64
}

func (b charged) Close() error {
	b.card.Used -= b.bytes
	return b.Buffer.Close()
}

// unwrapping gives ref its own buffers.
type unwrapping struct{ backend.Program }

func (p unwrapping) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	bare := func(buffers []backend.Buffer) (list []backend.Buffer) {
		for _, b := range buffers {
			if whole, ok := b.(charged); ok { // and not a view, which is ref's own
				b = whole.Buffer
			}
			list = append(list, b)
		}
		return list
	}
	return p.Program.Run(ctx, bare(in), bare(out), scratch)
}
