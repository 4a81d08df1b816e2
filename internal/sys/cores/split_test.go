package cores_test

import (
	"slices"
	"testing"

	"cosmos/internal/sys/cores"
)

func TestSplitCoversEachIndexOnce(t *testing.T) {
	for _, n := range []int{0, 1, 100, 1001} {
		for _, values := range []int{0, 1, 5000, 1 << 20} {
			visits := make([]int, n)
			cores.Split(n, values, func(from, to int) {
				for i := from; i < to; i++ {
					visits[i]++
				}
			})
			if slices.ContainsFunc(visits, func(count int) bool { return count != 1 }) {
				t.Errorf("%d indices of %d values were visited %v times", n, values, visits)
			}
		}
	}
}
