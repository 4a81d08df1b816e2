package checkpoint

import (
	"regexp"

	"cosmos/internal/ml/tensor"
)

// Predict25 is the transformer of Cosmos-Predict2.5: Predict2's, and a projection of the text.
var Predict25 = &Format{
	Kind: Transformer, Folder: "transformer",
	Name: "a Cosmos-Predict2.5 transformer", Family: "Cosmos-Predict2.5", Model: "2.5-2b",
	Wanted: "a Cosmos-Predict2.5 base checkpoint",
	Mark:   ditMark, Tell: ByTensor(`\bcrossattn_proj\.`), Namer: newDiTNamer,
	// Reference: scripts/convert_cosmos_to_diffusers.py in diffusers.
	Releases: []Release{predict25Release("2B", 16, 28), predict25Release("14B", 40, 36)},
	Infer: func(s *Shapes) Config {
		return withProjection(inferDiT(s, predict25RoPE), s.Extent(projection, 1), s.Extent(projection, 0))
	},
	LoRA: LoRANames{Prefix: transformerPrefix, Layer: ditLayer, Sign: regexp.MustCompile(`crossattn_proj_`)},
}

const projection = "crossattn_proj.0.weight"

var predict25RoPE = [3]float64{1, 3, 3}

func predict25Release(name string, heads, layers int) Release {
	const in, out = 28 * 3584, 1024 // all of the text encoder's layers, side by side
	r := ditSize{17, heads, 128, layers, predict25RoPE}.release(name, "nvidia/Cosmos-Predict2.5-"+name)
	r.Shapes[projection], r.Config = tensor.Shape{out, in}, withProjection(r.Config, in, out)
	return r
}

func withProjection(c Config, in, out int) Config {
	c["use_crossattn_projection"], c["crossattn_proj_in_channels"], c["encoder_hidden_states_channels"] = true, in, out
	return c
}
