package prep

import (
	"context"
	"image"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/usage"
	"cosmos/internal/vae"
)

// The keys of a batch's file.
const (
	pixelsKey    = "pixels"          // [batch, channels, frames, height, width]
	maskKey      = "mask"            // [batch, frames]: 1 for a frame, 0 for padding
	posteriorKey = "posterior"       // [batch, 2 x latent channels, latent frames, height/8, width/8]
	featuresKey  = "vision_features" // [batch, frames/2, height/28, width/28, channels]
)

// levels has, for red, green and blue, the value of each 8-bit level.
type levels [3][256]float32

// newLevels brightens as torchvision does, up to white, and then normalises.
func newLevels(brightness float64, mean, std []float64) *levels {
	var l levels
	for c := range l {
		for level := range l[c] {
			l[c][level] = float32((min(float64(level)/255*brightness, 1) - mean[c%len(mean)]) / std[c%len(std)])
		}
	}
	return &l
}

// planes writes the frame as [3, height, width].
func (l *levels) planes(out []float32, frame *image.NRGBA) {
	width, area := frame.Rect.Dx(), len(out)/3
	for y := range frame.Rect.Dy() {
		for x := range width {
			for c, level := range frame.Pix[y*frame.Stride+4*x:][:3] {
				out[c*area+y*width+x] = l[c][level]
			}
		}
	}
}

// toGrey replaces the first of three planes. Reference: rgb_to_grayscale in torchvision.
func toGrey(planes []float32) {
	area := len(planes) / 3
	for i := range area {
		planes[i] = 0.2989*planes[i] + 0.587*planes[area+i] + 0.114*planes[2*area+i]
	}
}

// tensors joins the samples, with zeros after those that are shorter than the longest.
func (j *Job) tensors(ctx context.Context, batch []sample) (map[string]tensor.Tensor, error) {
	size, longest := batch[0].size(), 0
	for _, s := range batch {
		longest = max(longest, len(s.frames))
		if s.size() != size {
			return nil, usage.Errorf("%s comes out %s and %s %s, so they cannot share a batch; give --size, --crop or --batch-size 1",
				batch[0], formatSize(size), s, formatSize(s.size()))
		}
	}
	pixels := tensor.New(dtypes[j.DType], len(batch), j.channels(), longest, size.Y, size.X)
	mask := tensor.New(tensor.F32, len(batch), longest)
	planes := make([]float32, 3*size.X*size.Y)
	for row, s := range batch {
		levels := newLevels(s.brightness, j.Mean, j.Std)
		for t, frame := range s.frames {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			levels.planes(planes, frame)
			if j.Grey {
				toGrey(planes)
			}
			place(pixels, row, t, planes)
			mask.Floats()[row*longest+t] = 1
		}
	}
	all := map[string]tensor.Tensor{pixelsKey: pixels, maskKey: mask}
	var err error
	if j.Encode != nil {
		all[posteriorKey], err = j.posterior(ctx, batch, longest)
	}
	if j.Vision != nil && err == nil {
		all[featuresKey], err = j.features(ctx, batch, longest)
	}
	return all, err
}

// normalised returns the sample as a network takes it: [frames, height, width, 3].
func (s sample) normalised(ctx context.Context, mean, std []float64) (tensor.Tensor, error) {
	size, levels := s.size(), newLevels(s.brightness, mean, std)
	planes, pixels := tensor.New(tensor.F32, 3, size.Y, size.X), tensor.New(tensor.F32, len(s.frames), size.Y, size.X, 3)
	for t, frame := range s.frames {
		if err := ctx.Err(); err != nil {
			return pixels, err
		}
		levels.planes(planes.Floats(), frame)
		copy(pixels.Slice(t, t+1).Data, planes.Transposed(1).Data)
	}
	return pixels, nil
}

// posterior encodes each sample at its own length. The VAE sees colour in [-1, 1],
// whatever the settings make of the pixels.
func (j *Job) posterior(ctx context.Context, batch []sample, longest int) (all tensor.Tensor, err error) {
	half := []float64{0.5}
	for row, s := range batch {
		pixels, err := s.normalised(ctx, half, half)
		if err != nil {
			return all, err
		}
		moments, err := j.Encode(ctx, pixels)
		if err != nil {
			return all, err
		}
		if row == 0 {
			all = tensor.New(dtypes[j.DType], len(batch), moments.Shape.Last(), vae.LatentFrames(longest), moments.Shape[1], moments.Shape[2])
		}
		for t := range moments.Shape[0] {
			place(all, row, t, moments.Slice(t, t+1).Transposed(3).Floats())
		}
	}
	return all, nil
}

// place stores planes [channels or more, height, width] as frame t of a row of a batch.
func place(batch tensor.Tensor, row, t int, planes []float32) {
	channels, frames, area := batch.Shape[1], batch.Shape[2], batch.Shape[3]*batch.Shape[4]
	for c := range channels {
		at := ((row*channels+c)*frames + t) * area
		batch.DType.Encode(batch.Data[at*batch.DType.Size():], planes[c*area:][:area])
	}
}

func (s Settings) channels() int {
	if s.Grey {
		return 1
	}
	return 3
}
