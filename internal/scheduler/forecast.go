package scheduler

import (
	"context"
	"math"
)

// A Trend is the network's last real output, and the slope that led to it.
type Trend struct {
	Time          float64
	Output, Slope []float32
}

// Forecast returns a denoiser that skips the network for as long as its output is expected to have moved
// by less than a share of itself, and follows the output's trend in a straight line instead. It calls
// skipped each time that it does so. The measure comes from the job itself, so no model needs calibration.
//
// The output is the velocity F of [Precondition], which changes far less than x0 does. It is linear
// in the two passes of guidance, so one trend serves for both. The first pinned values are
// context, which never moves: they are left out of the measure.
func Forecast(denoise Denoiser, share float64, pinned int, trend *Trend, skipped func()) Denoiser {
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		time, keep := Timestep(sigma), float32(1/(sigma+1))
		t, elapsed := float32(time), float32(time-trend.Time)
		if trend.Slope != nil && math.Abs(time-trend.Time)*size(trend.Slope[pinned:]) < share*size(trend.Output[pinned:]) {
			for i := range x0 {
				x0[i] = keep*x[i] - t*(trend.Output[i]+elapsed*trend.Slope[i])
			}
			skipped()
			return nil
		}

		if err := denoise(ctx, x0, x, sigma); err != nil {
			return err
		}
		if trend.Output == nil {
			trend.Output = make([]float32, len(x))
		} else if trend.Slope == nil {
			trend.Slope = make([]float32, len(x))
		}
		for i, before := range trend.Output {
			trend.Output[i] = (keep*x[i] - x0[i]) / t
			if trend.Slope != nil {
				trend.Slope[i] = (trend.Output[i] - before) / elapsed
			}
		}
		trend.Time = time
		return nil
	}
}

func size(x []float32) (sum float64) {
	for _, value := range x {
		sum += math.Abs(float64(value))
	}
	return sum
}
