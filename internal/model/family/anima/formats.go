package anima

import (
	"os"
	"path/filepath"
	"regexp"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
)

const (
	animaFile     = "an Anima checkpoint, such as anima-base-v1.0.safetensors"
	adapterFolder = "text_conditioner"
)

var (
	animaRoPE      = [3]float64{1, 4, 4}
	llmAdapter     = regexp.MustCompile(`\bllm_adapter\.`)
	diffusersBlock = regexp.MustCompile(`\btransformer_blocks\.`)
)

// Transformer is the transformer of Anima: that of Predict2's image model, at any depth.
var Transformer = &checkpoint.Format{
	Kind: checkpoint.Transformer, Folder: "transformer",
	Name: "an Anima transformer", Family: "Anima", Model: "anima", Wanted: animaFile,
	Mark: checkpoint.DiTMark, Tell: tellAnima, Skip: llmAdapter, Namer: checkpoint.NewDiTNamer,
	Releases: []checkpoint.Release{checkpoint.DiTSize{Channels: 16, Heads: 16, HeadDim: 128, Layers: 28, RoPEScale: animaRoPE}.Release("2B", "")},
	Infer:    func(s *checkpoint.Shapes) checkpoint.Config { return checkpoint.InferDiT(s, animaRoPE) },
	LoRA: checkpoint.LoRANames{
		Prefix: checkpoint.TransformerPrefix, Layer: checkpoint.DiTLayer,
		Sign: regexp.MustCompile(`llm_adapter_|text_conditioner_`), TrainedOn: regexp.MustCompile(`(?i)(^|[^a-z])anima([^a-z]|$)`),
	},
}

// tellAnima looks for the text adapter, which ComfyUI keeps in the transformer's file and diffusers beside its folder.
func tellAnima(h checkpoint.Header) checkpoint.Match {
	beside := func(folder string) bool {
		return filepath.Base(h.Path) == "transformer" && isDir(filepath.Join(h.Path, "..", folder))
	}
	switch {
	case h.Has(llmAdapter), beside(adapterFolder):
		return checkpoint.Surely
	case beside("text_encoder"): // a whole model with no adapter, such as Predict2's, which has the same shapes
		return checkpoint.No
	case h.Has(diffusersBlock):
		return checkpoint.Maybe
	}
	return checkpoint.No
}

// Adapter turns Qwen3's states into the text that Anima's transformer takes.
// Open it from the transformer's file if that has it (see [checkpoint.Format.In]).
var Adapter = &checkpoint.Format{
	Kind: checkpoint.TextAdapter, Folder: adapterFolder,
	Name: "Anima's text adapter", Family: "Anima", Model: "anima", Wanted: animaFile,
	Mark: regexp.MustCompile(`^(.*\.)?blocks\.\d+\.norm_cross_attn\.weight$`),
	Releases: []checkpoint.Release{{
		Name: "Anima's text adapter",
		Shapes: map[string]tensor.Shape{
			"embed.weight":                      {32128, 1024},
			"blocks.5.cross_attn.q_norm.weight": {64},
			"blocks.5.cross_attn.k_proj.weight": {1024, 1024},
			"blocks.5.mlp.0.weight":             {4096, 1024},
			"blocks.6.mlp.0.weight":             nil,
		},
		Config: adapterSize{vocabulary: 32128, source: 1024, target: 1024, width: 1024, hidden: 4096, layers: 6, headDim: 64}.config(),
	}},
	Infer: func(s *checkpoint.Shapes) checkpoint.Config {
		const keys = "blocks.0.cross_attn.k_proj.weight"
		return adapterSize{
			vocabulary: s.Extent("embed.weight", 0), target: s.Extent("embed.weight", 1),
			width: s.Extent(keys, 0), source: s.Extent(keys, 1), hidden: s.Extent("blocks.0.mlp.0.weight", 0),
			layers: s.Layers("blocks"), headDim: s.Extent("blocks.0.cross_attn.q_norm.weight", 0),
		}.config()
	},
	LoRA: checkpoint.LoRANames{Prefix: checkpoint.LoRAPrefix(`(llm_adapter|text_conditioner)_`)},
}

type adapterSize struct{ vocabulary, source, target, width, hidden, layers, headDim int }

// Reference: AnimaTextConditioner in diffusers.
func (s adapterSize) config() checkpoint.Config {
	return checkpoint.Config{
		"_class_name":       "AnimaTextConditioner",
		"target_vocab_size": s.vocabulary, "source_dim": s.source, "target_dim": s.target, "model_dim": s.width,
		"num_layers": s.layers, "num_attention_heads": s.width / s.headDim, "mlp_ratio": float64(s.hidden) / float64(s.width),
		"use_self_attention": true, "use_layer_norm": false, "min_sequence_length": 512,
	}
}

// Qwen3 is the language model Qwen3, without its head.
var Qwen3 = &checkpoint.Format{
	Kind: checkpoint.TextEncoder, Folder: "text_encoder",
	Name: "a Qwen3 text encoder, as in Anima", Family: "Anima", Model: "anima",
	Wanted: "Qwen3-0.6B-Base (ComfyUI's qwen_3_06b_base)",
	Mark:   checkpoint.QwenMark, Tell: checkpoint.ByTensor(`(^|\.)layers\.0\.self_attn\.q_norm\.weight$`), Skip: checkpoint.QwenSkip,
	Releases: []checkpoint.Release{{
		Name: "Qwen3-0.6B",
		Shapes: map[string]tensor.Shape{
			"embed_tokens.weight":               {151936, 1024},
			"layers.27.self_attn.q_proj.weight": {16 * 128, 1024},
			"layers.27.self_attn.k_proj.weight": {8 * 128, 1024},
			"layers.27.mlp.up_proj.weight":      {3072, 1024},
			"layers.28.mlp.up_proj.weight":      nil,
		},
		Config: qwen3Size{vocabulary: 151936, width: 1024, hidden: 3072, layers: 28, heads: 16, kvHeads: 8, headDim: 128}.config(),
	}},
	Infer: func(s *checkpoint.Shapes) checkpoint.Config {
		headDim := s.Extent("layers.0.self_attn.q_norm.weight", 0)
		return qwen3Size{
			vocabulary: s.Extent("embed_tokens.weight", 0), width: s.Extent("embed_tokens.weight", 1),
			hidden: s.Extent("layers.0.mlp.up_proj.weight", 0), layers: s.Layers("layers"), headDim: headDim,
			heads:   s.Extent("layers.0.self_attn.q_proj.weight", 0) / headDim,
			kvHeads: s.Extent("layers.0.self_attn.k_proj.weight", 0) / headDim,
		}.config()
	},
	LoRA: checkpoint.LoRANames{Prefix: checkpoint.TextEncoderPrefix, Sign: regexp.MustCompile(`_qwen3_|^lora_te_layers_`)},
}

type qwen3Size struct{ vocabulary, width, hidden, layers, heads, kvHeads, headDim int }

// Reference: scripts/convert_anima_to_diffusers.py in diffusers.
func (s qwen3Size) config() checkpoint.Config {
	return checkpoint.Config{
		"model_type": "qwen3", "vocab_size": s.vocabulary, "hidden_size": s.width, "intermediate_size": s.hidden,
		"num_hidden_layers": s.layers, "num_attention_heads": s.heads, "num_key_value_heads": s.kvHeads, "head_dim": s.headDim,
		"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e6, "attention_bias": false,
	}
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
