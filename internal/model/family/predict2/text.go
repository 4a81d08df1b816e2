package predict2

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/t5"
)

func (m *model) Tokenize(s family.Spec, negative bool) (p family.Prompt, err error) {
	text, key := s.Text(negative)
	if negative && text == "" && s.ZeroEmptyText {
		return p, nil
	}
	if m.world != "" {
		m.warnOfUnknownWords(&p, text)
	} else if err := p.CheckUnknown(m.tokenizer, s, key, text); err != nil {
		return p, err
	}
	p.Tokens = p.Truncate(m.tokenizer, m.tokenizer.Encode(text), s.MaxTokens, 1)
	return p, nil
}

// warnOfUnknownWords warns of the words that lie outside a model's small world.
func (m *model) warnOfUnknownWords(p *family.Prompt, text string) {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number, unicode.Symbol) })
	words = slices.DeleteFunc(words, func(word string) bool { return !slices.Contains(m.tokenizer.Encode(word), m.tokenizer.Unknown()) })
	if len(words) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("this model does not know %.200q; its world is %s", strings.Join(words, ", "), m.world))
	}
}

func (m *model) TextEncoder(on *family.Device) family.TextEncoder {
	return textEncoder{t5.Encoder{Config: m.t5.Config, Weights: on.Place(m.t5.Weights)}}
}

// A textEncoder gives T5's states [tokens, dim].
type textEncoder struct{ t5 t5.Encoder }

func (e textEncoder) Layers() int { return e.t5.Layers }

func (e textEncoder) Stream(layers int) error { return e.t5.Stream(layers) }

func (e textEncoder) Need(context.Context, family.Chunk) (nn.Need, error) { return e.t5.Need(), nil }

func (e textEncoder) Graphs(c family.Chunk) []*graph.Graph {
	return e.t5.Graphs(e.t5.Weights.Precision, c.MaxTokens)
}

func (e textEncoder) Work(c family.Chunk) nn.Work { return e.t5.Work(c.GuessTokens()) }

func (e textEncoder) Size(p family.Prompt) (rows int, bytes int64) {
	return e.t5.Rows(len(p.Tokens)), int64(4 * len(p.Tokens) * e.t5.Dim)
}

func (e textEncoder) Encode(ctx context.Context, prompts []family.Prompt, tick func()) ([]tensor.Tensor, error) {
	tokens := make([][]int, len(prompts))
	for i, p := range prompts {
		tokens[i] = p.Tokens
	}
	return e.t5.Encode(ctx, tokens, tick)
}
