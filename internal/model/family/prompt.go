package family

import (
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/model/tokenizer"
)

// Tokenize returns a job's prompt, and its negative prompt if it has guidance.
func Tokenize(m Model, s Spec) (prompts []Prompt, err error) {
	prompts = make([]Prompt, s.Passes())
	for i := 0; err == nil && i < len(prompts); i++ {
		prompts[i], err = m.Tokenize(s, i > 0)
	}
	return prompts, err
}

// Truncate cuts ids to a length, keeping so many closing tokens, and warns of what was lost.
func (p *Prompt) Truncate(t interface{ Decode([]int) string }, ids []int, length, closing int) []int {
	if len(ids) <= length {
		return ids
	}
	from, to := length-closing, len(ids)-closing
	p.Warnings = append(p.Warnings, fmt.Sprintf("a prompt of %d tokens is truncated to %d (--max-sequence-length); this was cut: %.2000q",
		len(ids), length, t.Decode(ids[from:to])))
	return slices.Delete(ids, from, to)
}

// CheckUnknown warns of the characters that T5's tokenizer has no token for, and refuses a text that is mostly such
// characters, since any two of those give the same pixels. A default or a stored record is never refused.
func (p *Prompt) CheckUnknown(t *tokenizer.Tokenizer, s Spec, key, text string) error {
	lost, share := t.Lost(text)
	switch unknown := strings.Join(lost, ""); {
	case share > 0.5 && s.Given(key) && !s.Recorded(key):
		return s.Errorf(key, "is mostly characters that this model's T5 does not know, such as %.8q, so it would be ignored; write it in English", unknown)
	case share > 0:
		p.Warnings = append(p.Warnings, fmt.Sprintf("T5 does not know the characters %.40q, and reads them all as the unknown token", unknown))
	}
	return nil
}
