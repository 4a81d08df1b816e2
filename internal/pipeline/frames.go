package pipeline

import (
	"context"
	"errors"
	"image"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/vae"
)

// Encode returns the VAE's posterior for pixels [4k+1, height, width, 3] in [-1, 1]:
// for each latent pixel, the means and then the log-variances.
func (p *Pipeline) Encode(ctx context.Context, pixels tensor.Tensor) (moments tensor.Tensor, err error) {
	err = p.monitor.run(Phase{Stage: EncodeStage, Units: vae.LatentFrames(pixels.Shape[0])}, func() error {
		if moments, err = p.vae.Encode(ctx, pixels, p.monitor.Advance); err != nil {
			return err
		}
		return finite(EncodeStage, moments)
	})
	return moments, err
}

// A chunkJoiner joins the frames of a job's chunks. Each chunk after the
// first begins with its context again, which is dropped.
type chunkJoiner struct {
	*Pipeline
	spec family.Spec
	emit func(*image.NRGBA) error

	chunk, emitted int
	tail           []*image.NRGBA // the next chunk's context
}

// errEnough stops the decoder at the last frame that was asked for.
var errEnough = errors.New("enough frames")

func (j *chunkJoiner) decode(ctx context.Context, latents tensor.Tensor) error {
	s, repeated := j.spec, len(j.tail)
	units := min(latents.Shape[0], vae.LatentFrames(repeated+s.Frames-j.emitted))
	err := j.monitor.run(Phase{Stage: DecodeStage, Chunk: j.chunk, Chunks: s.Chunks, Units: units}, func() error {
		return j.vae.Decode(ctx, j.vae.Denormalize(latents, float32(s.SigmaData)), func(pixels tensor.Tensor) error {
			if err := finite(DecodeStage, pixels); err != nil {
				return err
			}
			j.monitor.Advance()
			for i := range pixels.Shape[0] {
				if repeated > 0 {
					repeated--
				} else if err := j.add(picture(pixels.Slice(i, i+1))); err != nil {
					return err
				}
			}
			return nil
		})
	})
	j.chunk++
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (j *chunkJoiner) add(frame *image.NRGBA) error {
	j.tail = append(j.tail, frame)
	j.tail = j.tail[max(len(j.tail)-j.spec.CondFrames, 0):]
	if err := j.monitor.Time(WriteStage, func() error { return j.emit(frame) }); err != nil {
		return err
	}
	j.emitted++
	if j.emitted == j.spec.Frames {
		return errEnough
	}
	return nil
}
