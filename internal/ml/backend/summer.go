package backend

import "context"

// A Summer does a sampler's arithmetic on a card's buffers of float32, between the runs of programs.
type Summer interface {
	// Sum sets n values to float32(factor·(a + b) + c + d + e), for one to five terms. Each operation is rounded to float64.
	// out may be a term.
	Sum(out Buffer, n int, factor float64, terms ...Term) error
	// Move copies a box.
	Move(out, in Buffer, box Box) error
}

// A Term is a weighted buffer.
type Term struct {
	Weight float64
	Values Buffer
}

// A Box is some values that have a place in each of two buffers.
type Box struct {
	Extents  [4]int
	To, From Place
}

// A Place has the first value of a box, and a stride for each axis but the last.
type Place struct {
	Offset  int
	Strides [3]int
}

// A Sampling device may have a [Summer].
type Sampling interface {
	// Summer returns one for samples of n values, or nil.
	Summer(ctx context.Context, n int) (Summer, error)
}

// SummerOf returns a device's, or nil.
func SummerOf(ctx context.Context, d Device, n int) (Summer, error) {
	if s, ok := d.(Sampling); ok {
		return s.Summer(ctx, n)
	}
	return nil, nil
}
