package pipeline

import (
	"context"
	"fmt"
	"slices"

	"cosmos/internal/settings"
)

type textKey struct {
	prompt    string
	maxTokens int
}

// A text is T5's states [tokens, dim] for a job's prompts. With no tokens it is all zeros.
type text struct{ prompt, negative []float32 }

// encodeText runs T5 on those of the job's prompts that the last job did not have.
func (p *Pipeline) encodeText(ctx context.Context, s settings.Settings) (text, error) {
	keys := []textKey{{s.Prompts[0], s.MaxTokens}}
	if s.Guided() && (s.NegativePrompt != "" || s.EmptyNegative != settings.ZeroText) {
		keys = append(keys, textKey{s.NegativePrompt, s.MaxTokens})
	}
	known := map[textKey][]float32{}
	var fresh []textKey
	for _, key := range slices.Compact(slices.Clone(keys)) {
		if known[key] = p.texts[key]; known[key] == nil {
			fresh = append(fresh, key)
		}
	}
	if len(fresh) > 0 {
		if err := p.encodePrompts(ctx, fresh, known); err != nil {
			return text{}, err
		}
	}
	p.texts = known

	t := text{prompt: known[keys[0]]}
	if len(keys) > 1 {
		t.negative = known[keys[1]]
	}
	return t, nil
}

// ForgetTexts makes the next job run T5 whatever its prompts, as one that is timed should.
func (p *Pipeline) ForgetTexts() { p.texts = nil }

func (p *Pipeline) encodePrompts(ctx context.Context, keys []textKey, into map[textKey][]float32) error {
	prompts := make([][]int, len(keys))
	for i, key := range keys {
		prompts[i] = p.tokenize(key)
	}
	return p.monitor.run(TextStage, "reading the prompt", p.encoder.Layers, func() error {
		states, err := p.encoder.Encode(ctx, prompts, p.monitor.Advance)
		for i := 0; err == nil && i < len(keys); i++ {
			into[keys[i]] = states[i].Floats()
			err = finite(TextStage, into[keys[i]])
		}
		return err
	})
}

// tokenize cuts a long prompt, keeping its closing token, and says what was lost.
func (p *Pipeline) tokenize(key textKey) []int {
	ids := p.tokenizer.Encode(key.prompt)
	if len(ids) <= key.maxTokens {
		return ids
	}
	from, to := key.maxTokens-1, len(ids)-1
	p.monitor.Warn(fmt.Sprintf("a prompt of %d tokens is truncated to %d (--max-sequence-length); this was cut: %.2000q",
		len(ids), key.maxTokens, p.tokenizer.Decode(ids[from:to])))
	return slices.Delete(ids, from, to)
}
