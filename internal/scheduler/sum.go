package scheduler

import (
	"slices"

	"cosmos/internal/sys/cores"
)

// An Array names one of those that a step works with. All have the sample's length.
type Array int

// The arrays. The first four are a [State]'s. Only a [Card] has the last three.
const (
	X Array = iota
	Previous
	Earlier
	Corrected
	Estimate // x0
	Eps      // the step's noise
	Input    // the network's
	Cond     // its output for the prompt
	Uncond   // and for the negative prompt

	Arrays // how many there are
)

// A Term is a weighted array.
type Term struct {
	Weight float64
	Array  Array
}

// A Sum sets an array, which may be one of its terms. It adds up to five in order, in float64, and then rounds.
type Sum struct {
	To     Array
	Terms  []Term
	Factor float64 // of the first two terms together
}

// sum leaves out the terms of weight zero, whose arrays may be missing.
func sum(to Array, terms ...Term) Sum {
	return Sum{To: to, Terms: slices.DeleteFunc(terms, func(t Term) bool { return t.Weight == 0 }), Factor: 1}
}

func (s *State) array(a Array) *[]float32 {
	return [...]*[]float32{&s.X, &s.Previous, &s.Earlier, &s.Corrected, &s.estimate, &s.eps}[a]
}

// add does some sums on the host, in pieces that stay in the cache from one to the next.
func (s *State) add(sums []Sum) {
	for _, sum := range sums {
		*s.array(sum.To) = resized(*s.array(sum.To), len(s.X))
	}
	cores.Split(len(s.X), 4, func(from, to int) {
		for _, sum := range sums {
			s.addPart(sum, from, to)
		}
	})
}

// addPart has its loops written out, since a card may be waiting.
func (s *State) addPart(sum Sum, from, to int) {
	x, f := (*s.array(sum.To))[from:to], sum.Factor
	term := func(i int) (float64, []float32) {
		if i >= len(sum.Terms) {
			return 0, x
		}
		return sum.Terms[i].Weight, (*s.array(sum.Terms[i].Array))[from:to]
	}
	wa, a := term(0)
	wb, b := term(1)
	wc, c := term(2)
	wd, d := term(3)
	we, e := term(4)
	a, b, c, d, e = a[:len(x)], b[:len(x)], c[:len(x)], d[:len(x)], e[:len(x)]
	if len(sum.Terms) <= 3 {
		for j := range x {
			x[j] = float32(f*(wa*float64(a[j])+wb*float64(b[j])) + wc*float64(c[j]))
		}
		return
	}
	for j := range x {
		x[j] = float32(f*(wa*float64(a[j])+wb*float64(b[j])) + wc*float64(c[j]) + wd*float64(d[j]) + we*float64(e[j]))
	}
}

func eulerStep(x, x0 []float32, ratio float32) {
	cores.Split(len(x), 1, func(from, to int) {
		x := x[from:to]
		for j, clean := range x0[from:to] {
			x[j] = clean + ratio*(x[j]-clean)
		}
	})
}
