package anima

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// An adapterConfig describes AnimaTextConditioner in diffusers. Its queries, the target,
// are the embedded T5 tokens of a prompt. They attend to the source, which is Qwen3's states.
type adapterConfig struct {
	Vocabulary    int     `json:"target_vocab_size"`
	SourceDim     int     `json:"source_dim"`
	TargetDim     int     `json:"target_dim"`
	Dim           int     `json:"model_dim"`
	Layers        int     `json:"num_layers"`
	Heads         int     `json:"num_attention_heads"`
	MLPRatio      float64 `json:"mlp_ratio"`
	SelfAttention bool    `json:"use_self_attention"`
	LayerNorm     bool    `json:"use_layer_norm"`
	PadTo         int     `json:"min_sequence_length"`
}

const (
	eps           = 1e-6
	ropeTheta     = 10000
	embeddingName = "embed.weight" // read on the host
)

func parseAdapterConfig(data []byte) (adapterConfig, error) {
	c := adapterConfig{
		Vocabulary: 32128, SourceDim: 1024, TargetDim: 1024, Dim: 1024, Layers: 6, Heads: 16, MLPRatio: 4, SelfAttention: true, PadTo: 512,
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, err
	}
	c.PadTo = max(c.PadTo, 1) // every text has its end token
	err := nn.CheckBounds(
		nn.Width("target_vocab_size", c.Vocabulary), nn.Width("source_dim", c.SourceDim), nn.Width("target_dim", c.TargetDim),
		nn.Width("model_dim", c.Dim), nn.Width("model_dim times mlp_ratio", c.hiddenDim()), nn.Width("min_sequence_length", c.PadTo),
		nn.Count("num_layers", c.Layers), nn.Count("num_attention_heads", c.Heads),
	)
	switch {
	case err != nil:
		return c, err
	case c.Dim%(2*c.Heads) != 0:
		return c, fmt.Errorf("model_dim is %d, but must give each of %d heads an even width", c.Dim, c.Heads)
	case c.LayerNorm:
		return c, errors.New("use_layer_norm is true, but must be false")
	}
	return c, nil
}

func (c adapterConfig) headDim() int   { return c.Dim / c.Heads }
func (c adapterConfig) hiddenDim() int { return int(float64(c.Dim) * c.MLPRatio) }

func blockPrefix(i int) string { return fmt.Sprintf("blocks.%d.", i) }

// Layout lists the adapter's tensors.
func (c adapterConfig) Layout() nn.Layout {
	layout := nn.Layout{embeddingName: {c.Vocabulary, c.TargetDim}}
	block := c.blockGraph(tensor.F32, 1)
	for i := range c.Layers {
		layout.Add(blockPrefix(i), block)
	}
	for _, g := range c.graphs(tensor.F32, 1)[1:] {
		layout.Add("", g)
	}
	return layout
}

// A sequence is states [rows, dim], of which the first count are a prompt's and the rest are padding.
type sequence struct{ states, count *graph.Value }

// A block is AnimaTextConditionerBlock.
type block struct {
	selfNorm, crossNorm, mlpNorm nn.RMSNorm
	self                         *attention // may be nil
	cross                        attention
	up, down                     nn.Linear
}

func (c adapterConfig) newBlock(p graph.Scope) block {
	b := block{
		crossNorm: nn.NewRMSNorm(p.Sub("norm_cross_attn"), c.Dim, eps),
		cross:     c.newAttention(p.Sub("cross_attn"), c.SourceDim),
		mlpNorm:   nn.NewRMSNorm(p.Sub("norm_mlp"), c.Dim, eps),
		up:        nn.NewLinearWithBias(p.At("mlp", 0), c.Dim, c.hiddenDim()),
		down:      nn.NewLinearWithBias(p.At("mlp", 2), c.hiddenDim(), c.Dim),
	}
	if c.SelfAttention {
		b.selfNorm = nn.NewRMSNorm(p.Sub("norm_self_attn"), c.Dim, eps)
		b.self = new(c.newAttention(p.Sub("self_attn"), c.Dim))
	}
	return b
}

// forward returns the target's next states. Both sequences count their positions from 0.
func (b block) forward(target, source sequence, cos, sin *graph.Value) *graph.Value {
	x := target.states
	if b.self != nil {
		h := b.selfNorm.Forward(x)
		x = x.Add(b.self.forward(h, sequence{h, target.count}, cos, sin))
	}
	x = x.Add(b.cross.forward(b.crossNorm.Forward(x), source, cos, sin))
	return x.Add(b.down.ForwardF32(b.up.Forward(b.mlpNorm.Forward(x)).Activate(graph.GELU)))
}

type attention struct {
	q, k, v, out nn.Linear
	qNorm, kNorm nn.RMSNorm
	headDim      int
}

func (c adapterConfig) newAttention(p graph.Scope, contextDim int) attention {
	return attention{
		q:       nn.NewLinear(p.Sub("q_proj"), c.Dim, c.Dim),
		k:       nn.NewLinear(p.Sub("k_proj"), contextDim, c.Dim),
		v:       nn.NewLinear(p.Sub("v_proj"), contextDim, c.Dim),
		out:     nn.NewLinear(p.Sub("o_proj"), c.Dim, c.Dim),
		qNorm:   nn.NewRMSNorm(p.Sub("q_norm"), c.headDim(), eps),
		kNorm:   nn.NewRMSNorm(p.Sub("k_norm"), c.headDim(), eps),
		headDim: c.headDim(),
	}
}

func (a attention) forward(x *graph.Value, context sequence, cos, sin *graph.Value) *graph.Value {
	rows := x.Shape[0]
	q := a.qNorm.Forward(a.q.Forward(x).Reshape(rows, -1, a.headDim)).RoPE(cos, sin)
	k := a.kNorm.Forward(a.k.Forward(context.states).Reshape(rows, -1, a.headDim)).RoPE(cos, sin)
	v := a.v.Forward(context.states).Reshape(rows, -1, a.headDim)
	heads := q.PaddedAttention(k, v, context.count, float32(1/math.Sqrt(float64(a.headDim))))
	return a.out.ForwardF32(heads.Reshape(rows, -1))
}

// graphs returns those for one number of rows: the block, the last layers, and the first if there is one.
func (c adapterConfig) graphs(precision tensor.DType, rows int) []*graph.Graph {
	graphs := []*graph.Graph{c.blockGraph(precision, rows), c.outGraph(precision, rows)}
	if c.Dim != c.TargetDim {
		graphs = append(graphs, c.inGraph(precision, rows))
	}
	return graphs
}

func (c adapterConfig) inGraph(precision tensor.DType, rows int) *graph.Graph {
	g := graph.New(fmt.Sprint("adapter.in.", rows), precision)
	project := nn.NewLinearWithBias(g.Scope().Sub("in_proj"), c.TargetDim, c.Dim)
	g.Output(project.ForwardF32(g.Input("embedded", tensor.F32, rows, c.TargetDim)))
	return g
}

// blockGraph updates the target. The source is padded to the same rows, so that a device with fixed shapes compiles few programs.
func (c adapterConfig) blockGraph(precision tensor.DType, rows int) *graph.Graph {
	g := graph.New(fmt.Sprint("adapter.block.", rows), precision)
	target := sequence{states: g.Input("target", tensor.F32, rows, c.Dim)}
	source := sequence{g.Input("source", tensor.F32, rows, c.SourceDim), g.Input("source_count", tensor.F32, 1)}
	cos, sin := g.Input("cos", tensor.F32, rows, c.headDim()/2), g.Input("sin", tensor.F32, rows, c.headDim()/2)
	if c.SelfAttention {
		target.count = g.Input("target_count", tensor.F32, 1)
	}
	g.Update(target.states, c.newBlock(g.Scope()).forward(target, source, cos, sin))
	return g
}

func (c adapterConfig) outGraph(precision tensor.DType, rows int) *graph.Graph {
	g := graph.New(fmt.Sprint("adapter.out.", rows), precision)
	project := nn.NewLinearWithBias(g.Scope().Sub("out_proj"), c.Dim, c.TargetDim)
	norm := nn.NewRMSNorm(g.Scope().Sub("norm"), c.TargetDim, eps)
	g.Output(norm.Forward(project.ForwardF32(g.Input("target", tensor.F32, rows, c.Dim))))
	return g
}
