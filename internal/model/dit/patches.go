package dit

// A Clip is the size of the latents, which are [Frames, Height, Width, channels].
type Clip struct {
	Frames, Height, Width int

	Context  int     // how many of the first frames are given rather than generated
	TimeStep float64 // the distance between frames in RoPE
}

func (c Clip) patches() int { return c.Height / Patch * (c.Width / Patch) }

const corners = Patch * Patch

// locate returns the token that a latent pixel belongs to, and its place within that patch.
func (c Clip) locate(pixel int) (token, corner int) {
	row, column := pixel/c.Width, pixel%c.Width
	return row/Patch*(c.Width/Patch) + column/Patch, row%Patch*Patch + column%Patch
}

// patchify arranges latents as [tokens, channels, corners]. After their own channels
// come a video model's condition mask, and the padding mask, which stays zero.
func (c Config) patchify(patches, latents []float32, clip Clip) {
	for pixel := range len(latents) / c.OutChannels {
		token, corner := clip.locate(pixel)
		patch := patches[token*c.patchDim():]
		for channel, x := range latents[pixel*c.OutChannels:][:c.OutChannels] {
			patch[channel*corners+corner] = x
		}
		if c.Conditioned() && token < clip.Context*clip.patches() {
			patch[c.OutChannels*corners+corner] = 1
		}
	}
}

// unpatchify is not patchify's inverse: the output is [tokens, corners, channels].
func (c Config) unpatchify(latents, patches []float32, clip Clip) {
	for pixel := range len(latents) / c.OutChannels {
		token, corner := clip.locate(pixel)
		copy(latents[pixel*c.OutChannels:][:c.OutChannels], patches[(token*corners+corner)*c.OutChannels:])
	}
}
