package tensorrt_test

import (
	"image"
	"testing"

	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family/predict25/predict25test"
	"cosmos/internal/model/llm/vision"
)

func TestPredict25UnderONNXRuntime(t *testing.T) {
	predict25test.Check(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}

// These frames have windows of four sizes.
func TestRTXBuildsTheVisionTower(t *testing.T) {
	library := rtx{startRuntime(t), map[string][]byte{}}
	device := tensorrt.Unchecked{Device: must(tensorrt.New(processor(), library, options(t, onnx.Standard)))}
	released := must(vision.ParseConfig([]byte(`{"vision_config": {"hidden_size": 1280}}`)))
	for _, g := range released.Graphs(tensor.BF16, image.Pt(616, 364)) {
		if _, err := device.Compile(t.Context(), g); err != nil {
			t.Errorf("%s: %v", g.Name, err)
		}
	}
}
