package pipeline

import (
	"context"
	"fmt"
	"image"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
)

const (
	previewSide   = 256 // the longer one, at most, in pixels
	previewFrames = 4   // the most that it shows of a chunk
)

// previewSize returns the size of a job's previews, and how many times smaller than the job's that is.
func (p *Pipeline) previewSize(s family.Spec) (size image.Point, factor int) {
	factor = (max(s.Width, s.Height) + previewSide - 1) / previewSide
	side := func(n int) int { return max(n/factor/p.vae.Scale(), 1) * p.vae.Scale() }
	return image.Pt(side(s.Width), side(s.Height)), factor
}

// previewing returns a denoiser that also shows each estimate to [Pipeline.Preview].
// The VAE decodes latents that were shrunk, which is rough but cheap. A failure ends the previews, and not the job.
func (p *Pipeline) previewing(denoise scheduler.Denoiser, c family.Chunk) scheduler.Denoiser {
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		if err := denoise(ctx, x0, x, sigma); err != nil || p.Preview == nil {
			return err
		}
		frames, err := p.preview(ctx, c.Spec, tensor.Of(x0[:c.Latents.Len()], c.Latents...))
		if err == nil {
			err = p.Preview(frames)
		}
		if err != nil && ctx.Err() == nil {
			p.Preview = nil
			p.monitor.Warn(fmt.Sprintf("the preview is no longer written: %v", err))
		}
		return nil
	}
}

// preview returns evenly spaced frames, the first and the last among them.
func (p *Pipeline) preview(ctx context.Context, s family.Spec, latents tensor.Tensor) (frames []*image.NRGBA, err error) {
	size, factor := p.previewSize(s)
	small := shrink(latents, size.Div(p.vae.Scale()), factor)
	at := 0
	err = p.vae.Decode(ctx, p.vae.Denormalize(small, float32(s.SigmaData)), func(pixels tensor.Tensor) error {
		for i := range pixels.Shape[0] {
			if at == len(frames)*(s.Window-1)/(previewFrames-1) {
				frames = append(frames, picture(pixels.Slice(i, i+1)))
			}
			at++
		}
		return nil
	})
	return frames, err
}

// shrink returns latents [frames, height, width, channels] at a size, with the mean of each square of so many pixels a side.
func shrink(latents tensor.Tensor, size image.Point, factor int) tensor.Tensor {
	frames, height, width, channels := latents.Shape[0], latents.Shape[1], latents.Shape[2], latents.Shape[3]
	small := tensor.New(tensor.F32, frames, size.Y, size.X, channels)
	from, to := latents.Floats(), small.Floats()
	for pixel := range frames * size.Y * size.X {
		frame, y, x := pixel/(size.Y*size.X), pixel/size.X%size.Y, pixel%size.X
		for i := range factor * factor {
			row, column := min(y*factor+i/factor, height-1), min(x*factor+i%factor, width-1)
			for channel, value := range from[((frame*height+row)*width+column)*channels:][:channels] {
				to[pixel*channels+channel] += value / float32(factor*factor)
			}
		}
	}
	return small
}
