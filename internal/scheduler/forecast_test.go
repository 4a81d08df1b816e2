package scheduler_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"cosmos/internal/scheduler"
)

// sample runs a network, and fails at one of its calls if stop is positive.
func sample(t *testing.T, s *scheduler.State, velocity func(in float32, t float64) float64, share float64, stop int) (calls, skips int) {
	denoise := scheduler.Precondition(func(_ context.Context, out, in []float32, t float64) error {
		calls++
		if calls == stop {
			return errors.New("stopped")
		}
		for i := range out {
			out[i] = float32(velocity(in[i], t))
		}
		return nil
	})
	denoise = scheduler.Forecast(denoise, share, 0, &s.Trend, func() { skips++ })
	if err := named(t, "ab2").Run(t.Context(), denoise, s, scheduler.Karras(36, 80, 0.002, 7), nil); (err != nil) != (stop > 0) {
		t.Fatal(err)
	}
	return calls, skips
}

func start() *scheduler.State { return &scheduler.State{X: []float32{80, -30}} }

func TestForecastFollowsAStraightLine(t *testing.T) {
	line := func(_ float32, t float64) float64 { return 3 - 2*t }
	exact, fast := start(), start()
	if calls, _ := sample(t, exact, line, 0, 0); calls != 35 {
		t.Errorf("%d calls with a share of 0", calls)
	}
	// The output rises from 1 to 3, which takes ln 3 / ln 1.3, or 4.2, moves of 30%. Two calls find the slope.
	calls, skips := sample(t, fast, line, 0.3, 0)
	if calls != 5 || skips != 30 || math.Abs(float64(fast.X[0]-exact.X[0])) > 1e-3 {
		t.Errorf("%d calls and %d skips gave %v, want %v", calls, skips, fast.X, exact.X)
	}
}

func TestForecastResumes(t *testing.T) {
	curve := func(in float32, t float64) float64 { return math.Sin(float64(in)) + 1 + t*t }
	whole := start()
	calls, _ := sample(t, whole, curve, 0.1, 0)
	for stop := 1; stop <= calls; stop++ {
		parts := start()
		sample(t, parts, curve, 0.1, stop)
		sample(t, parts, curve, 0.1, 0)
		if !slices.Equal(parts.X, whole.X) {
			t.Errorf("stopped at call %d: %v, want %v", stop, parts.X, whole.X)
		}
	}
}

func TestContextDoesNotLoosenTheForecast(t *testing.T) {
	skipsWith := func(pinned int) (skips int) {
		s := &scheduler.State{X: make([]float32, pinned+1)}
		denoise := scheduler.Precondition(func(_ context.Context, out, _ []float32, t float64) error {
			copy(out, append(slices.Repeat([]float32{2}, pinned), float32(3-2*t)))
			return nil
		})
		denoise = scheduler.Forecast(denoise, 0.1, pinned, &s.Trend, func() { skips++ })
		if err := named(t, "ab2").Run(t.Context(), denoise, s, scheduler.Karras(36, 80, 0.002, 7), nil); err != nil {
			t.Fatal(err)
		}
		return skips
	}
	if alone, after := skipsWith(0), skipsWith(5); alone == 0 || after != alone {
		t.Errorf("%d steps were skipped with context, and %d without", after, alone)
	}
}
