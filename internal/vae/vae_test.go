package vae_test

import (
	"context"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/vae"
	"cosmos/internal/vae/vaetest"
)

func TestAgainstDiffusers(t *testing.T) {
	nntest.Each(t, func(t *testing.T, s nntest.Setup) {
		t.Run("wan2.1", func(t *testing.T) { vaetest.Check(t, s) })
		if s.Root == nntest.Testdata("models") {
			s.Root = vaetest.Wan22
			t.Run("wan2.2", func(t *testing.T) { vaetest.Check(t, s) })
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
	for _, root := range []string{nntest.Testdata("models"), vaetest.Wan22} {
		checkNeed(t, root)
	}
}

func checkNeed(t *testing.T, root string) {
	card := &optest.Card{Capacity: 1 << 30}
	a, ctx := vaetest.Open(t, nntest.Setup{Root: root, Device: card, Precision: tensor.BF16}), t.Context()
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
