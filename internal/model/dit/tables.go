package dit

import (
	"math"

	"cosmos/internal/ml/tensor"
)

const theta = 10000 // the longest wavelength of both kinds of sinusoid

// sinusoids embeds each frame's timestep in a table [frames, dim]: cosines, then sines.
func (c Config) sinusoids(table []float32, times []float64) {
	half := c.dim() / 2
	for frame, t := range times {
		row := table[frame*c.dim():]
		for i := range half {
			sin, cos := math.Sincos(t * math.Pow(theta, -float64(i)/float64(half)))
			row[i], row[half+i] = float32(cos), float32(sin)
		}
	}
}

// rope returns each token's rotation [tokens, head dim / 2]. A head's pairs are
// shared out among time, height and width. Reference: CosmosRotaryPosEmbed in diffusers.
func (c Config) rope(clip Clip) (cos, sin tensor.Tensor) {
	type pair struct {
		axis      int
		frequency float64
	}
	var pairs []pair
	spatial := c.HeadDim / 6 * 2
	for axis, dim := range [3]int{c.HeadDim - 2*spatial, spatial, spatial} {
		base := theta * math.Pow(c.RoPEScale[axis], float64(dim)/float64(dim-2))
		for i := 0; i < dim; i += 2 {
			pairs = append(pairs, pair{axis, math.Pow(base, -float64(i)/float64(dim))})
		}
	}

	tokens, columns := clip.Frames*clip.patches(), clip.Width/Patch
	cos, sin = tensor.New(tensor.F32, tokens, len(pairs)), tensor.New(tensor.F32, tokens, len(pairs))
	cosines, sines := cos.Floats(), sin.Floats()
	for token := range tokens {
		frame, patch := token/clip.patches(), token%clip.patches()
		position := [3]float64{float64(frame) * clip.TimeStep, float64(patch / columns), float64(patch % columns)}
		for i, p := range pairs {
			s, c := math.Sincos(position[p.axis] * p.frequency)
			cosines[token*len(pairs)+i], sines[token*len(pairs)+i] = float32(c), float32(s)
		}
	}
	return cos, sin
}
