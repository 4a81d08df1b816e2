package llm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// Config is the part of a config.json that shapes the model.
type Config struct {
	Vocabulary int     `json:"vocab_size"`
	Dim        int     `json:"hidden_size"`
	HiddenDim  int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	KVHeads    int     `json:"num_key_value_heads"`
	HeadDim    int     `json:"head_dim"`
	Eps        float32 `json:"rms_norm_eps"`
	Theta      float64 `json:"rope_theta"`
	// Activation is "silu" for SwiGLU, or "relu2" for an MLP with no gate.
	Activation string `json:"hidden_act"`
	// Sections, if set, count the pairs of a head's channels that turn with a token's time, row and column, which take turns.
	Sections [3]int `json:"-"`

	// These follow from the architecture.
	QKVBias bool `json:"-"`
	OutBias bool `json:"-"`
	QKNorm  bool `json:"-"`
}

// defaults has those of transformers' class for each model_type. The sizes have none here.
var defaults = map[string]Config{
	"llama":           {Eps: 1e-6, Theta: 1e4},
	"qwen2":           {Eps: 1e-6, Theta: 1e4, QKVBias: true},
	"qwen2_5_vl":      {Eps: 1e-5, Theta: 1e6, QKVBias: true},
	"qwen2_5_vl_text": {Eps: 1e-5, Theta: 1e6, QKVBias: true},
	"qwen3":           {Eps: 1e-6, Theta: 1e4, HeadDim: 128, QKNorm: true},
}

// A configFile has the keys of transformers 4 and 5.
type configFile struct {
	Config
	Text          json.RawMessage `json:"text_config"`
	AttentionBias bool            `json:"attention_bias"`
	MLPBias       bool            `json:"mlp_bias"`
	Sliding       bool            `json:"use_sliding_window"`
	RoPEScaling   ropeParameters  `json:"rope_scaling"`
	RoPE          ropeParameters  `json:"rope_parameters"`
}

type ropeParameters struct {
	Type     string  `json:"rope_type"`
	OldType  string  `json:"type"`
	Theta    float64 `json:"rope_theta"`
	Sections [3]int  `json:"mrope_section"`
}

// ParseConfig reads the config.json of a Llama, Qwen2, Qwen2.5-VL or Qwen3 model.
func ParseConfig(data []byte) (Config, error) {
	var outer struct {
		Type string `json:"model_type"`
	}
	if err := json.Unmarshal(data, &outer); err != nil {
		return Config{}, err
	}
	base, known := defaults[outer.Type]
	if !known {
		return Config{}, fmt.Errorf("model_type is %q, but must be llama, qwen2, qwen2_5_vl or qwen3", outer.Type)
	}
	base.Activation = "silu"
	return base.With(data)
}

// With returns c, which holds an architecture's defaults, with what a config.json says of the language model.
func (c Config) With(data []byte) (Config, error) {
	f := configFile{Config: c}
	if err := json.Unmarshal(data, &f); err != nil {
		return Config{}, err
	}
	if f.Text != nil {
		if err := json.Unmarshal(slices.Clone(f.Text), &f); err != nil {
			return Config{}, fmt.Errorf("text_config: %w", err)
		}
	}
	if f.Activation != c.Activation {
		return c, fmt.Errorf("hidden_act is %q, but must be %s", f.Activation, c.Activation)
	}
	return f.resolve()
}

func (f configFile) resolve() (Config, error) {
	c, rope := f.Config, cmp.Or(f.RoPEScaling, f.RoPE)
	// mRoPE gives a token of text the same position on every axis, which is plain RoPE.
	switch kind := cmp.Or(rope.Type, rope.OldType); {
	case !slices.Contains([]string{"", "default", "mrope"}, kind):
		return c, fmt.Errorf("rope_type is %q, but must be default or mrope", kind)
	case f.Sliding:
		return c, errors.New("use_sliding_window is true, but must be false")
	case f.MLPBias:
		return c, errors.New("mlp_bias is true, but must be false")
	}
	if f.AttentionBias && !c.QKVBias { // Qwen2 ignores the key
		c.QKVBias, c.OutBias = true, true
	}
	if c.multimodal() {
		c.Sections = cmp.Or(rope.Sections, c.Sections)
	}
	c.Theta = cmp.Or(rope.Theta, c.Theta)
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadDim = cmp.Or(c.HeadDim, c.Dim/max(c.Heads, 1))
	return c, c.Check()
}

func (c Config) multimodal() bool { return c.Sections != [3]int{} }

// Check reports the first value that no model can have.
func (c Config) Check() error {
	err := nn.CheckBounds(
		nn.Width("vocab_size", c.Vocabulary), nn.Width("hidden_size", c.Dim), nn.Width("intermediate_size", c.HiddenDim),
		nn.Count("num_hidden_layers", c.Layers), nn.Count("num_attention_heads", c.Heads),
		nn.Count("num_key_value_heads", c.KVHeads), nn.Count("head_dim", c.HeadDim),
	)
	switch {
	case err != nil:
		return err
	case c.Heads%c.KVHeads != 0:
		return fmt.Errorf("num_key_value_heads is %d, but must divide num_attention_heads, %d", c.KVHeads, c.Heads)
	case c.HeadDim%2 != 0:
		return fmt.Errorf("head_dim is %d, but must be even", c.HeadDim)
	case c.Theta <= 0:
		return fmt.Errorf("rope_theta is %g, but must be positive", c.Theta)
	case c.Activation != "silu" && c.Activation != "relu2":
		return fmt.Errorf("hidden_act is %q, but must be silu or relu2", c.Activation)
	}
	return nil
}

// EmbeddingName is that of the tokens' table, which is read on the host.
const EmbeddingName = "embed_tokens.weight"

func layerPrefix(i int) string { return fmt.Sprintf("layers.%d.", i) }

// Layout lists the model's tensors, under the names that they have in a Qwen3Model: with no "model." before them.
func (c Config) Layout() nn.Layout {
	layout := nn.Layout{EmbeddingName: {c.Vocabulary, c.Dim}}
	layer := c.layerGraph(tensor.F32, 1)
	for i := range c.Layers {
		layout.Add(layerPrefix(i), layer)
	}
	layout.Add("", c.finalGraph(tensor.F32, 1))
	return layout
}
