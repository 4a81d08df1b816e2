package checkpoint

import (
	"fmt"
	"regexp"
	"strings"

	"cosmos/internal/ml/tensor"
)

// Predict2, Predict2.5 and Anima have one transformer, and so share its names.
var (
	// DiTMark is the transformer's [Format.Mark].
	DiTMark = regexp.MustCompile(`^(.*\.)?(transformer_)?blocks\.\d+\.(adaln_modulation_\w+\.|norm[123]\.linear_)[12]\.weight$`)
	// TransformerPrefix matches what trainers put before a transformer's layer in a LoRA.
	TransformerPrefix = LoRAPrefix("")
)

// The transformer's layers, from NVIDIA's names to diffusers'.
// Reference: MiniTrainDIT in cosmos-predict2 and CosmosTransformer3DModel in diffusers.
var (
	outerLayers = spellings(map[string]string{
		"x_embedder.proj.1":              "patch_embed.proj",
		"t_embedder.1.linear_1":          "time_embed.t_embedder.linear_1",
		"t_embedder.1.linear_2":          "time_embed.t_embedder.linear_2",
		"t_embedding_norm":               "time_embed.norm",
		"final_layer.adaln_modulation.1": "norm_out.linear_1",
		"final_layer.adaln_modulation.2": "norm_out.linear_2",
		"final_layer.linear":             "proj_out",
		"crossattn_proj.0":               "crossattn_proj.0",
	})
	blockLayers = spellings(map[string]string{
		"adaln_modulation_self_attn.1":  "norm1.linear_1",
		"adaln_modulation_self_attn.2":  "norm1.linear_2",
		"self_attn.q_proj":              "attn1.to_q",
		"self_attn.k_proj":              "attn1.to_k",
		"self_attn.v_proj":              "attn1.to_v",
		"self_attn.q_norm":              "attn1.norm_q",
		"self_attn.k_norm":              "attn1.norm_k",
		"self_attn.output_proj":         "attn1.to_out.0",
		"adaln_modulation_cross_attn.1": "norm2.linear_1",
		"adaln_modulation_cross_attn.2": "norm2.linear_2",
		"cross_attn.q_proj":             "attn2.to_q",
		"cross_attn.k_proj":             "attn2.to_k",
		"cross_attn.v_proj":             "attn2.to_v",
		"cross_attn.q_norm":             "attn2.norm_q",
		"cross_attn.k_norm":             "attn2.norm_k",
		"cross_attn.output_proj":        "attn2.to_out.0",
		"adaln_modulation_mlp.1":        "norm3.linear_1",
		"adaln_modulation_mlp.2":        "norm3.linear_2",
		"mlp.layer1":                    "ff.net.0.proj",
		"mlp.layer2":                    "ff.net.2",
	})
	flatBlock = regexp.MustCompile(`^(?:transformer_)?blocks_(\d+)_(.+)$`)
)

func spellings(native map[string]string) map[string]string {
	all := map[string]string{}
	for theirs, ours := range native {
		all[flat(theirs)], all[flat(ours)] = ours, ours
	}
	return all
}

// DiTLayer returns diffusers' name for a layer in any spelling, or "".
func DiTLayer(layer string) string {
	if m := flatBlock.FindStringSubmatch(flat(layer)); m != nil && blockLayers[m[2]] != "" {
		return "transformer_blocks." + m[1] + "." + blockLayers[m[2]]
	}
	return outerLayers[flat(layer)]
}

// NewDiTNamer is the transformer's [Format.Namer].
func NewDiTNamer([]string) Namer {
	return func(name string) string {
		if name == "crossattn_proj.0.bias" { // the only bias
			return name
		}
		layer, isWeight := strings.CutSuffix(name, ".weight")
		layer = DiTLayer(layer)
		if layer == "" || !isWeight {
			return ""
		}
		return layer + ".weight"
	}
}

// A DiTSize is what differs among the released transformers.
type DiTSize struct {
	Channels, Heads, HeadDim, Layers int
	RoPEScale                        [3]float64
}

func (s DiTSize) config() Config {
	return Config{
		"_class_name": "CosmosTransformer3DModel",
		"in_channels": s.Channels, "out_channels": 16,
		"num_attention_heads": s.Heads, "attention_head_dim": s.HeadDim, "num_layers": s.Layers,
		"mlp_ratio": 4, "text_embed_dim": 1024, "adaln_lora_dim": 256,
		"max_size": []int{128, 240, 240}, "patch_size": []int{1, 2, 2}, "rope_scale": s.RoPEScale,
		"concat_padding_mask": true, "extra_pos_embed_type": nil,
	}
}

// Release returns the published transformer of this size.
func (s DiTSize) Release(name, repo string) Release {
	width, last := s.Heads*s.HeadDim, fmt.Sprintf("transformer_blocks.%d.", s.Layers-1)
	return Release{name, repo, map[string]tensor.Shape{
		"patch_embed.proj.weight":                                        {width, (s.Channels + 1) * 2 * 2}, // with the padding mask
		last + "attn1.norm_q.weight":                                     {s.HeadDim},
		last + "attn2.to_k.weight":                                       {width, 1024},
		fmt.Sprintf("transformer_blocks.%d.attn2.to_k.weight", s.Layers): nil,
	}, s.config()}
}

// InferDiT reads all of a config from the shapes but the scale of RoPE, which shows in none.
func InferDiT(s *Shapes, ropeScale [3]float64) Config {
	const block, patch = "transformer_blocks.0.", 2 * 2
	width, headDim := s.Extent("patch_embed.proj.weight", 0), s.Extent(block+"attn1.norm_q.weight", 0)
	channels := s.Extent("patch_embed.proj.weight", 1)/patch - 1 // less the padding mask
	config := DiTSize{Channels: channels, Heads: width / headDim, HeadDim: headDim, Layers: s.Layers("transformer_blocks"), RoPEScale: ropeScale}.config()
	config["out_channels"] = s.Extent("proj_out.weight", 0) / patch
	config["mlp_ratio"] = float64(s.Extent(block+"ff.net.0.proj.weight", 0)) / float64(width)
	config["text_embed_dim"] = s.Extent(block+"attn2.to_k.weight", 1)
	config["adaln_lora_dim"] = s.Extent(block+"norm1.linear_1.weight", 0)
	return config
}
