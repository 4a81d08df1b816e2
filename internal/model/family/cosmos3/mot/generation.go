// Package mot is Cosmos 3's mixture of transformers: two towers of like layers, of which the first reads
// the text, and the second reads video and actions and attends to the first's keys and values too.
// Reference: Cosmos3OmniTransformer in diffusers.
package mot

import (
	"context"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A GenerationTower predicts the velocity of a noisy sequence.
type GenerationTower struct {
	Config
	Weights *nn.Weights
}

func (t GenerationTower) builder() builder { return t.Config.builder(t.Weights) }

// Work returns that of one pass after a text of so many tokens.
func (t GenerationTower) Work(s Sequence, text int) nn.Work {
	b := t.builder()
	return nn.Work{}.Add(1, b.time(), b.embed(s), b.head(s)).Add(t.Layers, b.generation(s, b.rows(text)))
}

// Stream makes so many layers pass through the device at each use, for the sessions that are opened later.
func (t GenerationTower) Stream(layers int) error {
	return t.Weights.Stream(layers, t.Layers, layerPrefix)
}

// Need returns the memory that a session takes on a card, with texts of these lengths and a pass for each over each sequence.
func (t GenerationTower) Need(ctx context.Context, texts []int, sequences ...Sequence) (nn.Need, error) {
	b, layers := t.builder(), int64(t.Layers)
	time := b.time()
	need, graphs := nn.Need{Layers: t.Layers}, []*graph.Graph{time}
	for i, s := range sequences {
		embed, head := b.embed(s), b.head(s)
		graphs = append(graphs, embed, head)
		need.Sized += nn.Bytes(embed.Inputs[1:], head.Inputs, head.Outputs)
		need.Sized += nn.Bytes(named(b.generation(s, 1), "shares"))
		for _, tokens := range texts {
			layer := b.generation(s, b.rows(tokens))
			graphs = append(graphs, layer)
			need.Layer = t.Weights.LayerBytes(t.Layers, layerPrefix, layer)
			need.Sized += nn.Bytes(named(layer, "cos", "sin", "keys"))
			if i == 0 {
				need.Fixed += layers * nn.Bytes(named(layer, "text_keys", "text_values"))
			}
		}
		if i == 0 {
			need.Fixed += nn.Bytes(time.Inputs, time.Outputs) + t.Weights.Bytes("", time, embed, head) + layers*need.Layer
		}
	}
	scratch, err := t.Weights.Scratch(ctx, graphs...)
	need.Sized += scratch
	return need, err
}

// named returns those of some inputs that g has.
func named(g *graph.Graph, names ...string) []*graph.Value {
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(v *graph.Value) bool { return !slices.Contains(names, v.Name) })
}

// A Session holds the texts and the sequences of one job on the device. Errors of the device are reported by Forward.
type Session struct {
	builder
	weights *nn.Weights
	s       *nn.Session

	time            nn.Module
	waves, embedded []nn.Array // its input and output
}

// Open returns a session, which the caller must close.
func (t GenerationTower) Open(ctx context.Context) *Session {
	b, s := t.builder(), nn.NewSession(t.Weights)
	time := s.Compile(ctx, b.time())
	return &Session{b, t.Weights, s, time, s.Zeros(time.Graph.Inputs...), s.Zeros(time.Graph.Outputs...)}
}

// Close frees the session's memory. On the host, the layers make way for the VAE.
func (p *Session) Close() error {
	layer := p.generation(Sequence{Frames: 1, Height: 1, Width: 1}, 1)
	for i := range p.Layers {
		p.weights.Evict(layerPrefix(i), layer)
	}
	return p.s.Close()
}

// A Text is a prompt's prefix on the device.
type Text struct {
	tokens     int
	prefix     tensor.Tensor
	keysValues []nn.Array // as far as they have been sent
}

// Text takes a prefix that [TextTower.Encode] gave, which may have been flattened since. It must not change.
func (p *Session) Text(prefix tensor.Tensor) *Text {
	tokens := prefix.Shape.Len() / (2 * p.Layers * p.KVHeads * p.HeadDim)
	prefix.Shape = tensor.Shape{2 * p.Layers, tokens, p.KVHeads, p.HeadDim}
	return &Text{tokens: tokens, prefix: prefix}
}

// keysValues returns the text's for one layer. A long text has hundreds of megabytes, so
// each layer's are sent when it first needs them, while the device works on the layer before.
func (p Pass) keysValues(layer int) []nn.Array {
	text := p.text
	for i := len(text.keysValues); i < 2*layer+2; i++ {
		part := text.prefix.Slice(i, i+1).To(p.precision)
		part.Shape = part.Shape[1:]
		if p.rows(text.tokens) == text.tokens {
			text.keysValues = append(text.keysValues, p.s.Constant(part))
		} else {
			text.keysValues = append(text.keysValues, p.s.Zeros(named(p.layer.Graph, "text_keys")...)...)
			p.s.WriteStart(text.keysValues[i], part)
		}
	}
	return text.keysValues[2*layer:][:2]
}

// A Workspace is a sequence with its arrays on the device. The passes of guidance take turns on one.
type Workspace struct {
	*Session
	sequence    Sequence
	embed, head nn.Module

	patches    tensor.Tensor   // the host's side of the first input: the controls, then the target
	velocities []tensor.Tensor // and of the outputs

	in, domainOut, shares, tokens, out []nn.Array
}

// Workspace prepares a sequence, with its controls' latents.
func (p *Session) Workspace(ctx context.Context, s Sequence, controls [][]float32) (*Workspace, error) {
	embed, head := p.embed(s), p.head(s)
	w := &Workspace{
		Session: p, sequence: s, embed: p.s.Compile(ctx, embed), head: p.s.Compile(ctx, head),
		patches:   tensor.New(tensor.F32, s.allPatches(), p.patchDim()),
		in:        p.s.Zeros(embed.Inputs[1:]...),
		tokens:    p.s.Zeros(embed.Outputs...),
		domainOut: p.s.Zeros(head.Inputs[1:]...),
		out:       p.s.Zeros(head.Outputs...),
	}
	for _, out := range head.Outputs {
		w.velocities = append(w.velocities, tensor.New(tensor.F32, out.Shape...))
	}
	for i, control := range controls {
		p.patchify(w.video(i), control, s)
	}
	if s.separateControls() {
		var shares []float32
		for i, weight := range s.Weights {
			if i == 0 {
				weight--
			}
			shares = append(shares, slices.Repeat([]float32{weight}, p.Heads*p.HeadDim)...)
		}
		w.shares = []nn.Array{p.s.Upload(tensor.Of(shares, s.Controls, p.Heads*p.HeadDim))}
	}
	if s.Actions > 0 {
		if err := w.writeDomain(p.actionIn(), w.in[2:]); err != nil {
			return nil, err
		}
	}
	if s.noisyActions() {
		return w, w.writeDomain(p.actionOut(), w.domainOut)
	}
	return w, nil
}

// video returns the patches from the start of the sequence's video i.
func (w *Workspace) video(i int) []float32 {
	return w.patches.Floats()[i*w.sequence.Frames*w.sequence.patches()*w.patchDim():]
}

func (w *Workspace) writeDomain(l domainLinear, to []nn.Array) error {
	weight, bias, err := l.read(w.weights.Source, w.sequence.Domain)
	if err != nil {
		return err
	}
	w.s.Write(to[0], weight)
	w.s.Write(to[1], bias)
	return nil
}

// SetInput sends the device the target's latents and the actions [actions, action dim] for the passes that follow,
// and their timestep from 0 to 1000. With no latents, the passes take those that are in the port.
func (w *Workspace) SetInput(latents, actions []float32, timestep float64) {
	s := w.sequence
	if len(latents) > 0 {
		w.patchify(w.video(s.Controls), latents, s)
		w.s.Write(w.in[0], w.patches)
	}
	if s.Actions > 0 {
		w.s.Write(w.in[1], tensor.Of(actions, s.Actions, w.ActionDim))
	}
	w.s.Write(w.waves[0], w.sinusoids(timestep))
}

// Ports returns those for the target's latents, or nil if all of them are given.
func (w *Workspace) Ports() *nn.Ports {
	s := w.sequence
	if s.Clean == s.Frames {
		return nil
	}
	controls := s.Controls * s.Frames * s.patches()
	w.s.WriteStart(w.in[0], w.patches.Slice(0, controls))
	toInput, fromOut := w.boxes(s, 0), w.boxes(s, s.Clean)
	for i, box := range fromOut {
		toInput[i].To.Offset += controls * w.patchDim()
		fromOut[i].To, fromOut[i].From = box.From, box.To
	}
	return w.s.Ports(w.in[0], w.out[0], toInput, fromOut)
}

// A Pass is a sequence after a text.
type Pass struct {
	*Workspace
	text        *Text
	layer       nn.Module
	rope, count []nn.Array
}

// After returns the pass over w that follows a text.
func (w *Workspace) After(ctx context.Context, text *Text) Pass {
	cos, sin := w.rope(w.positions(w.sequence, text.tokens))
	layer := w.s.Compile(ctx, w.generation(w.sequence, w.rows(text.tokens)))
	pass := Pass{Workspace: w, text: text, layer: layer, rope: []nn.Array{w.s.Upload(cos), w.s.Upload(sin)}}
	if w.padded {
		pass.count = []nn.Array{w.s.Upload(tensor.Of([]float32{float32(w.sequence.attended() + text.tokens)}, 1))}
	}
	return pass
}

// Forward writes to v the velocity of the workspace's input: that of the target's latents, and then that of any
// noisy actions. Clean frames have none. With no v, it leaves that in the port. Forward calls tick after each layer.
func (p Pass) Forward(ctx context.Context, v []float32, tick func()) error {
	s := p.sequence
	frame := s.Height * s.Width * p.Channels
	video := s.Frames * frame
	p.s.Run(ctx, p.time, "", p.embedded, p.waves...)
	p.s.Run(ctx, p.embed, "", p.tokens, slices.Concat(p.embedded, p.in)...)

	for i := 0; i < p.Layers && p.s.Err() == nil; i++ {
		p.s.Run(ctx, p.layer, layerPrefix(i), nil, slices.Concat(p.tokens, p.rope, p.keysValues(i), p.count, p.shares)...)
		tick()
	}

	p.s.Run(ctx, p.head, "", p.out, slices.Concat(p.tokens, p.domainOut)...)
	if v == nil {
		return p.s.Err()
	}
	for i, out := range p.out {
		if err := p.s.Read(p.velocities[i], out); err != nil {
			return err
		}
	}
	clear(v[:s.Clean*frame])
	if s.Clean < s.Frames {
		p.unpatchify(v[s.Clean*frame:video], p.velocities[0].Floats(), s)
	}
	if s.noisyActions() {
		copy(v[video:], p.velocities[len(p.velocities)-1].Floats())
	}
	return nil
}
