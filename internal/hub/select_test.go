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
			Model,
			"config.json flax_model.msgpack model.safetensors onnx/model.safetensors pytorch_model.bin spiece.model tokenizer.json tokenizer_config.json",
			"tokenizer_config.json tokenizer.json config.json model.safetensors",
		},
		{Model, "config.json pytorch_model.bin spiece.model tf_model.h5", "spiece.model config.json pytorch_model.bin"},
		{Model, "config.json model.pt", "config.json *.safetensors"},
		{All(Optional("a", "b"), Files("c")), "b", "b c"},
		{All(FirstOf("a", "b", "c"), FirstOf("x", "y")), "b c", "b x"},
		{All(Folder("t5/"), Folder("vae")), "t5.json t5/a t5/b/c t5x/d", "t5/a t5/b/c vae/*"},
		{Folder("."), "a b/c", "a b/c"},
		{Pipeline(), "model.pt", "model_index.json scheduler/scheduler_config.json"},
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
