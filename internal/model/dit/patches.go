package dit

import (
	"cosmos/internal/ml/backend"
	"cosmos/internal/sys/cores"
)

// A Clip is the size of the latents, which are [Frames, Height, Width, channels].
type Clip struct {
	Frames, Height, Width int

	Context  int     // how many of the first frames are given rather than generated
	TimeStep float64 // the distance between frames in RoPE
}

func (c Clip) patches() int { return c.Height / Patch * (c.Width / Patch) }

const corners = Patch * Patch

// eachRow calls do for each row of patches, with the first of its tokens and the two rows of latent pixels that it covers.
func (c Config) eachRow(latents []float32, clip Clip, do func(token int, upper, lower []float32)) {
	row := clip.Width * c.OutChannels
	cores.Split(len(latents)/(Patch*row), Patch*row, func(from, to int) {
		for i := from; i < to; i++ {
			do(i*clip.Width/Patch, latents[Patch*i*row:][:row], latents[(Patch*i+1)*row:][:row])
		}
	})
}

// patchify arranges latents as [tokens, channels, corners]. After their own channels
// come a video model's condition mask, and the padding mask, which stays zero.
func (c Config) patchify(patches, latents []float32, clip Clip) {
	channels, dim, given := c.OutChannels, c.patchDim(), 0
	if c.Conditioned() {
		given = clip.Context * clip.patches()
	}
	c.eachRow(latents, clip, func(token int, upper, lower []float32) {
		for at := 0; at < len(upper); at, token = at+Patch*channels, token+1 {
			patch := patches[token*dim:]
			for i := range channels {
				*(*[corners]float32)(patch[i*corners:]) = [corners]float32{upper[at+i], upper[at+channels+i], lower[at+i], lower[at+channels+i]}
			}
			if token < given {
				copy(patch[channels*corners:], []float32{1, 1, 1, 1})
			}
		}
	})
}

// unpatchify is not patchify's inverse: the output is [tokens, corners, channels].
func (c Config) unpatchify(latents, patches []float32, clip Clip) {
	half := Patch * c.OutChannels // of a patch
	c.eachRow(latents, clip, func(token int, upper, lower []float32) {
		for at := 0; at < len(upper); at, token = at+half, token+1 {
			copy(upper[at:][:half], patches[2*token*half:])
			copy(lower[at:][:half], patches[(2*token+1)*half:])
		}
	})
}

// boxes are patchify, without its masks, and unpatchify, for a card.
func (c Config) boxes(clip Clip) (toInput, fromOut []backend.Box) {
	channels, dim := c.OutChannels, c.patchDim()
	rows, columns, row := clip.Frames*clip.Height/Patch, clip.Width/Patch, clip.Width*channels
	for corner := range corners {
		toInput = append(toInput, backend.Box{
			Extents: [4]int{rows, columns, channels, 1},
			To:      backend.Place{Offset: corner, Strides: [3]int{columns * dim, dim, corners}},
			From:    backend.Place{Offset: corner/Patch*row + corner%Patch*channels, Strides: [3]int{Patch * row, Patch * channels, 1}},
		})
	}
	return toInput, []backend.Box{{
		Extents: [4]int{rows, columns, Patch, Patch * channels},
		To:      backend.Place{Strides: [3]int{Patch * row, Patch * channels, row}},
		From:    backend.Place{Strides: [3]int{Patch * row, corners * channels, Patch * channels}},
	}}
}
