package t5

import (
	"encoding/json"
	"fmt"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// Config is the part of a T5 config.json that shapes the encoder.
type Config struct {
	Vocabulary  int     `json:"vocab_size"`
	Dim         int     `json:"d_model"`
	HiddenDim   int     `json:"d_ff"`
	HeadDim     int     `json:"d_kv"`
	Heads       int     `json:"num_heads"`
	Layers      int     `json:"num_layers"`
	Buckets     int     `json:"relative_attention_num_buckets"`
	MaxDistance int     `json:"relative_attention_max_distance"`
	Eps         float32 `json:"layer_norm_epsilon"`
	FeedForward string  `json:"feed_forward_proj"`
}

// ParseConfig reads a config.json. Absent keys take the defaults of transformers' T5Config.
func ParseConfig(data []byte) (Config, error) {
	c := Config{
		Vocabulary: 32128, Dim: 512, HiddenDim: 2048, HeadDim: 64, Heads: 8, Layers: 6,
		Buckets: 32, MaxDistance: 128, Eps: 1e-6, FeedForward: "relu",
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, err
	}
	if c.FeedForward != "relu" {
		return c, fmt.Errorf("feed_forward_proj is %q, as in T5 v1.1; Cosmos-Predict2 needs the original T5 (t5-11b), which has relu", c.FeedForward)
	}
	if c.Buckets < 4 || c.MaxDistance <= c.Buckets/4 {
		return c, fmt.Errorf("%d relative attention buckets cannot cover a distance of %d", c.Buckets, c.MaxDistance)
	}
	return c, nn.CheckBounds(
		nn.Width("vocab_size", c.Vocabulary), nn.Width("d_model", c.Dim), nn.Width("d_ff", c.HiddenDim),
		nn.Count("d_kv", c.HeadDim), nn.Count("num_heads", c.Heads), nn.Count("num_layers", c.Layers),
	)
}

// The two tables are read on the host.
const (
	embeddingName = "shared.weight"
	positionsName = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
)

func blockPrefix(i int) string { return fmt.Sprintf("encoder.block.%d.", i) }

// Layout lists the encoder's tensors.
func (c Config) Layout() nn.Layout {
	layout := nn.Layout{embeddingName: {c.Vocabulary, c.Dim}, positionsName: {c.Buckets, c.Heads}}
	block := c.blockGraph(tensor.F32, []int{1})
	for i := range c.Layers {
		layout.Add(blockPrefix(i), block)
	}
	layout.Add("", c.finalGraph(tensor.F32, 1))
	return layout
}
