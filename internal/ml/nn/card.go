package nn

import (
	"math"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
)

// A SharedCard is a card that several networks share. Their weights stay on it from job to job while there
// is space. When there is not, those that no session is using are evicted, the longest unused first.
type SharedCard struct {
	backend.Card
	// Capacity is what was available at the start: the most that one network can have.
	Capacity int64
	// OneAtATime makes a network's weights leave as soon as its session ends.
	OneAtATime bool

	*evictable
}

// evictable lists the weights that no session is using. The devices of one card share it.
type evictable struct{ idle []*Weights }

// NewSharedCard returns the device to give to the networks.
func NewSharedCard(card backend.Card) (*SharedCard, error) {
	capacity, err := card.Available()
	return &SharedCard{Card: card, Capacity: capacity, evictable: new(evictable)}, err
}

// Through returns the same card, for networks that use its memory through another device.
func (c SharedCard) Through(card backend.Card) *SharedCard {
	c.Card = card
	return &c
}

// FLOPS implements [backend.Rated], if the card does.
func (c *SharedCard) FLOPS(precision tensor.DType) float64 { return backend.FLOPS(c.Card, precision) }

// HasInt8 implements [backend.Quantizer], if the card does.
func (c *SharedCard) HasInt8() bool { return backend.HasInt8(c.Card) }

// Keeps implements [backend.Dequantizer], if the card does.
func (c *SharedCard) Keeps(dtype tensor.DType) bool { return backend.Keeps(c.Card, dtype) }

// EvictAll releases all the weights that no session is using.
func (c *SharedCard) EvictAll() error { return c.evict(math.MaxInt64) }

// Alloc implements [backend.Device].
func (c *SharedCard) Alloc(bytes int64) (backend.Buffer, error) {
	if err := c.evict(bytes); err != nil {
		return nil, err
	}
	return c.Card.Alloc(bytes)
}

// Load implements [backend.Device].
func (c *SharedCard) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	var bytes int64
	for _, t := range weights {
		bytes += storedBytes(c, t.DType, t.Shape, as)
	}
	if err := c.evict(bytes); err != nil {
		return nil, err
	}
	return c.Card.Load(as, weights...)
}

func (c *SharedCard) evict(bytes int64) error {
	for len(c.idle) > 0 {
		if available, err := c.Available(); err != nil || available >= bytes {
			return err
		}
		if err := c.idle[0].Release(); err != nil {
			return err
		}
	}
	return nil
}

// pin tells w's shared card, if it is on one, not to release w.
func (w *Weights) pin() {
	if c, ok := w.Device.(*SharedCard); ok {
		c.idle = slices.DeleteFunc(c.idle, func(other *Weights) bool { return other == w })
	}
}

// unpin tells w's shared card that w may be released.
func (w *Weights) unpin() error {
	c, ok := w.Device.(*SharedCard)
	switch {
	case !ok:
	case c.OneAtATime:
		return w.Release()
	case !slices.Contains(c.idle, w):
		c.idle = append(c.idle, w)
	}
	return nil
}
