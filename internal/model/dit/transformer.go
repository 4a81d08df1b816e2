// Package dit is the diffusion transformer of Cosmos-Predict2, Predict2.5 and Anima.
// Reference: CosmosTransformer3DModel in diffusers.
package dit

import (
	"context"
	"math"
	"slices"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A Transformer is a config with its weights.
type Transformer struct {
	Config
	Weights *nn.Weights
}

func (t Transformer) builder(clip Clip) builder { return t.newBuilder(t.Weights.Precision, clip) }

// A Session runs the transformer on latents of one size.
type Session struct {
	builder
	clip  Clip
	s     *nn.Session
	folds bool // a text's padding into one row

	patches, waves, result tensor.Tensor // the host's side of in and out

	embed, head nn.Module
	in          []nn.Array // of embed
	embedded    []nn.Array // its outputs
	rope        []nn.Array
	out         []nn.Array    // of head
	shared      *sharedPrefix // nil unless passes share it
}

// Open returns a session, which the caller must close.
func (t Transformer) Open(ctx context.Context, clip Clip) *Session {
	b, s := t.builder(clip), nn.NewSession(t.Weights)
	embed, head := s.Compile(ctx, b.embed()), s.Compile(ctx, b.head())
	cos, sin := t.rope(clip)
	return &Session{
		builder: b, clip: clip, s: s, folds: !t.Weights.Device.FixedShapes(), embed: embed, head: head,
		patches:  tensor.New(tensor.F32, embed.Graph.Inputs[0].Shape...),
		waves:    tensor.New(tensor.F32, embed.Graph.Inputs[1].Shape...),
		result:   tensor.New(tensor.F32, head.Graph.Outputs[0].Shape...),
		in:       s.Zeros(embed.Graph.Inputs...),
		embedded: s.Zeros(embed.Graph.Outputs...),
		rope:     []nn.Array{s.Upload(cos), s.Upload(sin)},
		out:      s.Zeros(head.Graph.Outputs...),
	}
}

// Need returns the memory that a session takes on a card, with so many texts of a length.
func (t Transformer) Need(ctx context.Context, clip Clip, texts, length int) (nn.Need, error) {
	b := t.builder(clip)
	embed, head, text, blocks := b.embed(), b.head(), b.text(length), b.blocks(length)
	layers, layer, rope := int64(t.Layers), t.Weights.LayerBytes(t.Layers, blockPrefix, text, blocks[0]), int64(4*b.frames*b.patches*t.HeadDim)
	perText := nn.Bytes(text.Inputs) + layers*nn.Bytes(text.Outputs)
	tokens, modulations := embed.Outputs[:1], embed.Outputs[1:]
	scratch, err := t.Weights.Scratch(ctx, append(blocks, embed, head, text)...)
	return nn.Need{
		Fixed:  t.Weights.Bytes("", embed, head) + nn.Bytes(modulations) + layers*layer + int64(texts)*perText,
		Sized:  nn.Bytes(embed.Inputs, tokens, head.Outputs) + rope + scratch,
		Layers: t.Layers, Layer: layer,
	}, err
}

// Work returns that of one pass, with a text of a length.
func (t Transformer) Work(clip Clip, length int) nn.Work {
	b := t.builder(clip)
	work := nn.Work{}.Add(1, b.embed(), b.head())
	for _, k := range b.kinds() {
		work = work.Add(1, b.block(k, length, false))
	}
	return work
}

// Stream makes so many blocks pass through the device at each use, for the sessions that are opened later.
func (t Transformer) Stream(blocks int) error { return t.Weights.Stream(blocks, t.Layers, blockPrefix) }

// Close frees the session's memory, and that of its texts.
func (p *Session) Close() error { return p.s.Close() }

// A Text is a prompt, ready for cross-attention.
type Text struct {
	blocks     []nn.Module // of each layer; those of a kind are one program
	fromText   nn.Module   // the first block after its shared prefix
	bias       []nn.Array
	keysValues [][]nn.Array // of each block
}

// Text prepares a text encoder's states [tokens, dim], padded with rows of zeros to the given length.
// With no tokens it is all zeros. Errors are reported by Forward.
//
// The padding is not masked. Its keys and values are zero, but it takes softmax weight, so
// dropping it would be wrong. One such row with a bias of ln n weighs exactly as much as n.
// A device with fixed shapes gets all the rows instead, and so one block for every prompt, with no bias.
func (p *Session) Text(ctx context.Context, states []float32, length int) Text {
	var text Text
	rows := len(states) / p.TextDim
	length = max(length, rows)
	if p.folds {
		bias := make([]float32, rows)
		if padding := length - rows; padding > 0 {
			bias = append(bias, float32(math.Log(float64(padding))))
		}
		length, text.bias = len(bias), []nn.Array{p.s.Upload(tensor.Of(bias, 1, 1, len(bias)))}
	}
	programs := map[kind]nn.Module{}
	for _, k := range p.distinctKinds() {
		programs[k] = p.s.Compile(ctx, p.block(k, length, p.folds))
	}
	for _, k := range p.kinds() {
		text.blocks = append(text.blocks, programs[k])
	}
	if p.shared != nil {
		text.fromText = p.s.Compile(ctx, p.fromText(length))
	}
	project := p.s.Compile(ctx, p.text(length))
	x := p.s.Zeros(project.Graph.Inputs...)[0]
	p.s.WriteStart(x, tensor.Of(states, rows, p.TextDim))
	for i := range p.Layers {
		text.keysValues = append(text.keysValues, p.s.Call(ctx, project, blockPrefix(i), x))
	}
	return text
}

// SetInput sends the device the latents for the passes that follow, and the timestep of each of their frames.
// With no latents, the passes take those that are in the port.
func (p *Session) SetInput(x []float32, times []float64) {
	if x != nil {
		p.patchify(p.patches.Floats(), x, p.clip)
		p.s.Write(p.in[0], p.patches)
	}
	p.sinusoids(p.waves.Floats(), times)
	p.s.Write(p.in[1], p.waves)
	if p.shared != nil {
		p.shared.computed = false
	}
}

// Ports returns those for the latents. It sets the masks, which lie among them.
func (p *Session) Ports() *nn.Ports {
	given := p.patches.Slice(0, p.clip.Context)
	p.patchify(given.Floats(), make([]float32, p.clip.Context*p.clip.Height*p.clip.Width*p.OutChannels), p.clip)
	p.s.WriteStart(p.in[0], given)
	toInput, fromOut := p.boxes(p.clip)
	return p.s.Ports(p.in[0], p.out[0], toInput, fromOut)
}

// Forward writes to out the network's output for the input and a text. With no out, it leaves that in the port.
// It calls tick after each block.
func (p *Session) Forward(ctx context.Context, out []float32, text Text, tick func()) error {
	p.firstBlock(ctx, text)
	tick()
	for i := 1; i < p.Layers && p.s.Err() == nil; i++ {
		p.runBlock(ctx, i, text)
		tick()
	}
	p.s.Run(ctx, p.head, "", p.out, p.embedded[0], p.modulation(p.Layers))
	if out == nil {
		return p.s.Err()
	}
	if err := p.s.Read(p.result, p.out[0]); err != nil {
		return err
	}
	p.unpatchify(out, p.result.Floats(), p.clip)
	return nil
}

func (p *Session) runBlock(ctx context.Context, i int, text Text) {
	p.s.Run(ctx, text.blocks[i], blockPrefix(i), nil, slices.Concat([]nn.Array{p.embedded[0], p.modulation(i)}, p.rope, text.keysValues[i], text.bias)...)
}

// modulation returns that of a block. The head's follows the last block's.
func (p *Session) modulation(block int) nn.Array { return p.embedded[1+block] }
