package nn

import (
	"math"
	"slices"

	"cosmos/internal/backend"
	"cosmos/internal/tensor"
)

// A Room is a card that several networks share. Their weights stay on it from job to job while there
// is space. When there is not, those that no session is using make way, the longest unused first.
type Room struct {
	backend.Card
	// Capacity is what was available at the start: the most that one network can have.
	Capacity int64
	// Single makes a network's weights leave as soon as its session ends.
	Single bool

	*tenants
}

// tenants are shared by the rooms of one card.
type tenants struct{ idle []*Weights }

// NewRoom returns the device to give to the networks.
func NewRoom(card backend.Card) (*Room, error) {
	capacity, err := card.Available()
	return &Room{Card: card, Capacity: capacity, tenants: new(tenants)}, err
}

// Through returns the same room, for networks that use its memory through another device.
func (r Room) Through(card backend.Card) *Room {
	r.Card = card
	return &r
}

// Vacate releases all the weights that no session is using.
func (r *Room) Vacate() error { return r.makeWay(math.MaxInt64) }

// Alloc implements [backend.Device].
func (r *Room) Alloc(bytes int64) (backend.Buffer, error) {
	if err := r.makeWay(bytes); err != nil {
		return nil, err
	}
	return r.Card.Alloc(bytes)
}

// Load implements [backend.Device].
func (r *Room) Load(t tensor.Tensor, as tensor.DType) (backend.Buffer, error) {
	if err := r.makeWay(int64(t.Shape.Len() * as.Size())); err != nil {
		return nil, err
	}
	return r.Card.Load(t, as)
}

func (r *Room) makeWay(bytes int64) error {
	for len(r.idle) > 0 {
		if available, err := r.Available(); err != nil || available >= bytes {
			return err
		}
		if err := r.idle[0].Release(); err != nil {
			return err
		}
	}
	return nil
}

// use tells w's room, if it is in one, not to release w.
func (w *Weights) use() {
	if r, ok := w.Device.(*Room); ok {
		r.idle = slices.DeleteFunc(r.idle, func(other *Weights) bool { return other == w })
	}
}

// rest tells w's room that w may be released.
func (w *Weights) rest() error {
	r, ok := w.Device.(*Room)
	switch {
	case !ok:
	case r.Single:
		return w.Release()
	case !slices.Contains(r.idle, w):
		r.idle = append(r.idle, w)
	}
	return nil
}
