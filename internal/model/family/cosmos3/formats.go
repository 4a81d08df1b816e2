package cosmos3

import (
	"maps"
	"regexp"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
)

// Transformer is the transformer of Cosmos 3 under diffusers' names, with both its towers
// but without the layers for sound and for writing text.
var Transformer = &checkpoint.Format{
	Kind: checkpoint.Transformer, Folder: "transformer",
	Name: "a Cosmos 3 transformer", Family: "Cosmos 3", Model: "cosmos3-nano",
	Wanted: "the transformer folder of a Cosmos 3 model in the diffusers layout",
	Mark:   regexp.MustCompile(`^(.*\.)?layers\.\d+\.self_attn\.add_q_proj\.weight$`),
	Skip:   regexp.MustCompile(`^(lm_head\.|audio_|norm\.weight$)`),
	// Reference: inference/configs/model in cosmos-framework.
	Releases: []checkpoint.Release{
		cosmos3Release("Edge", cosmos3Edge), cosmos3Release("Nano", nil), cosmos3Release("Super", cosmos3Super),
		cosmos3Release("Super-Text2Image", cosmos3Super), cosmos3Release("Super-Text2Image-4Step", cosmos3Super),
		cosmos3Release("Super-Image2Video", cosmos3Super), cosmos3Release("Super-Image2Video-4Step", cosmos3Super),
	},
	LoRA: checkpoint.LoRANames{
		Prefix: checkpoint.LoRAPrefix(`(language_model_)?(model_)?`), Layer: cosmos3Layers.Replace,
		Sign: regexp.MustCompile(`_moe_gen|layers_\d+_self_attn_(add_|to_)`),
	},
}

// The sizes, where they differ from diffusers' defaults, which are Nano's.
var (
	cosmos3Edge = checkpoint.Config{
		"hidden_size": 2048, "intermediate_size": 9216, "num_hidden_layers": 28, "num_attention_heads": 16, "vocab_size": 131072,
		"hidden_act": "relu2", "qk_norm_for_text": false, "use_und_k_norm_for_gen": true, "rms_norm_eps": 1e-5, "rope_theta": 1e8,
	}
	cosmos3Super = checkpoint.Config{"hidden_size": 5120, "intermediate_size": 25600, "num_hidden_layers": 64, "num_attention_heads": 64}
)

// cosmos3Release has no shapes, since variants of one shape differ in their configs. A single file takes --model's.
func cosmos3Release(name string, size checkpoint.Config) checkpoint.Release {
	config := checkpoint.Config{"_class_name": "Cosmos3OmniTransformer", "action_gen": true, "action_dim": 64}
	maps.Copy(config, size)
	return checkpoint.Release{Name: "Cosmos3-" + name, Repo: "nvidia/Cosmos3-" + name, Config: config}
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

// Wan22 is the VAE of Wan 2.2 TI2V.
var Wan22 = &checkpoint.Format{
	Kind: checkpoint.VAE, Folder: "vae",
	Name: "the Wan 2.2 VAE, as in Cosmos 3", Family: "Cosmos 3", Model: "cosmos3-nano",
	Wanted: "the Wan 2.2 VAE (Wan2.2_VAE.pth, or ComfyUI's wan2.2_vae)",
	Mark:   checkpoint.WanMark, Tell: checkpoint.ByTensor(`\bdecoder\.(upsamples\.0\.upsamples|up_blocks\.0\.upsampler)\.`), Namer: newWan22Namer,
	Releases: []checkpoint.Release{{
		Name:   "Wan 2.2",
		Shapes: map[string]tensor.Shape{"encoder.conv_in.weight": {160, 12, 3, 3, 3}, "decoder.conv_in.weight": {1024, 48, 3, 3, 3}},
		Config: checkpoint.Config{
			"_class_name": "AutoencoderKLWan", "base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "is_residual": true, "patch_size": 2,
			"latents_mean": []float64{
				-0.2289, -0.0052, -0.1323, -0.2339, -0.2799, 0.0174, 0.1838, 0.1557, -0.1382, 0.0542, 0.2813, 0.0891,
				0.1570, -0.0098, 0.0375, -0.1825, -0.2246, -0.1207, -0.0698, 0.5109, 0.2665, -0.2108, -0.2158, 0.2502,
				-0.2055, -0.0322, 0.1109, 0.1567, -0.0729, 0.0899, -0.2799, -0.1230, -0.0313, -0.1649, 0.0117, 0.0723,
				-0.2839, -0.2083, -0.0520, 0.3748, 0.0152, 0.1957, 0.1433, -0.2944, 0.3573, -0.0548, -0.1681, -0.0667,
			},
			"latents_std": []float64{
				0.4765, 1.0364, 0.4514, 1.1677, 0.5313, 0.4990, 0.4818, 0.5013, 0.8158, 1.0344, 0.5894, 1.0901,
				0.6885, 0.6165, 0.8454, 0.4978, 0.5759, 0.3523, 0.7135, 0.6804, 0.5833, 1.4146, 0.8986, 0.5659,
				0.7069, 0.5338, 0.4889, 0.4917, 0.4069, 0.4999, 0.6866, 0.4093, 0.5709, 0.6065, 0.6415, 0.4944,
				0.5726, 1.2042, 0.5458, 1.6887, 0.3971, 1.0600, 0.3943, 0.5537, 0.5444, 0.4089, 0.7468, 0.7744,
			},
		},
	}},
}

var (
	wan22Resampler = regexp.MustCompile(`(up|down)samples\.(\d+)\.\w+samples\.\d+\.(resample|time_conv)`)
	wan22Residual  = regexp.MustCompile(`(up|down)samples\.(\d+)\.\w+samples\.`)
)

// newWan22Namer needs no other names, since Wan 2.2 nests its layers as diffusers does.
func newWan22Namer([]string) checkpoint.Namer {
	return func(name string) string {
		name = wan22Resampler.ReplaceAllString(name, "${1}_blocks.${2}.${1}sampler.${3}")
		return checkpoint.WanName(wan22Residual.ReplaceAllString(name, "${1}_blocks.${2}.resnets."))
	}
}
