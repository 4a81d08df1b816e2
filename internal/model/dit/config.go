package dit

import (
	"encoding/json"
	"errors"
	"fmt"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// Patch is the side of the square of latent pixels that makes one token.
const Patch = 2

// Config is a CosmosTransformer3DModel's config.json.
type Config struct {
	InChannels  int        `json:"in_channels"`
	OutChannels int        `json:"out_channels"`
	Heads       int        `json:"num_attention_heads"`
	HeadDim     int        `json:"attention_head_dim"`
	Layers      int        `json:"num_layers"`
	MLPRatio    float64    `json:"mlp_ratio"`
	TextDim     int        `json:"text_embed_dim"`
	AdaLNRank   int        `json:"adaln_lora_dim"`
	MaxSize     [3]int     `json:"max_size"`
	RoPEScale   [3]float64 `json:"rope_scale"`
	PaddingMask bool       `json:"concat_padding_mask"`
	// ProjectedDim is the width of the states that Predict2.5 projects to TextDim, or 0. Its text encoder does that, once a prompt.
	ProjectedDim int `json:"crossattn_proj_in_channels"`

	sparse bool // see [Config.Sparse]
}

// ParseConfig reads a config.json. Absent keys take diffusers' defaults.
func ParseConfig(data []byte) (Config, error) {
	learnable := "learnable"
	file := struct {
		Config
		PatchSize      [3]int  `json:"patch_size"`
		ExtraPositions *string `json:"extra_pos_embed_type"`
		TextProjection bool    `json:"use_crossattn_projection"`
		ImageContext   int     `json:"img_context_dim_in"`
	}{
		Config: Config{
			InChannels: 16, OutChannels: 16, Heads: 32, HeadDim: 128, Layers: 28, MLPRatio: 4, TextDim: 1024,
			AdaLNRank: 256, MaxSize: [3]int{128, 240, 240}, RoPEScale: [3]float64{2, 1, 1}, PaddingMask: true,
			ProjectedDim: 1024,
		},
		PatchSize:      [3]int{1, Patch, Patch},
		ExtraPositions: &learnable,
	}
	err := json.Unmarshal(data, &file)
	if !file.TextProjection {
		file.ProjectedDim = 0
	}
	switch c := file.Config; {
	case err != nil:
		return c, err
	case file.ImageContext != 0:
		return c, errors.New("img_context_dim_in is set, as in Cosmos-Transfer2.5, which cosmos does not run")
	case file.ExtraPositions != nil:
		return c, fmt.Errorf("extra_pos_embed_type is %q, as in Cosmos 1; cosmos runs Predict2, where it is null", *file.ExtraPositions)
	case file.PatchSize != [3]int{1, Patch, Patch}:
		return c, fmt.Errorf("patch_size is %v, but Cosmos-Predict2 has [1 2 2]", file.PatchSize)
	default:
		return c, c.check()
	}
}

func (c Config) check() error {
	switch {
	case c.InChannels != c.OutChannels && !c.Conditioned():
		return fmt.Errorf("in_channels is %d, but must be %d for images or %d for video", c.InChannels, c.OutChannels, c.OutChannels+1)
	case c.HeadDim%2 != 0 || c.HeadDim < 12:
		return fmt.Errorf("attention_head_dim is %d, but RoPE needs an even number from 12 up", c.HeadDim)
	case min(c.RoPEScale[0], c.RoPEScale[1], c.RoPEScale[2]) <= 0:
		return fmt.Errorf("rope_scale is %v, but must be three positive numbers", c.RoPEScale)
	}
	return nn.CheckBounds(
		nn.Count("out_channels", c.OutChannels), nn.Count("num_attention_heads", c.Heads),
		nn.Count("attention_head_dim", c.HeadDim), nn.Count("num_layers", c.Layers),
		nn.Width("mlp_ratio times the width", c.hiddenDim()), nn.Width("text_embed_dim", c.TextDim),
		nn.Width("adaln_lora_dim", c.AdaLNRank), nn.Width("max_size", c.Positions()),
	)
}

// Conditioned reports whether the model takes context frames: whether it is a video model.
func (c Config) Conditioned() bool { return c.InChannels == c.OutChannels+1 }

// Positions is the most tokens along any axis. diffusers shares one table among the three.
func (c Config) Positions() int { return max(c.MaxSize[0], c.MaxSize[1]/Patch, c.MaxSize[2]/Patch) }

func (c Config) dim() int { return c.Heads * c.HeadDim }

func (c Config) hiddenDim() int { return int(float64(c.dim()) * c.MLPRatio) }

// patchDim is the width of a patch of the input, masks included.
func (c Config) patchDim() int {
	if c.PaddingMask {
		return (c.InChannels + 1) * Patch * Patch
	}
	return c.InChannels * Patch * Patch
}

func blockPrefix(i int) string { return fmt.Sprintf("transformer_blocks.%d.", i) }

// The tensors of the text's projection.
const (
	ProjectionWeight = "crossattn_proj.0.weight"
	ProjectionBias   = "crossattn_proj.0.bias"
)

// Layout lists the transformer's tensors.
func (c Config) Layout() nn.Layout {
	layout, b := nn.Layout{}, builder{Config: c, precision: tensor.F32, frames: 1, patches: 1}
	layout.Add("", b.embed())
	layout.Add("", b.head())
	text, block := b.text(1), b.block(dense, 1, false)
	for i := range c.Layers {
		layout.Add(blockPrefix(i), text)
		layout.Add(blockPrefix(i), block)
	}
	if c.ProjectedDim != 0 {
		layout[ProjectionWeight], layout[ProjectionBias] = tensor.Shape{c.TextDim, c.ProjectedDim}, tensor.Shape{c.TextDim}
	}
	return layout
}
