package resume

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
)

// This file reads saved state of format 1. Its key hashed the text of Go structs, and its body is a gob of
// others, so both are copied here as they were. The copies never change.

// Format1 is part of the key of such a state.
const Format1 = "cosmos sampler state 1"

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

// Format1Stamp returns the text that stood for a model.
func Format1Stamp(m *model.Model, s settings.Settings) string {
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
func decodeFormat1(data []byte) Progress {
	var old struct{ Picture, Clip format1Progress }
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&old) != nil {
		return Progress{}
	}
	return Progress{Picture: old.Picture.migrate(), Clip: old.Clip.migrate()}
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

// stampWeights returns a text that changes whenever a checkpoint's files are written, and does not read them.
// Saved state of format 1 depends on this exact text.
func stampWeights(path string, src weights.Source) string {
	if _, err := os.Stat(path); err == nil || src == nil {
		return stampFiles(path)
	}
	h := sha256.New() // weights that are in no file are small
	for _, name := range src.Names() {
		t, _ := src.Tensor(name)
		h.Write(t.Data)
	}
	return fmt.Sprintf("%x\n", h.Sum(nil))
}

// stampFiles covers a file, all in a folder, or all beside an index of shards.
func stampFiles(path string) string {
	if strings.HasSuffix(path, ".json") {
		path = filepath.Dir(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return stampFile(path)
	}
	var stamp strings.Builder
	for _, entry := range entries {
		if !entry.IsDir() {
			fmt.Fprintf(&stamp, "%q %s", entry.Name(), stampFile(filepath.Join(path, entry.Name())))
		}
	}
	return stamp.String()
}

// hubBlob matches a file in the hub's cache, which is named after its content and so is the same on every machine.
var hubBlob = regexp.MustCompile(`/blobs/([0-9a-f]{40}|[0-9a-f]{64})$`)

func stampFile(path string) string {
	var info unix.Stat_t
	target, err := filepath.EvalSymlinks(path)
	if err != nil || unix.Stat(target, &info) != nil {
		return path + "\n"
	}
	if blob := hubBlob.FindString(target); blob != "" {
		return blob + "\n"
	}
	return fmt.Sprintln(filepath.Base(target), info.Size, info.Mtim, info.Ctim) // cp -p and rsync set Mtim, but nothing sets Ctim
}
