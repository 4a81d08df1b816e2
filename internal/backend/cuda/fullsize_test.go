//go:build cuda

package cuda

import (
	"fmt"
	"testing"

	"cosmos/internal/backend"
	"cosmos/internal/dit"
	"cosmos/internal/nn"
	"cosmos/internal/t5"
	"cosmos/internal/tensor"
	"cosmos/internal/vae"
	"cosmos/internal/weights"
)

// A released model is the networks at their real shapes, with weights of zero.
type released struct {
	encoder     t5.Encoder
	transformer dit.Transformer
	vae         vae.Autoencoder
}

var zeros = make([]byte, 2*65536*1024) // the largest tensor

func newReleased(d backend.Device, precision tensor.DType, heads int) released {
	on := func(layout nn.Layout) *nn.Weights {
		src := weights.Memory{}
		for name, shape := range layout {
			src[name] = tensor.Tensor{DType: tensor.BF16, Shape: shape, Data: zeros[:min(2*shape.Len(), len(zeros))]}
		}
		return &nn.Weights{Source: src, Device: d, Precision: precision}
	}
	// T5 holds one layer at a time, so two stand for its 24.
	text := must(t5.ParseConfig([]byte(`{"d_model": 1024, "d_ff": 65536, "d_kv": 128, "num_heads": 128, "num_layers": 2}`)))
	transformer := must(dit.ParseConfig(fmt.Appendf(nil, `{"extra_pos_embed_type": null, "in_channels": 17, "num_attention_heads": %d}`, heads)))
	autoencoder := must(vae.ParseConfig([]byte(`{}`)))
	return released{
		t5.Encoder{Config: text, Weights: on(text.Layout())},
		dit.Transformer{Config: transformer, Weights: on(transformer.Layout())},
		vae.Autoencoder{Config: autoencoder, Weights: on(autoencoder.Layout())},
	}
}

var defaultClip = dit.Clip{Frames: 24, Height: 88, Width: 160, Context: 2, TimeStep: 1}

// A card of 12 GB has this left once a context and the libraries have taken what PyTorch's do, and a little more.
const smallCard = (12_000_000_000 - 800_000_000) >> 20

// Each stage really allocates and queues all its work, which the stand-in checks and drops.
func TestTheDefaultClipFitsASmallCard(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_IDLE", "1")
	t.Setenv("STANDIN_MIB", fmt.Sprint(smallCard))
	ctx, room := t.Context(), must(nn.NewRoom(open(t, Options{})))
	m := newReleased(room, tensor.BF16, 16)
	for _, w := range []*nn.Weights{m.encoder.Weights, m.transformer.Weights, m.vae.Weights} {
		defer func() { must(0, w.Release()) }()
	}
	latents := tensor.New(tensor.F32, 24, 88, 160, 16)
	for _, stage := range []struct {
		name string
		need int64
		run  func() error
	}{
		{"t5", 0, func() error {
			_, err := m.encoder.Encode(ctx, [][]int{make([]int, 512), make([]int, 512)}, func() {})
			return err
		}},
		{"vae_encoder", must(m.vae.EncodeNeed(ctx, 5, 704, 1280)).Bytes(0), func() error {
			_, err := m.vae.Encode(ctx, tensor.New(tensor.F32, 5, 704, 1280, 3), func() {})
			return err
		}},
		{"transformer", must(m.transformer.Need(ctx, defaultClip, 2, 512)).Bytes(0), func() error {
			session := m.transformer.Open(ctx, defaultClip)
			defer session.Close()
			session.Text(ctx, nil, 512)
			return session.Forward(ctx, latents.Floats(), latents.Floats(), make([]float64, 24), session.Text(ctx, nil, 512), func() {})
		}},
		{"vae", must(m.vae.DecodeNeed(ctx, 93, 704, 1280)).Bytes(0), func() error {
			return m.vae.Decode(ctx, latents.Slice(0, 2), func(tensor.Tensor) error { return nil })
		}},
	} {
		var err error
		_, peak := record(t, func() { err = stage.run() })
		t.Logf("%s needs %.2f GB; with the idle weights that fitted beside it, %.2f GB were in use", stage.name, float64(stage.need)/1e9, float64(peak)/1e9)
		if err != nil || stage.need > room.Capacity {
			t.Fatalf("%s needs %d of %d bytes (%v)", stage.name, stage.need, room.Capacity, err)
		}
	}
}
