//go:build cuda

package cuda

import (
	"slices"

	"cosmos/internal/ml/graph"
)

// identity is the activation that does nothing, as kernels.cu numbers it.
const identity = graph.GELUTanh + 1

// fusedNorms finds the RMS norms whose only reader is RoPE, as in attention, or an activation, as
// in the VAE. One kernel then does both, which halves their traffic.
func fusedNorms(g *graph.Graph) map[*graph.Value]bool {
	uses := g.Uses()
	// The norm moves to its reader's place, by which an input may have been overwritten.
	updated := func(v *graph.Value) bool {
		return slices.ContainsFunc(g.Updates, func(u graph.Update) bool { return u.Input == v.Storage() })
	}
	fused := map[*graph.Value]bool{}
	for _, node := range g.Nodes {
		switch node.Op.(type) {
		case graph.RoPE, graph.Activation:
			x := node.Args[0]
			_, isNorm := x.Op.(graph.RMSNorm)
			fused[x] = isNorm && uses[x] == 1 && !slices.ContainsFunc(x.Args, updated)
		}
	}
	return fused
}

func (c *compiler) activate(out, x *graph.Value, f graph.Activation) {
	if c.fused[x] {
		c.rmsNorm(out, x, f)
		return
	}
	c.overElements("map", out.Shape.Len(), out.Shape.Len(), out, x, int(f))
}

// layerNormModulate computes the node out from x or, given a gate, from sum = x + gate·y.
func (c *compiler) layerNormModulate(out, x, gate, y, sum *graph.Value) {
	dim, shift, scale := out.Shape.Last(), out.Args[1], out.Args[2]
	c.overRows("layer_norm_modulate", rowsOf(out), dim, out, x, gate, y, sum, shift, scale, out.Shape[1], dim, out.Op.(graph.LayerNormModulate).Eps)
}

// rmsNorm computes f of the node norm.
func (c *compiler) rmsNorm(out, norm *graph.Value, f graph.Activation) {
	dim := out.Shape.Last()
	c.overRows("rms_norm", rowsOf(out), dim, out, norm.Args[0], norm.Args[1], dim, norm.Op.(graph.RMSNorm).Eps, int(f))
}

func (c *compiler) rope(out, x, cos, sin *graph.Value) {
	var gain *graph.Value
	var eps float32
	if c.fused[x] {
		x, gain, eps = x.Args[0], x.Args[1], x.Op.(graph.RMSNorm).Eps
	}
	half := out.Shape.Last() / 2
	c.overRows("rope", rowsOf(out), half, out, x, cos, sin, out.Shape[1], half, gain, eps)
}

// addBias works in place. The libraries' own epilogues want a bias in the result's format, not float32.
func (c *compiler) addBias(x, bias *graph.Value) {
	if dim := x.Shape.Last(); bias != nil {
		c.overElements("add", x.Shape.Len(), dim, x, x, bias, dim)
	}
}
