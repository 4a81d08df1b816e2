package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A namer gives diffusers' name for a tensor, or "" for one that the network lacks.
type namer func(name string) string

// newNamer returns the namer for a checkpoint whose prefix is already removed from names.
func newNamer(kind Kind, names []string) namer {
	switch kind {
	case TextEncoder:
		return newT5Namer(names)
	case VAE:
		return newVAENamer(names)
	}
	return transformerName
}

// wrappers removes what PyTorch's and PEFT's wrapper modules put into names.
var wrappers = strings.NewReplacer("_checkpoint_wrapped_module.", "", "_fsdp_wrapped_module.", "", "_orig_mod.", "", ".base_layer.", ".")

// leftover matches what training leaves among the weights: counters, tables that are
// computed anew, Transformer Engine's state, the loss's weighting, optimiser state.
var leftover = regexp.MustCompile(`(^|\.)(accum_\w+$|(pos_embedder|logvar|optim|optimizer)\.)|_extra_state\b`)

// t5Decoder matches the half of a full T5 that is of no use here.
var t5Decoder = regexp.MustCompile(`^(decoder\.(block|final_layer_norm|embed_tokens)|lm_head)\.`)

// The transformer's layers, from NVIDIA's names to diffusers'.
// Reference: MiniTrainDIT in cosmos-predict2 and CosmosTransformer3DModel in diffusers.
var (
	outerLayers = spellings(map[string]string{
		"x_embedder.proj.1":              "patch_embed.proj",
		"t_embedder.1.linear_1":          "time_embed.t_embedder.linear_1",
		"t_embedder.1.linear_2":          "time_embed.t_embedder.linear_2",
		"t_embedding_norm":               "time_embed.norm",
		"final_layer.adaln_modulation.1": "norm_out.linear_1",
		"final_layer.adaln_modulation.2": "norm_out.linear_2",
		"final_layer.linear":             "proj_out",
	})
	blockLayers = spellings(map[string]string{
		"adaln_modulation_self_attn.1":  "norm1.linear_1",
		"adaln_modulation_self_attn.2":  "norm1.linear_2",
		"self_attn.q_proj":              "attn1.to_q",
		"self_attn.k_proj":              "attn1.to_k",
		"self_attn.v_proj":              "attn1.to_v",
		"self_attn.q_norm":              "attn1.norm_q",
		"self_attn.k_norm":              "attn1.norm_k",
		"self_attn.output_proj":         "attn1.to_out.0",
		"adaln_modulation_cross_attn.1": "norm2.linear_1",
		"adaln_modulation_cross_attn.2": "norm2.linear_2",
		"cross_attn.q_proj":             "attn2.to_q",
		"cross_attn.k_proj":             "attn2.to_k",
		"cross_attn.v_proj":             "attn2.to_v",
		"cross_attn.q_norm":             "attn2.norm_q",
		"cross_attn.k_norm":             "attn2.norm_k",
		"cross_attn.output_proj":        "attn2.to_out.0",
		"adaln_modulation_mlp.1":        "norm3.linear_1",
		"adaln_modulation_mlp.2":        "norm3.linear_2",
		"mlp.layer1":                    "ff.net.0.proj",
		"mlp.layer2":                    "ff.net.2",
	})
	flatBlock = regexp.MustCompile(`^(?:transformer_)?blocks_(\d+)_(.+)$`)
)

// flat spells a layer as kohya's trainers do. That loses the most, so all
// spellings are looked up in this one.
func flat(layer string) string { return strings.ReplaceAll(layer, ".", "_") }

func spellings(native map[string]string) map[string]string {
	all := map[string]string{}
	for theirs, ours := range native {
		all[flat(theirs)], all[flat(ours)] = ours, ours
	}
	return all
}

// transformerLayer returns diffusers' name for a layer in any spelling, or "".
func transformerLayer(layer string) string {
	if m := flatBlock.FindStringSubmatch(flat(layer)); m != nil && blockLayers[m[2]] != "" {
		return "transformer_blocks." + m[1] + "." + blockLayers[m[2]]
	}
	return outerLayers[flat(layer)]
}

func transformerName(name string) string {
	layer, isWeight := strings.CutSuffix(name, ".weight")
	if layer = transformerLayer(layer); layer == "" || !isWeight {
		return ""
	}
	return layer + ".weight"
}

// t5Embeddings are tied, and a file may keep any one of them.
var t5Embeddings = []string{"shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}

func newT5Namer(names []string) namer {
	kept := slices.IndexFunc(t5Embeddings, func(name string) bool { return slices.Contains(names, name) })
	return func(name string) string {
		switch {
		case kept >= 0 && name == t5Embeddings[kept]:
			return t5Embeddings[0]
		case strings.HasPrefix(name, "encoder.") && !slices.Contains(t5Embeddings, name):
			return name
		}
		return ""
	}
}

// The VAE's layers, from Wan's names to diffusers'.
// Reference: VAE_ in cosmos-predict2 and AutoencoderKLWan in diffusers.
var (
	vaeOuter = strings.NewReplacer(
		"^conv1.", "quant_conv.", "^conv2.", "post_quant_conv.", "^", "",
		"coder.conv1.", "coder.conv_in.",
		".head.0.", ".norm_out.", ".head.2.", ".conv_out.",
		".middle.0", ".mid_block.resnets.0", ".middle.1", ".mid_block.attentions.0", ".middle.2", ".mid_block.resnets.1",
		".downsamples.", ".down_blocks.",
	)
	vaeResidual = strings.NewReplacer(
		".residual.0.", ".norm1.", ".residual.2.", ".conv1.", ".residual.3.", ".norm2.", ".residual.6.", ".conv2.",
		".shortcut.", ".conv_shortcut.",
	)
	vaeUpsample = regexp.MustCompile(`^decoder\.upsamples\.(\d{1,4})\.(.+)$`)
	vaeTensor   = regexp.MustCompile(`^(encoder|decoder|quant_conv|post_quant_conv)\.`)
)

// newVAENamer needs all the names, since Wan lists the decoder's layers in one
// sequence and diffusers starts a new block after each resampling layer.
func newVAENamer(names []string) namer {
	var resamplers []int
	for _, name := range names {
		if i, rest, ok := upsampleLayer(name); ok && strings.HasPrefix(rest, "resample.") {
			resamplers = append(resamplers, i)
		}
	}
	slices.Sort(resamplers)
	resamplers = slices.Compact(resamplers)

	return func(name string) string {
		if i, rest, ok := upsampleLayer(name); ok {
			block, isResampler := slices.BinarySearch(resamplers, i)
			if isResampler {
				return fmt.Sprintf("decoder.up_blocks.%d.upsamplers.0.%s", block, rest)
			}
			if block > 0 {
				i -= resamplers[block-1] + 1
			}
			name = fmt.Sprintf("decoder.up_blocks.%d.resnets.%d.%s", block, i, rest)
		}
		// The caret ties a replacement to the start of the name.
		if name = vaeResidual.Replace(vaeOuter.Replace("^" + name)); vaeTensor.MatchString(name) {
			return name
		}
		return ""
	}
}

func upsampleLayer(name string) (index int, rest string, ok bool) {
	m := vaeUpsample.FindStringSubmatch(name)
	if m == nil {
		return 0, "", false
	}
	index, _ = strconv.Atoi(m[1]) // at most four digits
	return index, m[2], true
}
