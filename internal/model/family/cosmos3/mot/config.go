package mot

import (
	"encoding/json"
	"fmt"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// Patch is the side of the square of latent pixels that makes one token.
const Patch = 2

// The activations of the MLP.
const (
	swiGLU      = "silu"
	reluSquared = "relu2"
)

// Config is a Cosmos3OmniTransformer's config.json.
type Config struct {
	Dim           int     `json:"hidden_size"`
	HiddenDim     int     `json:"intermediate_size"`
	Layers        int     `json:"num_hidden_layers"`
	Heads         int     `json:"num_attention_heads"`
	KVHeads       int     `json:"num_key_value_heads"`
	HeadDim       int     `json:"head_dim"`
	Activation    string  `json:"hidden_act"`
	AttentionBias bool    `json:"attention_bias"`
	Eps           float32 `json:"rms_norm_eps"`
	Vocabulary    int     `json:"vocab_size"`
	Channels      int     `json:"latent_channel"`
	TimestepScale float64 `json:"timestep_scale"`

	// TextQKNorm normalises the text tower's queries and keys. Without it,
	// PrefixKeyNorm normalises those keys for the generation tower alone.
	TextQKNorm    bool `json:"qk_norm_for_text"`
	PrefixKeyNorm bool `json:"use_und_k_norm_for_gen"`

	Theta      float64 `json:"rope_theta"`
	Sections   []int   `json:"rope_axes_dim"` // how many of a head's pairs turn with time, height and width
	Margin     int     `json:"unified_3d_mrope_temporal_modality_margin"`
	ResetSpace bool    `json:"unified_3d_mrope_reset_spatial_ids"`
	FollowFPS  bool    `json:"enable_fps_modulation"`
	BaseFPS    float64 `json:"base_fps"`

	HasActions bool `json:"action_gen"`
	ActionDim  int  `json:"action_dim"`
	Domains    int  `json:"num_embodiment_domains"`
}

// ParseConfig reads a config.json. Absent keys take diffusers' defaults, which are Cosmos3-Nano's.
func ParseConfig(data []byte) (Config, error) {
	file := struct {
		Config
		PatchSize int `json:"latent_patch_size"`
		Scaling   struct {
			Sections []int `json:"mrope_section"`
		} `json:"rope_scaling"`
	}{
		Config: Config{
			Dim: 4096, HiddenDim: 12288, Layers: 36, Heads: 32, KVHeads: 8, HeadDim: 128, Activation: swiGLU,
			Eps: 1e-6, Vocabulary: 151936, Channels: 48, TimestepScale: 0.001, TextQKNorm: true,
			Theta: 5e6, Margin: 15000, ResetSpace: true, FollowFPS: true, BaseFPS: 24, Domains: 32,
		},
		PatchSize: Patch,
	}
	file.Scaling.Sections = []int{24, 20, 20}
	if err := json.Unmarshal(data, &file); err != nil {
		return Config{}, err
	}
	if file.PatchSize != Patch {
		return Config{}, fmt.Errorf("latent_patch_size is %d, but Cosmos 3 has %d", file.PatchSize, Patch)
	}
	c := file.Config
	if c.Sections == nil {
		c.Sections = file.Scaling.Sections
	}
	c.PrefixKeyNorm = c.PrefixKeyNorm && !c.TextQKNorm
	return c, c.check()
}

func (c Config) check() error {
	bounds := []nn.Bound{
		nn.Width("hidden_size", c.Dim), nn.Width("intermediate_size", c.HiddenDim), nn.Width("vocab_size", c.Vocabulary),
		nn.Count("num_hidden_layers", c.Layers), nn.Count("num_attention_heads", c.Heads),
		nn.Count("num_key_value_heads", c.KVHeads), nn.Count("head_dim", c.HeadDim), nn.Count("latent_channel", c.Channels),
	}
	if c.HasActions {
		bounds = append(bounds, nn.Count("action_dim", c.ActionDim), nn.Count("num_embodiment_domains", c.Domains))
	}
	switch err := nn.CheckBounds(bounds...); {
	case err != nil:
		return err
	case c.Activation != swiGLU && c.Activation != reluSquared:
		return fmt.Errorf("hidden_act is %q, but Cosmos 3 has %s or %s", c.Activation, swiGLU, reluSquared)
	case c.Heads%c.KVHeads != 0:
		return fmt.Errorf("num_key_value_heads is %d, but must divide the %d attention heads", c.KVHeads, c.Heads)
	case c.HeadDim%2 != 0:
		return fmt.Errorf("head_dim is %d, but RoPE needs an even number", c.HeadDim)
	case len(c.Sections) != 3:
		return fmt.Errorf("rope_axes_dim is %v, but must be three numbers", c.Sections)
	case c.Theta <= 0 || c.BaseFPS <= 0:
		return fmt.Errorf("rope_theta is %g and base_fps is %g, but both must be positive", c.Theta, c.BaseFPS)
	}
	return nil
}

// IsEdge reports whether the towers are Nemotron's, as Edge's are, and not Qwen's.
func (c Config) IsEdge() bool { return c.Activation == reluSquared }

// patchDim is the width of a patch of latents.
func (c Config) patchDim() int { return Patch * Patch * c.Channels }

func layerPrefix(i int) string { return fmt.Sprintf("layers.%d.", i) }

// Layout lists the tensors of both towers. The text tower's last norm and lm_head make text, and are not among them.
func (c Config) Layout() nn.Layout {
	layout, b := nn.Layout{embeddingName: {c.Vocabulary, c.Dim}}, builder{Config: c, precision: tensor.F32}
	one := Sequence{Frames: 1, Height: 1, Width: 1}
	layout.Add("", b.time())
	layout.Add("", b.embed(one))
	layout.Add("", b.head(one))
	text, generation := b.text(1), b.generation(one, 1)
	for i := range c.Layers {
		layout.Add(layerPrefix(i), text)
		layout.Add(layerPrefix(i), generation)
	}
	if c.HasActions {
		layout[modalityName] = tensor.Shape{c.Dim}
		c.actionIn().addTo(layout, c.Domains)
		c.actionOut().addTo(layout, c.Domains)
	}
	return layout
}
