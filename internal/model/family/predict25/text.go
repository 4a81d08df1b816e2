package predict25

import (
	"context"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/tokenizer"
)

// systemMessage is the one that the model was trained with.
const systemMessage = "You are a helpful assistant who will provide prompts to an image generator."

// chat returns the messages for a text, and the template's other variables.
func chat(text string) ([]tokenizer.Message, map[string]any) {
	return []tokenizer.Message{{Role: "system", Parts: []tokenizer.Part{{Type: "text", Text: systemMessage}}}, {Role: "user", Parts: []tokenizer.Part{{Type: "text", Text: text}}}},
		map[string]any{"add_generation_prompt": false, "add_vision_id": false}
}

// Tokenize gives a chat, padded to the job's sequence length. Nothing masks the padding, so its states are part of the text.
func (m *model) Tokenize(s family.Spec, negative bool) (p family.Prompt, err error) {
	text, _ := s.Text(negative)
	rendered, err := m.tokenizer.Chat(chat(text))
	if err != nil {
		return p, err
	}
	ids := p.Truncate(m.tokenizer, m.tokenizer.Encode(rendered), s.MaxTokens, 0)
	padding := slices.Repeat([]int{m.tokenizer.Pad}, s.MaxTokens-len(ids))
	if m.tokenizer.PadLeft && s.Recipe == diffusersRecipe { // NVIDIA's code always pads at the end
		p.Tokens = slices.Concat(padding, ids)
	} else {
		p.Tokens = slices.Concat(ids, padding)
	}
	return p, nil
}

func (m *model) TextEncoder(on *family.Device) family.TextEncoder {
	return &textEncoder{
		qwen:       llm.Model{Config: m.qwen.Config, Weights: on.Place(m.qwen.Weights)},
		projection: projection{Weights: on.Place(m.Weights), layers: m.qwen.Config.Layers, in: m.qwen.Config.Dim, out: m.Config.TextDim},
	}
}

// A textEncoder gives the projected states [sequence length, the transformer's text dim].
type textEncoder struct {
	qwen       llm.Model
	projection projection
}

func (e *textEncoder) Layers() int { return e.qwen.Layers }

func (e *textEncoder) Stream(layers int) error {
	e.qwen.Kept = e.qwen.Layers - layers
	return nil
}

func (e *textEncoder) Need(_ context.Context, c family.Chunk) (nn.Need, error) {
	need, g := e.qwen.Need(), e.projection.graph(c.MaxTokens)
	need.Fixed += nn.Bytes(g.Params, g.Params, g.Inputs, g.Outputs) // a layer's columns arrive before the last one's leave
	return need, nil
}

func (e *textEncoder) Graphs(c family.Chunk) []*graph.Graph {
	return append(e.qwen.Graphs(e.qwen.Weights.Precision, c.MaxTokens, c.MaxTokens), e.projection.graph(c.MaxTokens))
}

func (e *textEncoder) Work(c family.Chunk) nn.Work {
	return e.qwen.Work(c.MaxTokens).Add(e.qwen.Layers, e.projection.graph(c.MaxTokens))
}

func (e *textEncoder) Size(p family.Prompt) (rows int, bytes int64) {
	return e.qwen.Rows(len(p.Tokens)), int64(4 * len(p.Tokens) * e.projection.out)
}

func (e *textEncoder) Encode(ctx context.Context, prompts []family.Prompt, tick func()) ([]tensor.Tensor, error) {
	tokens, sums := make([][]int, len(prompts)), make([]tensor.Tensor, len(prompts))
	for i, p := range prompts {
		tokens[i], sums[i] = p.Tokens, tensor.New(tensor.F32, len(p.Tokens), e.projection.out)
	}
	session, err := e.projection.open()
	if err != nil {
		return nil, err
	}
	defer session.Close()
	err = e.qwen.EachLayer(ctx, tokens, tick, func(layer, prompt int, states tensor.Tensor) error {
		standardise(states)
		return session.add(ctx, sums[prompt], layer, states)
	})
	if err != nil {
		return nil, err
	}
	for _, sum := range sums {
		session.finish(sum)
	}
	return sums, nil
}
