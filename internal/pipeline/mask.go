package pipeline

import (
	"context"
	"image"
	"slices"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
)

// A Mask keeps parts of a source while the rest is drawn to fit them. Both videos are at the job's size.
type Mask struct {
	Source  Video
	Redrawn Video // black where the source is kept
}

// keepUnmasked returns what fixes a denoiser's estimate to the source's latents wherever the mask redraws none of
// their pixels (Blended Latent Diffusion, Avrahami et al. 2023). init has those latents if the job starts from the source.
func (p *Pipeline) keepUnmasked(ctx context.Context, s family.Spec, chunk int, mask *Mask, init []float32) (func(scheduler.Denoiser) scheduler.Denoiser, error) {
	if mask == nil {
		return func(denoise scheduler.Denoiser) scheduler.Denoiser { return denoise }, nil
	}
	from, n := span(s, chunk)
	redrawn, err := mask.Redrawn(ctx, from, n)
	if err != nil {
		return nil, err
	}
	// Past the clip's end, an init stands still and controls run backwards. The mask does the same.
	source := init
	if init != nil {
		redrawn = append(redrawn, slices.Repeat(redrawn[n-1:], s.Window-n)...)
	} else {
		redrawn = mirror(redrawn, s.Window)
		frames, err := mask.Source(ctx, from, n)
		if err == nil {
			source, err = p.encodeClean(ctx, s, mirror(frames, s.Window), nil)
		}
		if err != nil {
			return nil, err
		}
	}
	shape := p.chunk(s).Latents
	free, channels := redrawnLatents(redrawn, shape), shape[3]
	return func(denoise scheduler.Denoiser) scheduler.Denoiser {
		return func(ctx context.Context, x0, x []float32, sigma float64) error {
			err := denoise(ctx, x0, x, sigma)
			for i, isFree := range free {
				if !isFree {
					copy(x0[i*channels:][:channels], source[i*channels:])
				}
			}
			return err
		}
	}, nil
}

// redrawnLatents reports, for each latent pixel of a chunk, whether any of the pixels that it stands for is redrawn.
func redrawnLatents(mask []*image.NRGBA, shape tensor.Shape) []bool {
	redrawn, scale := make([]bool, shape[:3].Len()), mask[0].Rect.Dx()/shape[2]
	for i, frame := range mask {
		latentFrame := (i + 3) / 4 // the first frame has one of its own
		for y := range frame.Rect.Dy() {
			for x := range frame.Rect.Dx() {
				if frame.Pix[y*frame.Stride+4*x] > 0 {
					redrawn[(latentFrame*shape[1]+y/scale)*shape[2]+x/scale] = true
				}
			}
		}
	}
	return redrawn
}

// A Finisher returns the function for each frame of a chunk, from a given frame of the clip on, and one to call after the last.
type Finisher func(ctx context.Context, from int) (finish func(*image.NRGBA) (*image.NRGBA, error), done func())

// decodeAndFinish is decode with a finisher, which may be nil. The next chunk's context stays as it was decoded.
func (j *chunkJoiner) decodeAndFinish(ctx context.Context, latents tensor.Tensor, finisher Finisher) error {
	if finisher == nil {
		return j.decode(ctx, latents)
	}
	finish, done := finisher(ctx, j.emitted)
	defer done()
	emit := j.emit
	defer func() { j.emit = emit }()
	j.emit = func(frame *image.NRGBA) error {
		frame, err := finish(frame)
		if err != nil {
			return err
		}
		return emit(frame)
	}
	return j.decode(ctx, latents)
}
