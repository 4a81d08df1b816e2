package backend

import (
	"slices"

	"cosmos/internal/ml/graph"
)

// FusedSteps is [Steps] with two kinds of neighbours joined, so that the second finds the first's result in the cache.
// Such a step's Node is the first, and its Out the second.
//
//   - A product and its activation, if nothing else reads the product. In is the product's operands, and the product takes no memory.
//   - A gated sum and its norm. In is the sum's x, gate and y, the norm's shift and scale, and then the sum, which the step writes too.
func FusedSteps(g *graph.Graph) (fused []Step) {
	steps, uses := Steps(g), g.Uses()
	for i := 0; i < len(steps); i++ {
		s := steps[i]
		if i+1 < len(steps) && joins(g, s.Node, steps[i+1].Node, uses[s.Node]) {
			i++
			s.Out = steps[i].Node
		}
		if _, isNorm := s.Out.Op.(graph.LayerNormModulate); isNorm && s.Out != s.Node {
			s.In = slices.Concat(s.In, s.Out.Args[1:], s.Out.Args[:1])
		}
		fused = append(fused, s)
	}
	return fused
}

func joins(g *graph.Graph, first, second *graph.Value, usesOfFirst int) bool {
	// An update may lie over an input that the first still reads.
	isUpdate := slices.ContainsFunc(g.Updates, func(u graph.Update) bool { return u.Value.Storage() == second })
	if second.Args[0] != first || isUpdate {
		return false
	}
	switch second.Op.(type) {
	case graph.Activation:
		_, isInt8 := first.Op.(graph.LinearInt8)
		return usesOfFirst == 1 && (first.Op == graph.Linear{} || isInt8)
	case graph.LayerNormModulate:
		return first.Op == graph.AddGated{}
	}
	return false
}
