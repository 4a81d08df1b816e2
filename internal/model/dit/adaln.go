package dit

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
)

// A block has three adaLNs, each with a shift, a scale and a gate. The head's has no gate.
const blockNorms, blockParts, headParts = 3, 3, 2

// A timeEmbedding has one row a frame, where the reference repeats that row for every token.
type timeEmbedding struct {
	activated *graph.Value // [1, frames, dim], the input of every adaLN
	shared    *graph.Value // [1, frames, 3·dim], added to every adaLN's output
}

// embedTime is CosmosEmbedding in diffusers, from the sinusoids [frames, dim] on.
func embedTime(p graph.Scope, c Config, sinusoids *graph.Value) timeEmbedding {
	first := nn.NewLinear(p.Sub("t_embedder.linear_1"), c.dim(), c.dim())
	second := nn.NewLinear(p.Sub("t_embedder.linear_2"), c.dim(), 3*c.dim())
	norm := nn.NewRMSNorm(p.Sub("norm"), c.dim(), normEps)
	sinusoids = sinusoids.Reshape(1, -1, c.dim())
	return timeEmbedding{
		activated: norm.Forward(sinusoids).Activate(graph.SiLU),
		shared:    second.ForwardF32(first.ForwardF32(sinusoids).Activate(graph.SiLU)),
	}
}

// modulate returns [norms, frames, parts, dim]: what the named adaLNs make of the timestep. They read nothing else,
// so those of all the blocks take two products. Reference: CosmosAdaLayerNormZero and CosmosAdaLayerNorm in diffusers.
func modulate(p graph.Scope, c Config, t timeEmbedding, stack string, norms []string, parts int) *graph.Value {
	stacked := func(layer string, in, out int) nn.Linear {
		layers := make([]string, len(norms))
		for i, norm := range norms {
			layers[i] = norm + "." + layer
		}
		return nn.NewStackedLinear(p, stack+"."+layer, layers, in, out)
	}
	down, up := stacked("linear_1", c.dim(), c.AdaLNRank), stacked("linear_2", c.AdaLNRank, parts*c.dim())
	own := up.ForwardF32(down.Forward(t.activated))
	return own.Add(t.shared.Slice(2, 0, parts*c.dim())).Reshape(len(norms), -1, parts, c.dim())
}

// A modulation is one adaLN's values, each [frames, dim].
type modulation struct{ shift, scale, gate *graph.Value }

// modulations takes apart a value [norms, parts, frames, dim].
func modulations(all *graph.Value) (list []modulation) {
	for _, norm := range all.Unstack() {
		parts := append(norm.Unstack(), nil)
		list = append(list, modulation{shift: parts[0], scale: parts[1], gate: parts[2]})
	}
	return list
}

func (m modulation) normalize(x *graph.Value) *graph.Value {
	return x.LayerNormModulate(m.shift, m.scale, normEps)
}

// add returns x with a branch's result y [tokens, dim] added through the gate.
func (m modulation) add(x, y *graph.Value) *graph.Value {
	return x.AddGated(m.gate, y.Reshape(x.Shape...))
}
