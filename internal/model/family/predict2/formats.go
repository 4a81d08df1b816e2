package predict2

import (
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
)

// Transformer is the transformer of Cosmos-Predict2.
var Transformer = &checkpoint.Format{
	Kind: checkpoint.Transformer, Folder: "transformer",
	Name: "a Cosmos-Predict2 transformer", Family: "Cosmos-Predict2", Model: "2b",
	Wanted: "a Cosmos-Predict2 Text2Image or Video2World checkpoint",
	Mark:   checkpoint.DiTMark, Namer: checkpoint.NewDiTNamer,
	// Reference: configs/base/config_text2image.py and config_video2world.py in cosmos-predict2.
	Releases: []checkpoint.Release{
		predict2Release("0.6B Text2Image", checkpoint.DiTSize{Channels: 16, Heads: 20, HeadDim: 64, Layers: 20, RoPEScale: [3]float64{1, 4, 4}}),
		predict2Release("2B Text2Image", checkpoint.DiTSize{Channels: 16, Heads: 16, HeadDim: 128, Layers: 28, RoPEScale: [3]float64{1, 4, 4}}),
		predict2Release("14B Text2Image", checkpoint.DiTSize{Channels: 16, Heads: 40, HeadDim: 128, Layers: 36, RoPEScale: [3]float64{1, 4, 4}}),
		predict2Release("2B Video2World", checkpoint.DiTSize{Channels: 17, Heads: 16, HeadDim: 128, Layers: 28, RoPEScale: [3]float64{1, 3, 3}}),
		predict2Release("14B Video2World", checkpoint.DiTSize{Channels: 17, Heads: 40, HeadDim: 128, Layers: 36, RoPEScale: [3]float64{20.0 / 24, 2, 2}}),
	},
	LoRA: checkpoint.LoRANames{Prefix: checkpoint.TransformerPrefix, Layer: checkpoint.DiTLayer},
}

func predict2Release(name string, size checkpoint.DiTSize) checkpoint.Release {
	return size.Release(name, "nvidia/Cosmos-Predict2-"+strings.ReplaceAll(name, " ", "-"))
}

// T5 is the original T5's encoder.
var T5 = &checkpoint.Format{
	Kind: checkpoint.TextEncoder, Folder: "text_encoder",
	Name: "a T5 text encoder, as in Cosmos-Predict2", Family: "Cosmos-Predict2", Model: "2b",
	Wanted: "the original T5-11B (google-t5/t5-11b, or ComfyUI's oldt5_xxl)",
	Mark:   regexp.MustCompile(`^(.*\.)?encoder\.block\.\d+\.layer\.0\.SelfAttention\.[qkvo]\.weight$`),
	Skip:   regexp.MustCompile(`^(decoder\.(block|final_layer_norm|embed_tokens)|lm_head)\.`),
	Namer:  newT5Namer,
	Releases: []checkpoint.Release{{
		Name: "T5-11B",
		Shapes: map[string]tensor.Shape{
			"shared.weight": {32128, 1024},
			"encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight": {32, 128},
			"encoder.block.23.layer.0.SelfAttention.q.weight":                      {16384, 1024},
			"encoder.block.23.layer.1.DenseReluDense.wi.weight":                    {65536, 1024},
			"encoder.block.24.layer.1.DenseReluDense.wi.weight":                    nil,
		},
		Config: checkpoint.Config{
			"model_type": "t5", "vocab_size": 32128, "d_model": 1024, "d_ff": 65536, "d_kv": 128, "num_heads": 128, "num_layers": 24,
			"feed_forward_proj": "relu", "dense_act_fn": "relu", "is_gated_act": false,
			"relative_attention_num_buckets": 32, "relative_attention_max_distance": 128, "layer_norm_epsilon": 1e-6,
		},
	}},
	LoRA: checkpoint.LoRANames{Prefix: checkpoint.TextEncoderPrefix, Sign: regexp.MustCompile(`encoder_block_\d+_layer_`)},
}

// t5Embeddings are tied, and a file may keep any one of them.
var t5Embeddings = []string{"shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}

func newT5Namer(names []string) checkpoint.Namer {
	kept := slices.IndexFunc(t5Embeddings, func(name string) bool { return slices.Contains(names, name) })
	return func(name string) string {
		switch {
		case kept >= 0 && name == t5Embeddings[kept]:
			return t5Embeddings[0]
		case slices.Contains(t5Embeddings, name):
			return checkpoint.Duplicate
		case strings.HasPrefix(name, "encoder."):
			return name
		}
		return ""
	}
}
