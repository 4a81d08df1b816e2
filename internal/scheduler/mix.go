package scheduler

import (
	"slices"

	"cosmos/internal/sys/cores"
)

// A term is a weighted array. One of weight zero is not read, and may be missing.
type term struct {
	weight float64
	values []float32
}

// mix writes a sum of terms to x, which may be one of them.
func mix(x []float32, terms ...term) { cores.Split(len(x), 1, mixer(x, terms...)) }

// mixer returns the function that does a part of [mix]. It adds up to five terms in order, in float64.
// A card waits while it runs, so its loops are written out.
func mixer(x []float32, terms ...term) func(from, to int) {
	terms = slices.DeleteFunc(terms, func(t term) bool { return t.weight == 0 })
	count := len(terms)
	terms = append(terms, slices.Repeat([]term{{0, x}}, 5-count)...)
	return func(from, to int) {
		x := x[from:to]
		part := func(i int) (float64, []float32) { return terms[i].weight, terms[i].values[from:to][:len(x)] }
		wa, a := part(0)
		wb, b := part(1)
		wc, c := part(2)
		wd, d := part(3)
		we, e := part(4)
		switch count {
		default:
			for j := range x {
				x[j] = float32(wa*float64(a[j]) + wb*float64(b[j]) + wc*float64(c[j]))
			}
		case 4:
			for j := range x {
				x[j] = float32(wa*float64(a[j]) + wb*float64(b[j]) + wc*float64(c[j]) + wd*float64(d[j]))
			}
		case 5:
			for j := range x {
				x[j] = float32(wa*float64(a[j]) + wb*float64(b[j]) + wc*float64(c[j]) + wd*float64(d[j]) + we*float64(e[j]))
			}
		}
	}
}
