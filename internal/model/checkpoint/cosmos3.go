package checkpoint

import (
	"maps"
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
	Skip:   regexp.MustCompile(`^(lm_head\.|audio_|norm\.weight$)`),
	// Reference: inference/configs/model in cosmos-framework.
	Releases: []Release{
		cosmos3Release("Edge", cosmos3Edge), cosmos3Release("Nano", nil), cosmos3Release("Super", cosmos3Super),
		cosmos3Release("Super-Text2Image", cosmos3Super), cosmos3Release("Super-Text2Image-4Step", cosmos3Super),
		cosmos3Release("Super-Image2Video", cosmos3Super), cosmos3Release("Super-Image2Video-4Step", cosmos3Super),
	},
	LoRA: LoRANames{
		Prefix: loraPrefix(`(language_model_)?(model_)?`), Layer: cosmos3Layers.Replace,
		Sign: regexp.MustCompile(`_moe_gen|layers_\d+_self_attn_(add_|to_)`),
	},
}

// The sizes, where they differ from diffusers' defaults, which are Nano's.
var (
	cosmos3Edge = Config{
		"hidden_size": 2048, "intermediate_size": 9216, "num_hidden_layers": 28, "num_attention_heads": 16, "vocab_size": 131072,
		"hidden_act": "relu2", "qk_norm_for_text": false, "use_und_k_norm_for_gen": true, "rms_norm_eps": 1e-5, "rope_theta": 1e8,
	}
	cosmos3Super = Config{"hidden_size": 5120, "intermediate_size": 25600, "num_hidden_layers": 64, "num_attention_heads": 64}
)

// cosmos3Release has no shapes, since variants of one shape differ in their configs. A single file takes --model's.
func cosmos3Release(name string, size Config) Release {
	config := Config{"_class_name": "Cosmos3OmniTransformer", "action_gen": true, "action_dim": 64}
	maps.Copy(config, size)
	return Release{Name: "Cosmos3-" + name, Repo: "nvidia/Cosmos3-" + name, Config: config}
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
