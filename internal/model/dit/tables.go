package dit

import (
	"math"

	"cosmos/internal/ml/tensor"
)

const theta = 10000 // the longest wavelength of both kinds of sinusoid

// sinusoids embeds each frame's timestep in a table [frames, dim]: cosines, then sines.
func (c Config) sinusoids(table []float32, times []float64) {
	dim, half := c.dim(), c.dim()/2
	for frame, t := range times {
		row := table[frame*dim:][:dim]
		if frame > 0 && t == times[frame-1] {
			copy(row, table[(frame-1)*dim:])
			continue
		}
		for i := range half {
			sin, cos := math.Sincos(t * math.Pow(theta, -float64(i)/float64(half)))
			row[i], row[half+i] = float32(cos), float32(sin)
		}
	}
}

// rope returns each token's rotation [tokens, head dim / 2]. A head's pairs are
// shared out among time, height and width. Reference: CosmosRotaryPosEmbed in diffusers.
func (c Config) rope(clip Clip) (cos, sin tensor.Tensor) {
	spatial := c.HeadDim / 6 * 2
	times := axisRoPE(clip.Frames, clip.TimeStep, c.HeadDim-2*spatial, c.RoPEScale[0])
	rows := axisRoPE(clip.Height/Patch, 1, spatial, c.RoPEScale[1])
	columns := axisRoPE(clip.Width/Patch, 1, spatial, c.RoPEScale[2])

	tokens := clip.Frames * clip.patches()
	cos, sin = tensor.New(tensor.F32, tokens, c.HeadDim/2), tensor.New(tensor.F32, tokens, c.HeadDim/2)
	cosines, sines := cos.Floats()[:0], sin.Floats()[:0]
	for token := range tokens {
		frame, patch := token/clip.patches(), token%clip.patches()
		for _, r := range [3]rotation{times[frame], rows[patch/len(columns)], columns[patch%len(columns)]} {
			cosines, sines = append(cosines, r.cos...), append(sines, r.sin...)
		}
	}
	return cos, sin
}

// A rotation has a value for each of an axis's pairs of channels.
type rotation struct{ cos, sin []float32 }

// axisRoPE returns the rotations of an axis with dim channels, at n positions that lie a step apart.
func axisRoPE(n int, step float64, dim int, scale float64) []rotation {
	rotations := make([]rotation, n)
	base := theta * math.Pow(scale, float64(dim)/float64(dim-2))
	for i := 0; i < dim; i += 2 {
		frequency := math.Pow(base, -float64(i)/float64(dim))
		for at, r := range rotations {
			sin, cos := math.Sincos(float64(at) * step * frequency)
			rotations[at] = rotation{append(r.cos, float32(cos)), append(r.sin, float32(sin))}
		}
	}
	return rotations
}
