package mot

import (
	"math"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/llm"
	"cosmos/internal/sys/cores"
)

// A Sequence is what the generation tower reads after the text: control videos, the target video, and actions.
// All the videos are latents [Frames, Height, Width, channels], and lie at the same positions.
type Sequence struct {
	Frames, Height, Width int
	FPS                   float64

	Clean int // how many of the target's first frames are given rather than generated

	Controls int
	// Weights, if there are several, keep the controls apart and weigh what each does to the target. They add up to 1.
	Weights []float32

	Actions      int // one for each frame of pixels after the first
	CleanActions bool
	Domain       int // the kind of agent, which picks the actions' projections
}

// framesPerLatent is the VAE's compression of time.
const framesPerLatent = 4

// An odd side is padded with zeros, which the output loses again.
func (s Sequence) rows() int    { return (s.Height + Patch - 1) / Patch }
func (s Sequence) columns() int { return (s.Width + Patch - 1) / Patch }
func (s Sequence) patches() int { return s.rows() * s.columns() }

// The tokens are clean patches, noisy patches and actions, in that order.
func (s Sequence) cleanPatches() int { return (s.Controls*s.Frames + s.Clean) * s.patches() }
func (s Sequence) allPatches() int   { return (s.Controls + 1) * s.Frames * s.patches() }
func (s Sequence) tokens() int       { return s.allPatches() + s.Actions }

func (s Sequence) noisyActions() bool     { return s.Actions > 0 && !s.CleanActions }
func (s Sequence) separateControls() bool { return len(s.Weights) > 1 }

// attended is the number of the sequence's tokens that one attention takes in.
func (s Sequence) attended() int {
	if s.separateControls() {
		return 2 * s.Frames * s.patches()
	}
	return s.tokens()
}

// WithoutControls returns the sequence of the target alone.
func (s Sequence) WithoutControls() Sequence {
	s.Controls, s.Weights = 0, nil
	return s
}

// eachRun calls do for each run of values that lies in one piece both in whole frames of latents and in
// their patches [tokens, corners, channels]. It passes over the padding.
func (c Config) eachRun(patches, latents []float32, s Sequence, do func(inPatches, inLatents []float32)) {
	width, run := s.Width*c.Channels, Patch*c.Channels
	cores.Split(len(latents)/width, width, func(from, to int) {
		for i := from; i < to; i++ {
			frame, y := i/s.Height, i%s.Height
			at := ((frame*s.patches()+y/Patch*s.columns())*Patch + y%Patch) * run
			for pixels := range slices.Chunk(latents[i*width:][:width], run) {
				do(patches[at:][:len(pixels)], pixels)
				at += Patch * run
			}
		}
	})
}

func (c Config) patchify(patches, latents []float32, s Sequence) {
	c.eachRun(patches, latents, s, func(patches, latents []float32) { copy(patches, latents) })
}

func (c Config) unpatchify(latents, patches []float32, s Sequence) {
	c.eachRun(patches, latents, s, func(patches, latents []float32) { copy(latents, patches) })
}

// boxes is patchify for a card, from some frame of the latents on. There is one for each corner of the patches.
func (c Config) boxes(s Sequence, first int) (boxes []backend.Box) {
	row, patch := s.Width*c.Channels, c.patchDim()
	for corner := range Patch * Patch {
		y, x := corner/Patch, corner%Patch
		boxes = append(boxes, backend.Box{
			Extents: [4]int{s.Frames - first, (s.Height - y + Patch - 1) / Patch, (s.Width - x + Patch - 1) / Patch, c.Channels},
			To:      backend.Place{Offset: corner * c.Channels, Strides: [3]int{s.patches() * patch, s.columns() * patch, patch}},
			From:    backend.Place{Offset: (first*s.Height+y)*row + x*c.Channels, Strides: [3]int{s.Height * row, Patch * row, Patch * c.Channels}},
		})
	}
	return boxes
}

// A position is a token's time, row and column.
type position [3]float32

// textPositions counts tokens along all three axes.
func textPositions(tokens int) []position {
	positions := make([]position, tokens)
	for i := range positions {
		positions[i] = position{float32(i), float32(i), float32(i)}
	}
	return positions
}

// positions places a sequence after a text of so many tokens. Time counts latent frames at the base
// frame rate, from a margin past the text. Reference: get_3d_mrope_ids_vae_tokens in diffusers.
func (c Config) positions(s Sequence, text int) []position {
	start, corner := float32(text+c.Margin), float32(0)
	if !c.ResetSpace {
		corner = start
	}
	// time is that of step i, in a series of several steps that each span so many frames.
	time := func(i, steps, span int) float32 {
		if !c.FollowFPS || steps == 1 {
			return start + float32(i)
		}
		return start + float32(float32(i)/float32(s.FPS/float64(span))*float32(c.BaseFPS/framesPerLatent))
	}
	positions := make([]position, 0, s.tokens())
	for token := range s.allPatches() {
		frame, patch := token/s.patches()%s.Frames, token%s.patches()
		row, column := float32(patch/s.columns()), float32(patch%s.columns())
		positions = append(positions, position{time(frame, s.Frames, framesPerLatent), corner + row, corner + column})
	}
	for action := range s.Actions {
		positions = append(positions, position{time(action+1, s.Actions, 1), corner, corner})
	}
	return positions
}

// rope returns each token's rotation [tokens, head dim / 2]. A head's pairs take turns among time, height and width,
// and time has those that are left over. Reference: Cosmos3VLTextRotaryEmbedding in diffusers.
//
// The angles are float32, as in training. Past position 15,000 that rounds them by up to 5e-4.
func (c Config) rope(positions []position) (cos, sin tensor.Tensor) {
	// A clip has few distinct coordinates, and the rotations are worked out for those alone.
	var coordinates []float32
	rows, rowOf := make([][3]int, len(positions)), map[float32]int{}
	for token, p := range positions {
		for axis, x := range p {
			if _, known := rowOf[x]; !known {
				rowOf[x], coordinates = len(coordinates), append(coordinates, x)
			}
			rows[token][axis] = rowOf[x]
		}
	}
	cos, sin = llm.RoPE(len(coordinates), c.HeadDim, c.Theta, func(row, _ int) float32 { return coordinates[row] })

	pairs := c.HeadDim / 2
	axes := make([]int, pairs)
	for pair := range axes {
		if axis := pair % 3; pair/3 < c.Sections[axis] {
			axes[pair] = axis
		}
	}
	gather := func(table []float32) tensor.Tensor {
		values := make([]float32, len(rows)*pairs)
		cores.Split(len(rows), pairs, func(from, to int) {
			for token := from; token < to; token++ {
				for pair, axis := range axes {
					values[token*pairs+pair] = table[rows[token][axis]*pairs+pair]
				}
			}
		})
		return tensor.Of(values, len(rows), pairs)
	}
	return gather(cos.Floats()), gather(sin.Floats())
}

// sinusoidDim is the width of a timestep's sinusoids.
const sinusoidDim = 256

// sinusoids embeds a timestep from 0 to 1000: cosines, then sines.
func (c Config) sinusoids(timestep float64) tensor.Tensor {
	const half = sinusoidDim / 2
	table := make([]float32, sinusoidDim)
	for i := range half {
		sin, cos := math.Sincos(timestep * c.TimestepScale * math.Pow(10000, -float64(i)/half))
		table[i], table[half+i] = float32(cos), float32(sin)
	}
	return tensor.Of(table, 1, sinusoidDim)
}
