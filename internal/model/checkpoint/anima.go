package checkpoint

import (
	"path/filepath"
	"regexp"

	"cosmos/internal/ml/tensor"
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

// Anima is the transformer of Anima: that of Predict2's image model, at any depth.
var Anima = &Format{
	Kind: Transformer, Folder: "transformer",
	Name: "an Anima transformer", Family: "Anima", Model: "anima", Wanted: animaFile,
	Mark: ditMark, Tell: tellAnima, Skip: llmAdapter, Namer: newDiTNamer,
	Releases: []Release{ditSize{16, 16, 128, 28, animaRoPE}.release("2B", "")},
	Infer:    func(s *Shapes) Config { return inferDiT(s, animaRoPE) },
	LoRA: LoRANames{
		Prefix: transformerPrefix, Layer: ditLayer,
		Sign: regexp.MustCompile(`llm_adapter_|text_conditioner_`), TrainedOn: regexp.MustCompile(`(?i)(^|[^a-z])anima([^a-z]|$)`),
	},
}

// tellAnima looks for the text adapter, which ComfyUI keeps in the transformer's file and diffusers beside its folder.
func tellAnima(h Header) Match {
	beside := func(folder string) bool {
		return filepath.Base(h.Path) == "transformer" && isDir(filepath.Join(h.Path, "..", folder))
	}
	switch {
	case h.Has(llmAdapter), beside(adapterFolder):
		return Surely
	case beside("text_encoder"): // a whole model with no adapter, such as Predict2's, which has the same shapes
		return No
	case h.Has(diffusersBlock):
		return Maybe
	}
	return No
}

// AnimaAdapter turns Qwen3's states into the text that Anima's transformer takes.
// Open it from the transformer's file if that has it (see [Format.In]).
var AnimaAdapter = &Format{
	Kind: TextAdapter, Folder: adapterFolder,
	Name: "Anima's text adapter", Family: "Anima", Model: "anima", Wanted: animaFile,
	Mark: regexp.MustCompile(`^(.*\.)?blocks\.\d+\.norm_cross_attn\.weight$`),
	Releases: []Release{{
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
	Infer: func(s *Shapes) Config {
		const keys = "blocks.0.cross_attn.k_proj.weight"
		return adapterSize{
			vocabulary: s.Extent("embed.weight", 0), target: s.Extent("embed.weight", 1),
			width: s.Extent(keys, 0), source: s.Extent(keys, 1), hidden: s.Extent("blocks.0.mlp.0.weight", 0),
			layers: s.Layers("blocks"), headDim: s.Extent("blocks.0.cross_attn.q_norm.weight", 0),
		}.config()
	},
	LoRA: LoRANames{Prefix: loraPrefix(`(llm_adapter|text_conditioner)_`)},
}

type adapterSize struct{ vocabulary, source, target, width, hidden, layers, headDim int }

// Reference: AnimaTextConditioner in diffusers.
func (s adapterSize) config() Config {
	return Config{
		"_class_name":       "AnimaTextConditioner",
		"target_vocab_size": s.vocabulary, "source_dim": s.source, "target_dim": s.target, "model_dim": s.width,
		"num_layers": s.layers, "num_attention_heads": s.width / s.headDim, "mlp_ratio": float64(s.hidden) / float64(s.width),
		"use_self_attention": true, "use_layer_norm": false, "min_sequence_length": 512,
	}
}
