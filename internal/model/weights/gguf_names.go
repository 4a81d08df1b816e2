package weights

import (
	"regexp"
	"strings"
)

// llama.cpp's converter renames the tensors of a language model. These go back to transformers' names, by the file's
// general.architecture. The first that matches counts. Reference: tensor_mapping.py in the package gguf.
var (
	fromQwen = strings.NewReplacer(
		"token_embd.", "model.embed_tokens.", "output_norm.", "model.norm.", "blk.", "model.layers.",
		"attn_norm.", "input_layernorm.", "attn_q_norm.", "self_attn.q_norm.", "attn_k_norm.", "self_attn.k_norm.",
		"attn_q.", "self_attn.q_proj.", "attn_k.", "self_attn.k_proj.", "attn_v.", "self_attn.v_proj.", "attn_output.", "self_attn.o_proj.",
		"ffn_norm.", "post_attention_layernorm.", "ffn_gate.", "mlp.gate_proj.", "ffn_up.", "mlp.up_proj.", "ffn_down.", "mlp.down_proj.",
		"output.", "lm_head.",
	)
	fromT5 = strings.NewReplacer(
		"token_embd.", "shared.", "enc.output_norm.", "encoder.final_layer_norm.", "enc.blk.", "encoder.block.",
		"dec.output_norm.", "decoder.final_layer_norm.", "dec.blk.", "decoder.block.", "output.", "lm_head.",
		"attn_norm.", "layer.0.layer_norm.", "attn_rel_b.", "layer.0.SelfAttention.relative_attention_bias.",
		"attn_q.", "layer.0.SelfAttention.q.", "attn_k.", "layer.0.SelfAttention.k.", "attn_v.", "layer.0.SelfAttention.v.", "attn_o.", "layer.0.SelfAttention.o.",
		"ffn_norm.", "layer.1.layer_norm.", "ffn_gate.", "layer.1.DenseReluDense.wi_0.", "ffn_up.", "layer.1.DenseReluDense.wi.", "ffn_down.", "layer.1.DenseReluDense.wo.",
	)
	fromLlamaCpp = map[string]*strings.Replacer{"qwen2": fromQwen, "qwen2vl": fromQwen, "qwen3": fromQwen, "t5": fromT5, "t5encoder": fromT5}
	llamaCppName = regexp.MustCompile(`^((enc\.|dec\.)?(blk|output_norm)|token_embd|output)\.`)
)

func (a *Archive) renameFromLlamaCpp() {
	names := fromLlamaCpp[a.Metadata["general.architecture"]]
	for _, name := range a.Names() {
		if s := a.tensors[name]; names != nil && llamaCppName.MatchString(name) {
			delete(a.tensors, name)
			a.tensors[names.Replace(name)] = s
		}
	}
}
