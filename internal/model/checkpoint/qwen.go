package checkpoint

import "regexp"

// The [Format.Mark] and [Format.Skip] of Qwen's language models. Their names start at embed_tokens, layers and norm.
// What transformers put before them, "model." or since its version 4.52 "model.language_model.", is the prefix.
var (
	QwenMark = regexp.MustCompile(`^(.*\.)?layers\.\d+\.self_attn\.q_proj\.weight$`)
	QwenSkip = regexp.MustCompile(`^(model\.)?(visual|lm_head)\.`)
)

// QwenVision is the vision tower that is saved with Qwen2.5-VL. It is in no [Catalog], where it would compete with the language model for the same files.
var QwenVision = &Format{
	Kind: TextEncoder, Folder: "text_encoder",
	Name: "a Qwen2.5-VL vision tower", Family: "Cosmos-Predict2.5", Model: "2.5-2b",
	Wanted: "a whole Qwen2.5-VL model with its vision tower, such as nvidia/Cosmos-Reason1-7B",
	Mark:   regexp.MustCompile(`^((?:.*\.)?visual\.)blocks\.\d+\.mlp\.gate_proj\.weight$`),
	Skip:   regexp.MustCompile(`^(lm_head|model\.(language_model|embed_tokens|layers|norm))\.`),
}
