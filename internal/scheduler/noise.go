package scheduler

import "math"

// A Noise fills x with the next standard normal values of its stream.
type Noise func(x []float32)

// NumPy is numpy.random.RandomState(seed).standard_normal, which uses Marsaglia's polar method.
//
// Here and in [Torch], stream 0 is the library's own for that seed. Any other starts from
// the key (seed, stream), and so repeats the stream of no seed.
func NumPy(seed, stream uint32) Noise {
	mt := newTwister(seed, stream)
	uniform := func() float64 { // 53 bits in [-1, 1)
		high, low := mt.next()>>5, mt.next()>>6
		return 2*(float64(high)*0x1p26+float64(low))/0x1p53 - 1
	}
	var spare float64
	var held bool
	return func(x []float32) {
		for i := range x {
			held = !held
			if !held {
				x[i] = float32(spare)
				continue
			}
			var u, v, r float64
			for r >= 1 || r == 0 {
				u, v = uniform(), uniform()
				r = float64(u*u) + float64(v*v) // the conversions forbid a fused multiply-add
			}
			f := math.Sqrt(-2 * math.Log(r) / r)
			x[i], spare = float32(f*v), f*u
		}
	}
}

// Torch is torch.randn of float32 on a CPU generator, for 16 values or more: Box and Muller's
// transform on groups of 16, with a last, overlapping group if any are left over.
func Torch(seed, stream uint32) Noise {
	const group = 16
	mt := newTwister(seed, stream)
	uniform := func(x []float32) {
		for i := range x {
			x[i] = float32(mt.next()&(1<<24-1)) / (1 << 24)
		}
	}
	transform := func(x []float32) {
		for i := range group / 2 {
			radius := math.Sqrt(-2 * math.Log(float64(1-x[i])))
			sin, cos := math.Sincos(float64(2 * math.Pi * x[i+group/2]))
			x[i], x[i+group/2] = float32(radius*cos), float32(radius*sin)
		}
	}
	return func(x []float32) {
		uniform(x)
		for i := 0; i+group <= len(x); i += group {
			transform(x[i:])
		}
		if len(x)%group != 0 {
			tail := x[len(x)-group:]
			uniform(tail)
			transform(tail)
		}
	}
}
