package anima

import (
	"context"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/model/llm"
)

func (m *model) TextEncoder(on *family.Device) family.TextEncoder {
	return &textEncoder{
		qwen:    llm.Model{Config: m.qwen.Config, Weights: on.Place(m.qwen.Weights)},
		adapter: m.adapter.Config, weights: on.Place(m.adapter.Weights),
	}
}

// A textEncoder is Qwen3 and then the adapter. It gives a row [dim] for each of a prompt's queries.
type textEncoder struct {
	qwen    llm.Model
	adapter adapterConfig
	weights *nn.Weights // the adapter's
}

func (e *textEncoder) Layers() int { return e.qwen.Layers + e.adapter.Layers }

// Stream takes Qwen3's layers first.
func (e *textEncoder) Stream(layers int) error {
	e.qwen.Kept = max(e.qwen.Layers-layers, 0)
	return e.weights.Stream(max(layers-e.qwen.Layers, 0), e.adapter.Layers, blockPrefix)
}

func (e *textEncoder) Need(context.Context, family.Chunk) (nn.Need, error) {
	need, graphs := e.qwen.Need(), e.adapter.graphs(e.weights.Precision, 1)
	block := e.weights.LayerBytes(e.adapter.Layers, blockPrefix, graphs[0])
	need.Fixed += int64(e.adapter.Layers)*block + e.weights.Bytes("", graphs[1:]...)
	need.Layers, need.Layer = e.Layers(), min(need.Layer, block)
	return need, nil
}

func (e *textEncoder) Graphs(c family.Chunk) []*graph.Graph {
	graphs := e.qwen.Graphs(e.weights.Precision, 1, c.MaxTokens)
	for rows := nn.PaddedLength(1); rows <= nn.PaddedLength(c.MaxTokens); rows = nn.PaddedLength(rows + 1) {
		graphs = append(graphs, e.adapter.graphs(e.weights.Precision, rows)...)
	}
	return graphs
}

func (e *textEncoder) Work(c family.Chunk) nn.Work {
	tokens := c.GuessTokens()
	return e.qwen.Work(tokens).Add(e.adapter.Layers, e.adapter.blockGraph(e.weights.Precision, e.qwen.Rows(tokens)))
}

func (e *textEncoder) Size(p family.Prompt) (rows int, bytes int64) {
	return e.qwen.Rows(max(len(p.Tokens), len(p.Queries))), int64(4 * len(p.Queries) * e.adapter.TargetDim)
}

func (e *textEncoder) Encode(ctx context.Context, prompts []family.Prompt, tick func()) ([]tensor.Tensor, error) {
	sources, err := e.read(ctx, prompts, tick)
	if err != nil {
		return nil, err
	}
	s := nn.NewSession(e.weights)
	defer s.Close()
	modules, passes := map[int][]nn.Module{}, make([]pass, len(prompts))
	for i, p := range prompts {
		rows, _ := e.Size(p)
		if modules[rows] == nil {
			for _, g := range e.adapter.graphs(e.weights.Precision, rows) {
				modules[rows] = append(modules[rows], s.Compile(ctx, g))
			}
		}
		if passes[i], err = e.prepare(ctx, s, modules[rows], p, sources[i]); err != nil {
			return nil, err
		}
	}

	for layer := 0; layer < e.adapter.Layers && s.Err() == nil; layer++ {
		for _, p := range passes {
			s.Run(ctx, p.block, blockPrefix(layer), nil, p.inputs...)
		}
		tick()
	}

	texts := make([]tensor.Tensor, len(prompts))
	for i, p := range passes {
		states, err := s.Download(s.Call(ctx, p.out, "", p.inputs[0])[0])
		if err != nil {
			return nil, err
		}
		texts[i] = states.Slice(0, len(prompts[i].Queries))
		weigh(texts[i], prompts[i].Weights)
	}
	return texts, nil
}

// read returns Qwen3's last states for each prompt. One with no tokens has a row of zeros, as in diffusers.
func (e *textEncoder) read(ctx context.Context, prompts []family.Prompt, tick func()) ([]tensor.Tensor, error) {
	var tokens [][]int
	for _, p := range prompts {
		if len(p.Tokens) > 0 {
			tokens = append(tokens, p.Tokens)
		}
	}
	states, err := e.qwen.Encode(ctx, tokens, tick)
	if err != nil {
		return nil, err
	}
	for i, p := range prompts {
		if len(p.Tokens) == 0 {
			states = slices.Insert(states, i, tensor.New(tensor.F32, 1, e.qwen.Dim))
		}
	}
	return states, nil
}

// A pass takes one prompt through the adapter.
type pass struct {
	block, out nn.Module
	inputs     []nn.Array // of the block, the target first
}

// prepare uploads a prompt. modules are those of [adapterConfig.graphs].
func (e *textEncoder) prepare(ctx context.Context, s *nn.Session, modules []nn.Module, p family.Prompt, states tensor.Tensor) (pass, error) {
	rows, _ := e.Size(p)
	embedded, err := llm.Embed(e.weights.Source, embeddingName, p.Queries, rows)
	if err != nil {
		return pass{}, err
	}
	target := s.Upload(embedded)
	for _, project := range modules[2:] {
		target = s.Call(ctx, project, "", target)[0]
	}
	source := tensor.New(tensor.F32, rows, e.adapter.SourceDim)
	copy(source.Data, states.Data)
	cos, sin := llm.RoPE(rows, e.adapter.headDim(), ropeTheta, llm.InOrder)
	count := func(n int) nn.Array { return s.Upload(tensor.Of([]float32{float32(n)}, 1)) }

	inputs := []nn.Array{target, s.Upload(source), count(states.Shape[0]), s.Upload(cos), s.Upload(sin)}
	if e.adapter.SelfAttention {
		inputs = append(inputs, count(len(p.Queries)))
	}
	return pass{modules[0], modules[1], inputs}, nil
}

// weigh multiplies each row of a text by its weight, if there are any.
func weigh(text tensor.Tensor, weights []float32) {
	for i, weight := range weights {
		row := text.Slice(i, i+1).Floats()
		for j := range row {
			row[j] *= weight
		}
	}
}
