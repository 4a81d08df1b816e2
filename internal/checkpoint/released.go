package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/tensor"
	"cosmos/internal/weights"
)

// A release is a published size of a network. Single files carry no configuration,
// and some of it, such as the scale of RoPE, shows in no tensor.
type release struct {
	name   string
	shapes map[string]tensor.Shape // enough to tell it by; nil for a tensor that it lacks
	config string                  // as diffusers' config.json
}

// Reference: configs/base/config_text2image.py and config_video2world.py in cosmos-predict2.
var releases = map[Kind][]release{
	Transformer: {
		transformerRelease("0.6B Text2Image", 16, 20, 64, 20, "1.0, 4.0, 4.0"),
		transformerRelease("2B Text2Image", 16, 16, 128, 28, "1.0, 4.0, 4.0"),
		transformerRelease("14B Text2Image", 16, 40, 128, 36, "1.0, 4.0, 4.0"),
		transformerRelease("2B Video2World", 17, 16, 128, 28, "1.0, 3.0, 3.0"),
		transformerRelease("14B Video2World", 17, 40, 128, 36, "0.8333333333333334, 2.0, 2.0"),
	},
	TextEncoder: {t5Release},
	VAE:         {wanRelease},
}

func transformerRelease(name string, channels, heads, headDim, layers int, ropeScale string) release {
	width := heads * headDim
	last := fmt.Sprintf("transformer_blocks.%d.", layers-1)
	return release{name, map[string]tensor.Shape{
		"patch_embed.proj.weight":                                      {width, (channels + 1) * 2 * 2}, // with the padding mask
		last + "attn1.norm_q.weight":                                   {headDim},
		last + "attn2.to_k.weight":                                     {width, 1024},
		fmt.Sprintf("transformer_blocks.%d.attn2.to_k.weight", layers): nil,
	}, fmt.Sprintf(`{
  "_class_name": "CosmosTransformer3DModel",
  "in_channels": %d,
  "out_channels": 16,
  "num_attention_heads": %d,
  "attention_head_dim": %d,
  "num_layers": %d,
  "mlp_ratio": 4.0,
  "text_embed_dim": 1024,
  "adaln_lora_dim": 256,
  "max_size": [128, 240, 240],
  "patch_size": [1, 2, 2],
  "rope_scale": [%s],
  "concat_padding_mask": true,
  "extra_pos_embed_type": null
}`, channels, heads, headDim, layers, ropeScale)}
}

var t5Release = release{"T5-11B", map[string]tensor.Shape{
	"shared.weight": {32128, 1024},
	"encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight": {32, 128},
	"encoder.block.23.layer.0.SelfAttention.q.weight":                      {16384, 1024},
	"encoder.block.23.layer.1.DenseReluDense.wi.weight":                    {65536, 1024},
	"encoder.block.24.layer.1.DenseReluDense.wi.weight":                    nil,
}, `{
  "architectures": ["T5EncoderModel"],
  "model_type": "t5",
  "vocab_size": 32128,
  "d_model": 1024,
  "d_ff": 65536,
  "d_kv": 128,
  "num_heads": 128,
  "num_layers": 24,
  "feed_forward_proj": "relu",
  "dense_act_fn": "relu",
  "is_gated_act": false,
  "relative_attention_num_buckets": 32,
  "relative_attention_max_distance": 128,
  "layer_norm_epsilon": 1e-06,
  "pad_token_id": 0,
  "eos_token_id": 1
}`}

var wanRelease = release{"Wan 2.1", map[string]tensor.Shape{
	"encoder.conv_in.weight":                            {96, 3, 3, 3, 3},
	"decoder.conv_in.weight":                            {384, 16, 3, 3, 3},
	"decoder.up_blocks.1.upsamplers.0.time_conv.weight": {768, 384, 3, 1, 1},
	"decoder.up_blocks.3.resnets.2.conv2.weight":        {96, 96, 3, 3, 3},
	"decoder.up_blocks.3.resnets.3.conv2.weight":        nil,
}, `{
  "_class_name": "AutoencoderKLWan",
  "base_dim": 96,
  "z_dim": 16,
  "dim_mult": [1, 2, 4, 4],
  "num_res_blocks": 2,
  "attn_scales": [],
  "temperal_downsample": [false, true, true],
  "dropout": 0.0,
  "latents_mean": [-0.7571, -0.7089, -0.9113, 0.1075, -0.1745, 0.9653, -0.1517, 1.5508,
    0.4134, -0.0715, 0.5517, -0.3632, -0.1922, -0.9497, 0.2503, -0.2921],
  "latents_std": [2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743,
    3.2687, 2.1526, 2.8652, 1.5579, 1.6382, 1.1253, 2.8251, 1.916]
}`}

// ReleasedConfig returns the config of the network that goes by a kind in one of NVIDIA's repositories, or nil.
func ReleasedConfig(kind Kind, repo string) []byte {
	for _, r := range releases[kind] {
		if kind != Transformer || repo == "nvidia/Cosmos-Predict2-"+strings.ReplaceAll(r.name, " ", "-") {
			return []byte(r.config)
		}
	}
	return nil
}

func (r release) matches(src weights.Source) bool {
	for name, shape := range r.shapes {
		info, err := src.Info(name)
		if errors.Is(err, weights.ErrMissing) != (shape == nil) || !slices.Equal(info.Shape, shape) {
			return false
		}
	}
	return true
}
