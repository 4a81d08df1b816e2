//go:build cuda

package cuda

import (
	"image"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/model/reasoner/reasonertest"
	"cosmos/internal/sys/chat"
)

func TestReasonerOnAnyGPU(t *testing.T) {
	device := open(t, Options{})
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		reasonertest.Check(t, device, precision, "edge/pictures", "edge/long", "nano/video")
	}
}

// A picture of 720p with a long answer, and the longest video.
func TestRealCuDNNPlansTheReasoner(t *testing.T) {
	needRealCuDNN(t)
	card := &nn.SharedCard{Card: open(t, Options{described: sheets[0].description()})}
	picture := chat.Part{Picture: &image.NRGBA{Rect: image.Rect(0, 0, 1280, 720)}}
	video := chat.Part{Video: &chat.Video{Size: image.Pt(1280, 720), Frames: 100_000}}
	for _, c := range []struct {
		repo      string
		part      chat.Part
		q         graph.Quantization
		gigabytes int64
	}{
		{"nvidia/Cosmos3-Edge", picture, graph.Unquantized, 8}, {"nvidia/Cosmos3-Edge", video, graph.Unquantized, 12},
		{"nvidia/Cosmos3-Nano", picture, graph.Unquantized, 24}, {"nvidia/Cosmos3-Nano", picture, graph.Int8, 12},
	} {
		config, _ := reasoner.Released(c.repo)
		card.Capacity = c.gigabytes*1e9 - 800e6 - reserve
		on := reasoner.Placement{Device: card, Precision: tensor.BF16, Quantization: c.q}
		f := must(config.Forecast(t.Context(), on, chat.Question{Parts: []chat.Part{c.part}, MaxTokens: 4096}))
		if t.Logf("%s needs %.1f GB", c.repo, float64(f.Memory)/1e9); f.Streamed > 0 {
			t.Errorf("%s streams %d layers on %d GB", c.repo, f.Streamed, c.gigabytes)
		}
	}
}
