// Package vaetest compares a VAE on any device with a recorded pass of diffusers.
package vaetest

import (
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/vae"
)

// Wan22 is the root of a setup with the VAE that tools/fixtures_wan22.py writes.
var Wan22 = nntest.Testdata("wan22")

// Open returns the VAE of a setup.
func Open(t *testing.T, s nntest.Setup) vae.Autoencoder {
	config, weights := nntest.Open(t, s, "txt2img/vae", vae.ParseConfig)
	if unused := config.Layout().Unused(weights.Source); len(unused) > 0 {
		t.Fatal("unused:", unused)
	}
	return vae.Autoencoder{Config: config, Weights: weights}
}

// Check encodes and decodes the recorded clip. The VAE is causal,
// so the first frame alone must give the start of the clip's result.
func Check(t *testing.T, s nntest.Setup) {
	a, pixels, moments := Open(t, s), s.Value(t, "vae.pixels"), s.Value(t, "vae.moments")
	latents, decoded := s.Value(t, "vae.latents"), s.Value(t, "vae.decoded")
	for _, frames := range []int{1, pixels.Shape[0]} {
		got, err := a.Encode(t.Context(), pixels.Slice(0, frames), func() {})
		if err != nil {
			t.Fatal(err)
		}
		tensortest.Close(t, "moments", got, moments.Slice(0, vae.LatentFrames(frames)), s.Tolerance)
	}
	for _, want := range []tensor.Tensor{decoded.Slice(0, 1), decoded} {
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
	if _, err := a.Encode(t.Context(), pixels.Slice(0, 4), func() {}); err == nil {
		t.Error("4 frames were accepted")
	}
	if err := a.Weights.Release(); err != nil {
		t.Error(err)
	}
}

// CheckWan22 runs Check on Wan 2.2's VAE in both precisions, with the tolerances of [nntest.Each].
func CheckWan22(t *testing.T, device backend.Device) {
	for precision, tolerance := range map[tensor.DType]float64{tensor.F32: 1e-5, tensor.BF16: 3e-2} {
		Check(t, nntest.Setup{Root: Wan22, Device: device, Precision: precision, Tolerance: tolerance})
	}
}
