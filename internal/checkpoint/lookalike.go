package checkpoint

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	usePredict2 = "use a Cosmos-Predict2 Text2Image or Video2World checkpoint"
	useT5       = "use the original T5-11B (google-t5/t5-11b, or ComfyUI's oldt5_xxl)"
	useWan      = "use the Wan 2.1 VAE (NVIDIA's tokenizer/tokenizer.pth, or ComfyUI's wan_2.1_vae)"
)

// A lookalike is a model that is easily taken for one of ours.
type lookalike struct {
	kind         Kind
	mark         *regexp.Regexp
	what, remedy string
}

// byTensor are told by a tensor's name.
var byTensor = []lookalike{
	{Transformer, regexp.MustCompile(`\bllm_adapter\.`), "Anima", usePredict2},
	{Transformer, regexp.MustCompile(`\b(control_blocks|img_context_proj)\.`), "Cosmos-Transfer", usePredict2},
	{Transformer, regexp.MustCompile(`\bcrossattn_proj\.`), "Cosmos-Predict2.5", usePredict2},
	{Transformer, regexp.MustCompile(`\bview_embeddings\.`), "the Multiview variant of Cosmos-Predict2", usePredict2},
	{Transformer, regexp.MustCompile(`\baction_embedder_B_`), "the action-conditioned variant of Cosmos-Predict2", usePredict2},
	{Transformer, regexp.MustCompile(`\b(blocks\.block\d+|learnable_pos_embed|extra_pos_embedder)\.`), "Cosmos 1.0 (Predict1)", usePredict2},
	{TextEncoder, regexp.MustCompile(`\.DenseReluDense\.wi_0\.`), "a gated T5, such as T5 v1.1 XXL (t5xxl) or UMT5", useT5},
	{TextEncoder, regexp.MustCompile(`\blayers\.0\.post_attention_layernorm\.`), "a language model, such as Cosmos-Reason1 or Qwen", useT5},
	{VAE, regexp.MustCompile(`\bdecoder\.(upsamples\.0\.upsamples|up_blocks\.0\.upsampler)\.`), "the Wan 2.2 VAE", useWan},
	{VAE, regexp.MustCompile(`\bdecoder\.unpatcher3d\.`), "the Cosmos 1.0 tokenizer", useWan},
	{LoRA, regexp.MustCompile(`llm_adapter[._]`), "a LoRA for Anima", "use one that was trained on Cosmos-Predict2"},
	{LoRA, regexp.MustCompile(`\.(dora_scale|lora_magnitude_vector)\b`), "a DoRA adapter", "merge it with the tool that trained it"},
	{LoRA, regexp.MustCompile(`\.(hada|lokr)_w1`), "a LoHa or LoKr adapter", "merge it with the tool that trained it"},
}

// byFile have the tensors of a model that we run, and are told by NVIDIA's file name.
var byFile = []lookalike{
	{Transformer, regexp.MustCompile(`(?i)(^|[^a-z])natten([^a-z]|$)`),
		"by its name a sparse-attention (NATTEN) variant", "use the checkpoint without -natten"},
	{Transformer, regexp.MustCompile(`(?i)fast_tokenizer`), "by its name the variant for the fast tokenizer", "use model.pt"},
}

// unsupported says what a checkpoint of some kind is if cosmos does not run it,
// in words that follow "FILE is". It returns "" for the others.
func unsupported(kind Kind, file string, names []string) string {
	if !kind.in(names) && LoRA.in(names) {
		return "" // an adapter has the names of its model's layers
	}
	for _, l := range byTensor {
		if l.kind != kind {
			continue
		}
		if i := slices.IndexFunc(names, l.mark.MatchString); i >= 0 {
			return fmt.Sprintf("%s, which cosmos does not run (it has %s); %s", l.what, names[i], l.remedy)
		}
	}
	for _, l := range byFile {
		if l.kind == kind && l.mark.MatchString(filepath.Base(file)) && kind.in(names) {
			return fmt.Sprintf("%s, which cosmos does not run; %s", l.what, l.remedy)
		}
	}
	return ""
}
