package vae_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/backend/optest"
	"cosmos/internal/nn"
	"cosmos/internal/nn/nntest"
	"cosmos/internal/tensor"
	"cosmos/internal/tensor/tensortest"
	"cosmos/internal/vae"
)

// wan22 is the folder of tools/fixtures_wan22.py, which has the layout of the other test models.
const wan22 = "testdata/wan22"

// each runs test on the VAEs of Wan 2.1 and Wan 2.2.
func each(t *testing.T, test func(*testing.T, nntest.Setup)) {
	nntest.Each(t, func(t *testing.T, s nntest.Setup) {
		t.Run("wan2.1", func(t *testing.T) { test(t, s) })
		if s.Root == nntest.Testdata("models") {
			s.Root = wan22
			t.Run("wan2.2", func(t *testing.T) { test(t, s) })
		}
	})
}

func open(t *testing.T, s nntest.Setup) vae.Autoencoder {
	config, weights := nntest.Open(t, s, "txt2img/vae", vae.ParseConfig)
	if unused := config.Layout().Unused(weights.Source); len(unused) > 0 {
		t.Fatal("unused:", unused)
	}
	return vae.Autoencoder{Config: config, Weights: weights}
}

// The VAE is causal, so a clip's first frame alone must give the start of the clip's result.

func TestEncodeAgainstDiffusers(t *testing.T) {
	each(t, func(t *testing.T, s nntest.Setup) {
		a, pixels, want := open(t, s), s.Value(t, "vae.pixels"), s.Value(t, "vae.moments")
		for _, frames := range []int{1, pixels.Shape[0]} {
			got, err := a.Encode(t.Context(), pixels.Slice(0, frames), func() {})
			if err != nil {
				t.Fatal(err)
			}
			tensortest.Close(t, "moments", got, want.Slice(0, vae.LatentFrames(frames)), s.Tolerance)
		}
		if _, err := a.Encode(t.Context(), pixels.Slice(0, 4), func() {}); err == nil {
			t.Error("4 frames were accepted")
		}
	})
}

func TestDecodeAgainstDiffusers(t *testing.T) {
	each(t, func(t *testing.T, s nntest.Setup) {
		a, latents, want := open(t, s), s.Value(t, "vae.latents"), s.Value(t, "vae.decoded")
		for _, want := range []tensor.Tensor{want.Slice(0, 1), want} {
			var got []float32
			err := a.Decode(t.Context(), latents.Slice(0, vae.LatentFrames(want.Shape[0])), func(pixels tensor.Tensor) error {
				got = slices.Concat(got, pixels.Floats())
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			for i := range got {
				got[i] = min(max(got[i], -1), 1)
			}
			tensortest.Close(t, "pixels", tensor.Of(got, want.Shape...), want, s.Tolerance)
		}
	})
}

func TestRefusedConfigs(t *testing.T) {
	for config, want := range map[string]string{
		`{"is_residual": true, "dim_mult": [1, 2, 2, 2]}`: "must be Wan 2.2's",
		`{"patch_size": 3}`:       "patch_size is 3",
		`{"dim_mult": [1, 2, 4]}`: "do not compress by 8",
		`{"z_dim": 48}`:           "48 values each",
		`{"base_dim": -1}`:        "base_dim is -1",
	} {
		if _, err := vae.ParseConfig([]byte(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}

// A need counts the weights of both directions, so it is exact once both have run on a clip.
func TestNeedIsWhatARunTakes(t *testing.T) {
	for _, root := range []string{nntest.Testdata("models"), wan22} {
		checkNeed(t, root)
	}
}

func checkNeed(t *testing.T, root string) {
	card := &optest.Card{Capacity: 1 << 30}
	a, ctx := open(t, nntest.Setup{Root: root, Device: card, Precision: tensor.BF16}), t.Context()
	for i, frames := range []int{5, 5, 1} {
		check := func(direction string, err error, need func(context.Context, int, int, int) (nn.Need, error)) {
			n, needErr := need(ctx, frames, a.Scale(), 2*a.Scale())
			bytes := n.Bytes(0)
			if err != nil || needErr != nil || bytes < card.Peak || i > 0 && bytes != card.Peak {
				t.Errorf("%s %d frames needs %d bytes (%v), but took %d (%v)", direction, frames, bytes, needErr, card.Peak, err)
			}
			card.Peak = 0
		}
		_, err := a.Encode(ctx, tensor.New(tensor.F32, frames, a.Scale(), 2*a.Scale(), 3), func() {})
		check("encoding", err, a.EncodeNeed)
		err = a.Decode(ctx, tensor.New(tensor.F32, vae.LatentFrames(frames), 1, 2, a.Channels), func(tensor.Tensor) error { return nil })
		check("decoding", err, a.DecodeNeed)
	}
}
