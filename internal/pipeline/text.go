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

// A TextCache keeps T5's states by the tokens that gave them. It may forget any.
type TextCache interface {
	Get(tokens []int) []float32
	Put(tokens [][]int, states [][]float32)
}

// passTokens bounds the tokens of the prompts that share one pass over T5's weights.
const passTokens = 2048

// textKeys returns the job's prompt, and its negative prompt if T5 has to read that.
func textKeys(s settings.Settings) []textKey {
	keys := []textKey{{s.Prompts[0], s.MaxTokens}}
	if s.Guided() && (s.NegativePrompt != "" || s.EmptyNegative != settings.ZeroText) {
		keys = append(keys, textKey{s.NegativePrompt, s.MaxTokens})
	}
	return keys
}

func (p *Pipeline) encodeText(ctx context.Context, s settings.Settings) (t text, err error) {
	keys := textKeys(s)
	if slices.ContainsFunc(keys, func(key textKey) bool { return p.texts[key] == nil }) {
		err = p.Prepare(ctx, s)
	}
	if t.prompt = p.texts[keys[0]]; len(keys) > 1 {
		t.negative = p.texts[keys[1]]
	}
	return t, err
}

// Prepare encodes the prompts of the jobs that come next, and forgets all others.
// T5 runs only on those that are neither at hand nor in the cache.
func (p *Pipeline) Prepare(ctx context.Context, jobs ...settings.Settings) error {
	known := map[textKey][]float32{}
	var passes []pass
	for _, s := range jobs {
		for _, key := range textKeys(s) {
			if _, seen := known[key]; seen {
				continue
			}
			if known[key] = p.texts[key]; known[key] != nil {
				continue
			}
			tokens := p.tokenize(key)
			if p.Cache != nil {
				known[key] = p.Cache.Get(tokens)
			}
			if known[key] == nil {
				passes = addToPass(passes, key, tokens, p.encoder.Rows(len(tokens)))
			}
		}
	}
	if p.texts = known; len(passes) == 0 {
		return nil
	}
	return p.monitor.run(TextStage, "reading the prompt", len(passes)*p.encoder.Layers, func() (err error) {
		for i := 0; err == nil && i < len(passes); i++ {
			err = p.encode(ctx, passes[i])
		}
		return err
	})
}

// ForgetTexts makes the next jobs run T5 whatever their prompts, as those that are timed should.
func (p *Pipeline) ForgetTexts() { p.texts, p.Cache = nil, nil }

// A pass is prompts that T5 reads together. Each one's states are those that it has alone.
type pass struct {
	keys    []textKey
	prompts [][]int
	tokens  int
}

func addToPass(passes []pass, key textKey, tokens []int, rows int) []pass {
	if len(passes) == 0 || passes[len(passes)-1].tokens+rows > passTokens {
		passes = append(passes, pass{})
	}
	last := &passes[len(passes)-1]
	*last = pass{append(last.keys, key), append(last.prompts, tokens), last.tokens + rows}
	return passes
}

func (p *Pipeline) encode(ctx context.Context, pass pass) error {
	encoded, err := p.encoder.Encode(ctx, pass.prompts, p.monitor.Advance)
	if err != nil {
		return err
	}
	states := make([][]float32, len(encoded))
	for i, key := range pass.keys {
		states[i] = encoded[i].Floats()
		if err := finite(TextStage, states[i]); err != nil {
			return err
		}
		p.texts[key] = states[i]
	}
	if p.Cache != nil {
		p.Cache.Put(pass.prompts, states)
	}
	return nil
}

// tokenize cuts a long prompt, keeping its closing token.
func (p *Pipeline) tokenize(key textKey) []int {
	ids := p.tokenizer.Encode(key.prompt)
	if len(ids) <= key.maxTokens {
		return ids
	}
	return slices.Delete(ids, key.maxTokens-1, len(ids)-1)
}

// Warnings says what the model will not read of a job's prompts. The caller tells the user, with that job.
func (p *Pipeline) Warnings(s settings.Settings) (warnings []string) {
	for _, key := range textKeys(s) {
		if hint := p.hint(key.prompt); hint != "" {
			warnings = append(warnings, hint)
		}
		if ids := p.tokenizer.Encode(key.prompt); len(ids) > key.maxTokens {
			warnings = append(warnings, fmt.Sprintf("a prompt of %d tokens is truncated to %d (--max-sequence-length); this was cut: %.2000q",
				len(ids), key.maxTokens, p.tokenizer.Decode(ids[key.maxTokens-1:len(ids)-1])))
		}
	}
	return warnings
}
