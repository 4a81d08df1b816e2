package hub

import (
	"slices"
	"strings"
	"testing"
)

func TestSelections(t *testing.T) {
	for _, c := range []struct {
		selection   Selection
		files, want string
	}{
		{
			TopLevel,
			"config.json flax_model.msgpack model.safetensors onnx/model.safetensors pytorch_model.bin spiece.model tokenizer.json tokenizer_config.json",
			"tokenizer_config.json tokenizer.json config.json model.safetensors",
		},
		{TopLevel, "config.json pytorch_model.bin spiece.model tf_model.h5", "spiece.model config.json pytorch_model.bin"},
		{TopLevel, "config.json model.pt", "config.json *.safetensors"},
		{All(Optional("a", "b"), Files("c")), "b", "b c"},
		{All(FirstOf("a", "b", "c"), FirstOf("x", "y")), "b c", "b x"},
		{Tokenizer("tokenizer"), "tokenizer/tokenizer.pth", "tokenizer/tokenizer.json"},
		{Network("t5/"), "t5/model.fp16.safetensors t5/model.safetensors.index.json", "t5/config.json t5/model.safetensors.index.json"},
		{Network("t5"), "t5/model.safetensors.index.fp16.json t5/pytorch_model.bin", "t5/config.json t5/model.safetensors.index.fp16.json"},
		{Network("t5"), "t5/model-00001-of-00002.safetensors t5/model.fp16-00001-of-00002.safetensors", "t5/config.json t5/*.safetensors"},
	} {
		if got := c.selection(strings.Fields(c.files)); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("of %s\n got %s\nwant %s", c.files, got, c.want)
		}
	}
}

// components selects those of a repository in the diffusers layout.
func components(names ...string) Selection {
	selections := []Selection{Files("model_index.json", "scheduler/scheduler_config.json")}
	for _, name := range names {
		if name == "tokenizer" {
			selections = append(selections, Tokenizer(name))
		} else {
			selections = append(selections, Network(name))
		}
	}
	return All(selections...)
}

var wholeModel = components("tokenizer", "text_encoder", "transformer", "vae")
