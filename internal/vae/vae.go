// Package vae is the causal video autoencoder of Wan 2.1, which is also Qwen-Image's, and that of Wan 2.2.
// Reference: AutoencoderKLWan and AutoencoderKLQwenImage in diffusers.
//
// It runs one latent frame at a time, so its memory does not grow with the clip.
// All tensors are [frames, height, width, channels], and pixels lie in [-1, 1].
package vae

import (
	"context"
	"fmt"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cores"
)

// An Autoencoder is a config with its weights.
type Autoencoder struct {
	Config
	Weights *nn.Weights
}

// Encode returns the posterior of 4k+1 frames: each latent pixel's means, then its
// log-variances. It calls tick after each latent frame.
func (a Autoencoder) Encode(ctx context.Context, pixels tensor.Tensor, tick func()) (tensor.Tensor, error) {
	frames, height, width, scale := pixels.Shape[0], pixels.Shape[1], pixels.Shape[2], a.Scale()
	if frames%Stride != 1 || height%scale != 0 || width%scale != 0 {
		return tensor.Tensor{}, fmt.Errorf("the VAE needs 4k+1 frames with sides that %d divides, got %d of %dx%d", scale, frames, width, height)
	}
	moments := tensor.New(tensor.F32, LatentFrames(frames), height/scale, width/scale, 2*a.Channels)
	written := 0
	return moments, a.run(ctx, a.encoder, pixels, func(frame tensor.Tensor) error {
		written += copy(moments.Data[written:], frame.To(tensor.F32).Data)
		tick()
		return nil
	})
}

// Decode calls emit with the pixels of each latent frame in turn. They are not clamped,
// have the format that the device gave, and are overwritten once emit returns.
func (a Autoencoder) Decode(ctx context.Context, latents tensor.Tensor, emit func(pixels tensor.Tensor) error) error {
	return a.run(ctx, a.decoder, latents, emit)
}

// EncodeNeed returns the memory that Encode takes on a card.
func (a Autoencoder) EncodeNeed(ctx context.Context, frames, height, width int) (nn.Need, error) {
	return a.need(ctx, a.EncoderGraphs(a.Weights.Precision, frames, height, width))
}

// DecodeNeed is EncodeNeed for Decode. The size is that of the pixels here too.
func (a Autoencoder) DecodeNeed(ctx context.Context, frames, height, width int) (nn.Need, error) {
	return a.need(ctx, a.DecoderGraphs(a.Weights.Precision, frames, height, width))
}

// need counts the weights of both directions, since the other's stay once they are loaded.
func (a Autoencoder) need(ctx context.Context, graphs []*graph.Graph) (nn.Need, error) {
	p := a.Weights.Precision
	need := nn.Need{Fixed: nn.Bytes(a.encoder(p, later, a.Scale(), a.Scale()).Params, a.decoder(p, later, 1, 1).Params)}
	for _, g := range graphs {
		need.Sized += nn.Bytes(g.Inputs[:1], g.Outputs)
	}
	scratch, err := a.Weights.Scratch(ctx, graphs...)
	need.Sized += nn.Bytes(graphs[0].Inputs[1:]) + scratch
	return need, err
}

// run feeds x to the graphs that build makes, as many frames at a time as each takes.
func (a Autoencoder) run(ctx context.Context, build builder, x tensor.Tensor, emit func(tensor.Tensor) error) error {
	s := nn.NewSession(a.Weights)
	defer s.Close()
	var caches []nn.Array
	done := 0
	stage := func(at position, until int) error {
		g := build(a.Weights.Precision, at, x.Shape[1], x.Shape[2])
		m := s.Compile(ctx, g.Graph)
		if at != later {
			caches = s.Zeros(m.Graph.Inputs[1:]...)
		}
		in, out := append(s.Zeros(m.Graph.Inputs[0]), caches...), s.Zeros(m.Graph.Outputs...)
		for i, input := range g.Inputs {
			if value, ok := g.constants[input]; ok {
				s.Write(in[i], value)
			}
		}
		frames := in[0].Shape[0]
		queue := func() {
			s.Write(in[0], x.Slice(done, done+frames))
			s.Run(ctx, m, "", out, in...)
			done += frames
		}
		queue()
		result := tensor.New(out[0].DType, out[0].Shape...)
		for more := true; more; {
			if err := s.Read(result, out[0]); err != nil {
				return err
			}
			// A card works on the next frames while the host deals with these.
			more = done < until
			if more {
				queue()
			}
			if err := emit(result); err != nil {
				return err
			}
		}
		return nil
	}

	if x.Shape[0] == 1 {
		return stage(only, 1)
	}
	if err := stage(first, 1); err != nil {
		return err
	}
	return stage(later, x.Shape[0])
}

// Sample returns mean + deviation·noise for the posterior that Encode gave, or its mean if noise is nil.
func (c Config) Sample(moments tensor.Tensor, noise []float32) tensor.Tensor {
	s := moments.Shape
	latents := tensor.New(tensor.F32, s[0], s[1], s[2], c.Channels)
	z, m := latents.Floats(), moments.Floats()
	for i := range z {
		at := i + i/c.Channels*c.Channels
		z[i] = m[at]
		if noise != nil {
			logVariance := min(max(m[at+c.Channels], -30), 20)
			z[i] += float32(math.Exp(float64(logVariance)/2)) * noise[i]
		}
	}
	return latents
}

// Normalize gives each channel of the latents a mean of 0 and the given deviation, in place.
func (c Config) Normalize(latents []float32, deviation float32) {
	for i, z := range latents {
		latents[i] = (z - c.Mean[i%c.Channels]) / c.Deviation[i%c.Channels] * deviation
	}
}

// Denormalize returns what Normalize would turn into latents.
func (c Config) Denormalize(latents tensor.Tensor, deviation float32) tensor.Tensor {
	out := tensor.New(tensor.F32, latents.Shape...)
	raw, z := out.Floats(), latents.Floats()
	cores.Split(len(z)/c.Channels, c.Channels, func(from, to int) {
		for at := from * c.Channels; at < to*c.Channels; at += c.Channels {
			for i, value := range z[at:][:c.Channels] {
				raw[at+i] = value*c.Deviation[i]/deviation + c.Mean[i]
			}
		}
	})
	return out
}
