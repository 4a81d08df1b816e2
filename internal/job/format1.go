package job

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/pipeline"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
)

// This file reads saved state of format 1. Its key hashed the text of Go structs, and its body is a gob of
// others, so both are copied here as they were. The copies never change.

type (
	format1T5 struct {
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
	format1Transformer struct {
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
	}
	format1VAE struct {
		BaseDim        int       `json:"base_dim"`
		DecoderBaseDim int       `json:"decoder_base_dim"`
		Channels       int       `json:"z_dim"`
		DimMult        []int     `json:"dim_mult"`
		Blocks         int       `json:"num_res_blocks"`
		HalvesTime     []bool    `json:"temperal_downsample"` //nolint:misspell // the checkpoint's spelling
		Mean           []float32 `json:"latents_mean"`
		Deviation      []float32 `json:"latents_std"`
	}
)

// format1Stamp returns the text that stood for a model.
func format1Stamp(m *model.Model, s settings.Settings) string {
	text, transformer := m.Checkpoint(checkpoint.TextEncoder), m.Checkpoint(checkpoint.Transformer)
	stamps := []string{
		format1Config[format1T5](text.Parsed), stampWeights(text.Path, text.Weights),
		format1Config[format1Transformer](transformer.Parsed), stampWeights(transformer.Path, transformer.Weights),
		format1Config[format1VAE](m.VAE.Config), stampWeights(m.VAE.Path, m.VAE.Weights),
	}
	for _, path := range append([]string{s.Tokenizer}, s.LoRAs...) {
		if path != "" {
			stamps = append(stamps, stampFiles(path))
		}
	}
	return strings.Join(stamps, "")
}

// format1Config passes a config through JSON, whose names are the checkpoint's and so do not change.
func format1Config[Old any](config any) string {
	var old Old
	text, _ := json.Marshal(config)
	_ = json.Unmarshal(text, &old) // a config that does not fit has no state in this format
	return fmt.Sprintf("%+v\n", old)
}

func (e Environment) format1Key(s settings.Settings, stamp, inputDigest string) cache.Key {
	record, _ := s.Format1Record(inputDigest) // without one, nothing was saved
	return e.key("", "cosmos sampler state 1", stamp, string(record))
}

type format1Progress struct {
	Chunks []struct {
		Shape []int
		Data  []byte // float32
	}
	Sampler struct {
		Step        int
		X, Previous []float32
		Trend       struct {
			Time          float64
			Output, Slope []float32
		}
	}
}

// decodeFormat1 returns no progress if data is not a saved state.
func decodeFormat1(data []byte) progress {
	var old struct{ Picture, Clip format1Progress }
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&old) != nil {
		return progress{}
	}
	return progress{Picture: old.Picture.migrate(), Clip: old.Clip.migrate()}
}

func (old format1Progress) migrate() (p pipeline.Progress) {
	for _, chunk := range old.Chunks {
		p.Chunks = append(p.Chunks, pipeline.InMemory(tensor.Tensor{DType: tensor.F32, Shape: chunk.Shape, Data: chunk.Data}))
	}
	s := old.Sampler
	p.Sampler = scheduler.State{Step: s.Step, X: s.X, Previous: s.Previous}
	p.Sampler.Trend = scheduler.Trend{Time: s.Trend.Time, Output: s.Trend.Output, Slope: s.Trend.Slope}
	return p
}
