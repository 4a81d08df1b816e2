package scheduler

import (
	"math"

	"cosmos/internal/sys/cores"
)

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
	var spare []float32 // the second of a pair, after an odd number of values
	return func(x []float32) {
		taken := copy(x, spare)
		x, spare = x[taken:], spare[taken:]
		points := make([][2]float64, min((len(x)+1)/2, pointsAtOnce))
		for len(x) > 0 {
			// The points must be drawn in order, but their logarithms need not be taken so.
			points = points[:min(len(points), (len(x)+1)/2)]
			for i := 0; i < len(points); {
				points[i] = [2]float64{uniform(), uniform()}
				if r := squaredRadius(points[i]); r < 1 && r > 0 {
					i++
				}
			}
			whole := min(len(points), len(x)/2)
			cores.Split(whole, 2*costOfALogarithm, func(from, to int) {
				for i := from; i < to; i++ {
					x[2*i], x[2*i+1] = polar(points[i])
				}
			})
			if x = x[2*whole:]; whole < len(points) {
				first, second := polar(points[whole])
				x[0], x, spare = first, nil, []float32{second}
			}
		}
	}
}

const (
	pointsAtOnce     = 1 << 17
	costOfALogarithm = 8 // in values of a simple loop
)

// squaredRadius has conversions that forbid a fused multiply-add.
func squaredRadius(p [2]float64) float64 { return float64(p[0]*p[0]) + float64(p[1]*p[1]) }

// polar returns the two normal values that a point in the unit disc gives.
func polar(p [2]float64) (first, second float32) {
	r := squaredRadius(p)
	f := math.Sqrt(-2 * math.Log(r) / r)
	return float32(f * p[1]), float32(f * p[0])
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
		cores.Split(len(x)/group, group*costOfALogarithm, func(from, to int) {
			for i := from; i < to; i++ {
				transform(x[i*group:])
			}
		})
		if len(x)%group != 0 {
			tail := x[len(x)-group:]
			uniform(tail)
			transform(tail)
		}
	}
}
