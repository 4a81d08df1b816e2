package tensorrt_test

import (
	"testing"

	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/dit"
)

func TestRTXBuildsMaskedAttention(t *testing.T) {
	device := tensorrt.Unchecked{Device: must(tensorrt.New(processor(), rtx{startRuntime(t), map[string][]byte{}}, options(t, onnx.Standard)))}
	config := must(dit.ParseConfig([]byte(`{"extra_pos_embed_type": null, "in_channels": 17, "num_attention_heads": 16}`)))
	sparse, clip := dit.Transformer{Config: must(config.Sparse()), Weights: &nn.Weights{Device: device, Precision: tensor.BF16}}, dit.Clip{Frames: 24, Height: 88, Width: 160}
	for _, g := range append(optest.FullSize(), sparse.Graphs(tensor.BF16, clip, 512)...) {
		program, err := device.Compile(t.Context(), g)
		if err != nil {
			t.Fatalf("%s: %v", g.Name, err)
		}
		t.Logf("%s has %.2f GB of scratch", g.Name, float64(program.Scratch())/1e9)
	}
	if need := must(sparse.Need(t.Context(), clip, 2, 512)).Bytes(0); need > smallCard {
		t.Errorf("the sparse clip needs %.2f GB", float64(need)/1e9)
	}
}
