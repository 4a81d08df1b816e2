package family

import (
	"cmp"
	"context"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/dit"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
	"cosmos/internal/vae"
)

// A DiT is the transformer that Predict2, Predict2.5 and Anima share. It attends to text [tokens, dim],
// which it pads with rows of zeros to the job's sequence length.
type DiT struct {
	Part[dit.Config]
	// Hold, if set, returns the values for [Session.Context], which are otherwise the context itself.
	Hold func(Chunk) []float32
	// PadTo, if set, takes the place of the job's sequence length. A longer text is not padded.
	PadTo int
}

// ParseDiT is [Parse] for that transformer, and checks it against the VAE.
func ParseDiT(files *Files, format *checkpoint.Format) (DiT, error) {
	part, err := Parse(files, format, dit.ParseConfig)
	if autoencoder := files.VAE; err == nil && autoencoder.Config.Channels != part.Config.OutChannels {
		err = Mismatch("the VAE %s has %d latent channels, but the transformer %s has %d",
			autoencoder.Path, autoencoder.Config.Channels, part.Path, part.Config.OutChannels)
	}
	if scale := files.VAE.Config.Scale(); err == nil && scale*dit.Patch != settings.SideUnit {
		err = Mismatch("the VAE %s shrinks a side %d times, but the transformer %s works at an eighth", files.VAE.Path, scale, part.Path)
	}
	return DiT{Part: part}, err
}

// CheckText checks that the transformer takes text of the width that a network gives.
func (d DiT) CheckText(path string, dim int) error {
	if dim != d.Config.TextDim {
		return Mismatch("the text encoder %s gives %d channels, but the transformer %s takes %d", path, dim, d.Path, d.Config.TextDim)
	}
	return nil
}

// CheckSize checks that the transformer has positions for a job, and any table of sparse attention.
func (d DiT) CheckSize(s Spec) error {
	side, frames := d.Config.Positions()*settings.SideUnit, (d.Config.Positions()-1)*vae.Stride+1
	if _, err := d.Config.Sparse(); err != nil && s.Sparse {
		return s.Errorf("attention", "natten cannot be used: %v", err)
	}
	const past = "%d is past the model's position table; use %d or less"
	switch {
	case s.Width > side:
		return s.Errorf("width", past, s.Width, side)
	case s.Height > side:
		return s.Errorf("height", past, s.Height, side)
	case s.Window > frames:
		return s.Errorf("chunk-frames", past, s.Window, frames)
	}
	return nil
}

// Transformer implements that method of [Model].
func (d DiT) Transformer(on *Device) Transformer { return placedDiT{d, on.Place(d.Weights)} }

type placedDiT struct {
	DiT
	weights *nn.Weights
}

// baseFPS is the frame rate at which diffusers' RoPE counts frames one by one.
const baseFPS = 24

func (d placedDiT) forChunk(c Chunk) (dit.Transformer, dit.Clip) {
	clip := dit.Clip{Frames: c.Latents[0], Height: c.Latents[1], Width: c.Latents[2], Context: c.CleanFrames(), TimeStep: 1}
	if c.RoPEFPS {
		clip.TimeStep = baseFPS / c.FPS
	}
	config := d.Config
	if c.Sparse {
		config, _ = config.Sparse() // CheckSize has had the error
	}
	return dit.Transformer{Config: config, Weights: d.weights}, clip
}

func (d placedDiT) Layers() int { return d.Config.Layers }

func (d placedDiT) Stream(layers int) error {
	return dit.Transformer{Config: d.Config, Weights: d.weights}.Stream(layers)
}

func (d placedDiT) Need(ctx context.Context, c Chunk) (nn.Need, error) {
	t, clip := d.forChunk(c)
	return t.Need(ctx, clip, c.Passes, max(d.PadTo, c.MaxTokens))
}

func (d placedDiT) Graphs(c Chunk) []*graph.Graph {
	t, clip := d.forChunk(c)
	return t.Graphs(d.weights.Precision, clip, cmp.Or(d.PadTo, c.MaxTokens))
}

func (d placedDiT) Work(c Chunk) nn.Work {
	t, clip := d.forChunk(c)
	return t.Work(clip, cmp.Or(d.PadTo, c.MaxTokens))
}

func (d placedDiT) Open(ctx context.Context, c Chunk) Session {
	t, clip := d.forChunk(c)
	s := ditSession{Session: t.Open(ctx, clip), chunk: c, held: c.Clean, length: cmp.Or(d.PadTo, c.MaxTokens)}
	if c.Passes > 1 {
		s.Share(ctx)
	}
	if d.Hold != nil {
		s.held = d.Hold(c)
	}
	return s
}

type ditSession struct {
	*dit.Session
	chunk  Chunk
	held   []float32
	length int // of a text with its padding
}

func (s ditSession) Context() []float32 { return s.held }

// SetInput gives the context frames a timestep of their own.
func (s ditSession) SetInput(in []float32, t float64) {
	c := s.chunk
	if c.WholeTimesteps {
		t = float64(c.Plan.WholeTimestep(t)) / 1000
	}
	times := make([]float64, c.Latents[0])
	for frame := range times {
		times[frame] = t
		if frame < c.CleanFrames() && !c.SharedTimestep {
			times[frame] = scheduler.Timestep(c.SigmaContext)
		}
	}
	s.Session.SetInput(in, times)
}

func (s ditSession) Pass(ctx context.Context, states tensor.Tensor, _ bool) Pass {
	text := s.Text(ctx, tensor.Floats(states.Data), s.length)
	return func(ctx context.Context, out []float32) error { return s.Forward(ctx, out, text, s.chunk.Tick) }
}
