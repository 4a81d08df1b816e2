package checkpoint

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// lookalikes are easily taken for networks that cosmos runs, and are told by a tensor's name.
var lookalikes = []struct {
	kind Kind
	mark *regexp.Regexp
	what string
}{
	{Transformer, regexp.MustCompile(`\b(control_blocks|img_context_proj)\.`), "Cosmos-Transfer"},
	{Transformer, regexp.MustCompile(`\bview_embeddings\.`), "a Multiview variant of Cosmos-Predict"},
	{Transformer, regexp.MustCompile(`\baction_embedder_B_`), "an action-conditioned variant of Cosmos-Predict"},
	{Transformer, regexp.MustCompile(`\b(blocks\.block\d+|learnable_pos_embed|extra_pos_embedder)\.`), "Cosmos 1.0 (Predict1)"},
	{Transformer, regexp.MustCompile(`\.q_proj_moe_gen\.weight$`), "Cosmos 3 in the layout of NVIDIA's trainer"},
	{Transformer, regexp.MustCompile(`\._?pre_quant_scale$`), "a model quantised with SmoothQuant or AWQ"},
	{TextEncoder, regexp.MustCompile(`\.DenseReluDense\.wi_0\.`), "a gated T5, such as T5 v1.1 XXL (t5xxl) or UMT5"},
	{VAE, regexp.MustCompile(`\bdecoder\.unpatcher3d\.`), "the Cosmos 1.0 tokenizer"},
}

// lookalikeOf says what a checkpoint of some kind is if cosmos does not run it,
// in words that follow "FILE is". It returns "" for the others.
func lookalikeOf(kind Kind, h Header) string {
	for _, l := range lookalikes {
		if l.kind != kind {
			continue
		}
		if i := slices.IndexFunc(h.Names, l.mark.MatchString); i >= 0 {
			return fmt.Sprintf("%s, which cosmos does not run (it has %s)", l.what, h.Names[i])
		}
	}
	return ""
}

// A Variant is what only the name of one of NVIDIA's files says about a transformer,
// as in model-480p-10fps-natten.pt. All variants have the same tensors.
type Variant struct {
	Resolution, FPS                  int // 0 if the name does not say
	Sparse, Distilled, FastTokenizer bool
}

// VariantOf reads a file's name.
func VariantOf(path string) Variant {
	find := func(word string) []string {
		return regexp.MustCompile(`(?i)(?:^|[^a-z0-9])` + word + `(?:[^a-z]|$)`).FindStringSubmatch(filepath.Base(path))
	}
	number := func(unit string) (n int) {
		if m := find(`(\d{1,4})` + unit); m != nil {
			n, _ = strconv.Atoi(m[1])
		}
		return n
	}
	return Variant{
		Resolution: number("p"), FPS: number("fps"),
		Sparse: find("natten") != nil, Distilled: find("distilled") != nil, FastTokenizer: find("fast_tokenizer") != nil,
	}
}

// refusedByName is lookalikeOf for what has the tensors of a model that cosmos runs.
func refusedByName(kind Kind, path string, opt Options) string {
	switch v := VariantOf(path); {
	case kind != Transformer:
	case v.Sparse && !opt.Sparse:
		return "by its name a sparse-attention (NATTEN) variant, which would go wrong with dense attention"
	case v.FastTokenizer:
		return "by its name the variant for the fast tokenizer, which cosmos does not run"
	}
	return ""
}
