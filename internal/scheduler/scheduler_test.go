package scheduler_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/scheduler"
)

func TestNoise(t *testing.T) {
	for _, c := range []struct {
		name      string
		noise     scheduler.Noise
		tolerance float64
	}{
		{"numpy", scheduler.NumPy(7, 0), 0},
		{"numpy-stream", scheduler.NumPy(7, 2), 0},
		{"torch", scheduler.Torch(1<<31+5, 0), 2e-7}, // torch's own log and sine are float32
	} {
		want := nntest.Load(t, nntest.Testdata("noise.safetensors"), c.name)
		got := tensor.New(tensor.F32, want.Shape...)
		c.noise(got.Floats()[:37])
		c.noise(got.Floats()[37:])
		tensortest.Close(t, c.name, got, want, c.tolerance)
	}
}

func TestMuchNoiseIsAsLittleAtATime(t *testing.T) {
	for piece, newNoise := range map[int]func(seed, stream uint32) scheduler.Noise{7: scheduler.NumPy, 16: scheduler.Torch} {
		atOnce, inPieces := make([]float32, piece*40_001), make([]float32, piece*40_001)
		newNoise(1, 0)(atOnce)
		noise := newNoise(1, 0)
		for x := range slices.Chunk(inPieces, piece) {
			noise(x)
		}
		if !slices.Equal(atOnce, inPieces) {
			t.Errorf("pieces of %d give other noise", piece)
		}
	}
}

func TestKarras(t *testing.T) {
	for n, second := range map[int]float64{35: 68.005, 36: 68.325} {
		s := scheduler.Karras(n, 80, 0.002, 7)
		if len(s) != n || math.Abs(s[0]-80) > 1e-9 || math.Abs(s[1]-second) > 1e-3 || math.Abs(s[n-1]-0.002) > 1e-12 {
			t.Errorf("%d levels: %v", n, s)
		}
	}
}

func named(t *testing.T, sampler string) scheduler.Sampler {
	return plan(t, scheduler.Spec{Sampler: sampler, Schedule: "simple", Steps: 1}).Sampler
}

// For unit Gaussian data the ideal denoiser is x/(1+σ²), and x shrinks as sqrt(1+σ²).
func gaussianError(t *testing.T, sampler string, steps int) float64 {
	ideal := func(_ context.Context, x0, x []float32, sigma float64) error {
		x0[0] = x[0] / float32(1+sigma*sigma)
		return nil
	}
	x := []float32{80}
	if err := named(t, sampler).Run(t.Context(), ideal, &scheduler.State{X: x}, scheduler.Karras(steps+1, 80, 0.002, 7), nil); err != nil {
		t.Fatal(err)
	}
	return math.Abs(float64(x[0]) - 80*math.Sqrt((1+0.002*0.002)/(1+80*80)))
}

func TestOrderOfConvergence(t *testing.T) {
	for _, c := range []struct {
		sample string
		steps  int // few enough for the error to stand clear of float32's
		order  float64
	}{{"euler", 80, 1}, {"ab2", 80, 2}, {"unipc", 80, 3}} { // the corrector adds one
		if order := math.Log2(gaussianError(t, c.sample, c.steps) / gaussianError(t, c.sample, 2*c.steps)); math.Abs(order-c.order) > 0.1 {
			t.Errorf("the sampler of order %v converges with order %.2f", c.order, order)
		}
	}
}

func TestFailureNamesTheStep(t *testing.T) {
	broken := errors.New("broken")
	denoise := func(_ context.Context, _, _ []float32, sigma float64) error {
		if sigma < 3 {
			return broken
		}
		return nil
	}
	for _, sampler := range []string{"euler", "ab2"} {
		if err := named(t, sampler).Run(t.Context(), denoise, &scheduler.State{X: []float32{1}}, []float64{3, 2, 1}, nil); !errors.Is(err, broken) || err.Error() != "step 2: broken" {
			t.Errorf("got %v", err)
		}
	}
}
