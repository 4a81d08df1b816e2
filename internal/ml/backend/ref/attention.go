package ref

import (
	"math"
	"slices"

	"cosmos/internal/ml/graph"
)

// A bias is added to a score. Minus infinity hides the key.
type bias func(head, query, key int) float64

func only(sees func(query, key int) bool) bias {
	return func(_, query, key int) float64 {
		if sees(query, key) {
			return 0
		}
		return math.Inf(-1)
	}
}

func biasOf(mask graph.Mask, q, k, last array) bias {
	switch mask {
	case graph.Causal:
		prefix := k.shape[0] - q.shape[0]
		return only(func(query, key int) bool { return key <= prefix+query })
	case graph.Padded:
		return only(func(_, key int) bool { return key < int(last.at(0)) })
	default:
		return func(head, query, key int) float64 { return last.at(head, query, key) }
	}
}

func neighbors(op graph.NeighborhoodAttention) bias {
	rows, columns := op.Rows.Length, op.Columns.Length
	return only(func(query, key int) bool {
		return inWindow(op.Rows, query/columns%rows, key/columns%rows) && inWindow(op.Columns, query%columns, key%columns)
	})
}

func inWindow(w graph.Window, query, key int) bool {
	class, last := query%w.Dilation, (w.Length-1-query%w.Dilation)/w.Dilation
	query /= w.Dilation
	middle := min(query-query%w.Stride+w.Stride/2, last)
	first := max(min(middle-w.Size/2, last+1-w.Size), 0)
	return key%w.Dilation == class && first <= key/w.Dilation && key/w.Dilation < first+w.Size
}

func attention(scale float32, q, k, v array, bias bias) element {
	weights, sums := make([]float64, k.shape[0]), make([]float64, q.shape[2])
	total, known := 0.0, [2]int{-1} // the query and the head that sums is for
	return func(i []int) float64 {
		query, head, channel := i[0], i[1], i[2]
		if known != [2]int{query, head} {
			known, total = [2]int{query, head}, 0
			group := head / (q.shape[1] / k.shape[1])
			for key := range weights {
				weights[key] = float64(scale)*dot(q.row(i), k.row([]int{key, group})) + bias(head, query, key)
			}
			top := slices.Max(weights)
			clear(sums)
			for key, score := range weights {
				weight := math.Exp(score - top)
				total += weight
				for c, value := range v.row([]int{key, group}) {
					sums[c] += weight * float64(value)
				}
			}
		}
		return sums[channel] / total
	}
}
