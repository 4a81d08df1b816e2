package checkpoint

import (
	"regexp"
	"strings"
)

// Cosmos3 is the transformer of Cosmos 3 under diffusers' names, with both its towers
// but without the layers for sound and for writing text.
var Cosmos3 = &Format{
	Kind: Transformer, Folder: "transformer",
	Name: "a Cosmos 3 transformer", Family: "Cosmos 3", Model: "cosmos3-nano",
	Wanted: "the transformer folder of a Cosmos 3 model in the diffusers layout",
	Mark:   regexp.MustCompile(`^(.*\.)?layers\.\d+\.self_attn\.add_q_proj\.weight$`),
	Skip:   regexp.MustCompile(`^(lm_head\.|audio_)`),
	LoRA: LoRANames{
		Prefix: loraPrefix(`(language_model_)?(model_)?`), Layer: cosmos3Layers.Replace,
		Sign: regexp.MustCompile(`_moe_gen|layers_\d+_self_attn_(add_|to_)`),
	},
}

// cosmos3Layers goes from NVIDIA's names to diffusers'. The first that matches counts.
// Reference: scripts/_convert_model_to_diffusers.py in cosmos-framework.
var cosmos3Layers = strings.NewReplacer(
	"attn_q_proj_moe_gen", "attn_add_q_proj", "attn_k_proj_moe_gen", "attn_add_k_proj",
	"attn_v_proj_moe_gen", "attn_add_v_proj", "attn_o_proj_moe_gen", "attn_to_add_out",
	"attn_q_norm_moe_gen", "attn_norm_added_q", "attn_k_norm_moe_gen", "attn_norm_added_k",
	"attn_k_norm_und_for_gen", "attn_k_norm_und_for_gen",
	"attn_q_proj", "attn_to_q", "attn_k_proj", "attn_to_k", "attn_v_proj", "attn_to_v", "attn_o_proj", "attn_to_out",
	"attn_q_norm", "attn_norm_q", "attn_k_norm", "attn_norm_k",
	"vae2llm", "proj_in", "llm2vae", "proj_out",
	"time_embedder_mlp_0", "time_embedder_linear_1", "time_embedder_mlp_2", "time_embedder_linear_2",
)
