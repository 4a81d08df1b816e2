package prep

import (
	"context"
	"math"
	"slices"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/resize"
)

// features runs the vision tower on each sample at its own length. The tower sees
// colour at a size and in a range of its own, whatever the settings make of the pixels.
func (j *Job) features(ctx context.Context, batch []sample, longest int) (all tensor.Tensor, err error) {
	size := j.Vision.Resized(batch[0].size())
	for row, s := range batch {
		resized := s
		resized.frames = slices.Clone(s.frames)
		for i, frame := range s.frames {
			resized.frames[i] = resize.Scale(frame, size.X, size.Y, resize.Bicubic)
		}
		pixels, err := resized.normalised(ctx, vision.Mean, vision.Deviation)
		if err != nil {
			return all, err
		}
		features, err := j.Vision.Features(ctx, pixels)
		if err != nil {
			return all, err
		}
		if slices.ContainsFunc(features.Floats(), func(x float32) bool { return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) }) {
			return all, usage.Errorf("the vision tower gave values that are not finite for %s; its checkpoint may be damaged", s)
		}
		if row == 0 {
			all = tensor.New(dtypes[j.DType], slices.Concat([]int{len(batch), j.Vision.Steps(longest)}, features.Shape[1:])...)
		}
		all.DType.Encode(all.Slice(row, row+1).Data, features.Floats())
	}
	return all, nil
}
