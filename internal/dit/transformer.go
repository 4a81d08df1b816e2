// Package dit is the Cosmos-Predict2 diffusion transformer, for images and for video.
// Reference: CosmosTransformer3DModel in diffusers.
package dit

import (
	"context"
	"math"
	"slices"

	"cosmos/internal/nn"
	"cosmos/internal/tensor"
)

// A Transformer is a config with its weights.
type Transformer struct {
	Config
	Weights *nn.Weights
}

// A Session runs the transformer on latents of one size.
type Session struct {
	builder
	clip Clip
	s    *nn.Session

	embed, head nn.Module
	patches     tensor.Tensor
	in          []nn.Array // of embed
	embedded    []nn.Array
	rope        []nn.Array
	out         []nn.Array // of head
}

// Open returns a session, which the caller must close.
func (t Transformer) Open(ctx context.Context, clip Clip) *Session {
	b, s := builder{t.Config, t.Weights.Precision, clip.Frames, clip.patches()}, nn.NewSession(t.Weights)
	embed, head := s.Compile(ctx, b.embed()), s.Compile(ctx, b.head())
	cos, sin := t.rope(clip)
	return &Session{
		builder: b, clip: clip, s: s, embed: embed, head: head,
		patches:  tensor.New(tensor.F32, embed.Graph.Inputs[0].Shape...),
		in:       s.Zeros(embed.Graph.Inputs...),
		embedded: s.Zeros(embed.Graph.Outputs...),
		rope:     []nn.Array{s.Upload(cos), s.Upload(sin)},
		out:      s.Zeros(head.Graph.Outputs...),
	}
}

// Close frees the session's memory, and that of its texts.
func (p *Session) Close() error { return p.s.Close() }

// A Text is a prompt, ready for cross-attention.
type Text struct {
	block      nn.Module
	bias       []nn.Array
	keysValues [][]nn.Array // of each block
}

// Text prepares T5's states [tokens, dim], padded with rows of zeros to the given length.
// With no tokens it is all zeros. Errors are reported by Forward.
//
// The padding is not masked. Its keys and values are zero, but it takes softmax weight, so
// dropping it would be wrong. One such row with a bias of ln n weighs exactly as much as n.
func (p *Session) Text(ctx context.Context, states []float32, length int) Text {
	bias := make([]float32, len(states)/p.TextDim)
	if padding := length - len(bias); padding > 0 {
		states = slices.Concat(states, make([]float32, p.TextDim))
		bias = append(bias, float32(math.Log(float64(padding))))
	}
	rows := len(bias)
	text := Text{block: p.s.Compile(ctx, p.block(rows)), bias: []nn.Array{p.s.Upload(tensor.Of(bias, 1, 1, rows))}}
	project, x := p.s.Compile(ctx, p.text(rows)), p.s.Upload(tensor.Of(states, rows, p.TextDim))
	for i := range p.Layers {
		text.keysValues = append(text.keysValues, p.s.Call(ctx, project, blockPrefix(i), x))
	}
	return text
}

// Forward writes to out the network's output for latents x, whose frames are at the given
// timesteps. It calls tick after each block.
func (p *Session) Forward(ctx context.Context, out, x []float32, times []float64, text Text, tick func()) error {
	p.patchify(p.patches.Floats(), x, p.clip)
	p.s.Write(p.in[0], p.patches)
	p.s.Write(p.in[1], p.sinusoids(times))

	p.s.Run(ctx, p.embed, "", p.embedded, p.in...)
	for i := 0; i < p.Layers && p.s.Err() == nil; i++ {
		p.s.Run(ctx, text.block, blockPrefix(i), nil, slices.Concat(p.embedded, p.rope, text.bias, text.keysValues[i])...)
		tick()
	}
	p.s.Run(ctx, p.head, "", p.out, p.embedded...)

	patches, err := p.s.Download(p.out[0])
	if err != nil {
		return err
	}
	p.unpatchify(out, patches.Floats(), p.clip)
	return nil
}
