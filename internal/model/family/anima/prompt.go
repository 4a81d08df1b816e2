package anima

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/model/family"
)

// Tokenize reads the text twice: Qwen3's tokens with nothing added, and T5's with their end token as the queries.
func (m *model) Tokenize(s family.Spec, negative bool) (p family.Prompt, err error) {
	text, key := s.Text(negative)
	spans := []span{{text, 1}}
	if s.PromptWeights {
		if spans, err = parseWeights(text); err != nil {
			return p, s.Errorf(key, `%v; for a plain bracket write \( or \)`, err)
		}
	}
	for _, span := range spans {
		words := m.t5Tokenizer.Encode(span.text)
		p.Tokens = append(p.Tokens, m.qwenTokenizer.Encode(span.text)...)
		p.Queries = append(p.Queries, words[:len(words)-1]...)
		p.Weights = append(p.Weights, slices.Repeat([]float32{float32(span.weight)}, len(words)-1)...)
	}
	if len(p.Tokens) == 0 && !s.ZeroEmptyText {
		p.Tokens = []int{max(m.qwenTokenizer.Pad, 0)} // as in ComfyUI
	}

	p.Tokens = p.Truncate(m.qwenTokenizer, m.qwenTokenizer.AddSpecial(p.Tokens), s.MaxTokens, 0)
	p.Queries = p.Truncate(m.t5Tokenizer, append(p.Queries, m.t5Tokenizer.Encode("")...), s.MaxTokens, 1)
	p.Weights = p.Weights[:len(p.Queries)-1] // the end token is never weighted
	return p, nil
}

// A span is a part of a prompt that is tokenized by itself.
type span struct {
	text   string
	weight float64
}

const (
	emphasis  = 1.1 // of brackets with no number
	maxDepth  = 64
	maxWeight = 1000
)

var unescape = strings.NewReplacer(`\(`, "(", `\)`, ")")

// parseWeights reads ComfyUI's syntax: (text) multiplies the weight by 1.1, (text:1.5) sets it, and \( and \) are
// plain brackets. From a bracket that has no partner, the text is plain. Reference: token_weights in comfy/sd1_clip.py.
func parseWeights(text string) ([]span, error) { return appendSpans(nil, text, 1, 0) }

func appendSpans(spans []span, text string, weight float64, depth int) (_ []span, err error) {
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("has brackets more than %d deep", maxDepth)
	case !(math.Abs(weight) <= maxWeight):
		return nil, fmt.Errorf("gives %.40q the weight %g, which must be from %d to %d", text, weight, -maxWeight, maxWeight)
	}
	for _, part := range splitGroups(text) {
		if part[0] != '(' || !strings.HasSuffix(part, ")") || strings.HasSuffix(part, `\)`) {
			spans = append(spans, span{unescape.Replace(part), weight})
			continue
		}
		inner, innerWeight := part[1:len(part)-1], weight*emphasis
		if colon := strings.LastIndexByte(inner, ':'); colon > 0 {
			if number, err := strconv.ParseFloat(strings.TrimSpace(inner[colon+1:]), 64); err == nil {
				inner, innerWeight = inner[:colon], number
			}
		}
		if spans, err = appendSpans(spans, inner, innerWeight, depth+1); err != nil {
			return nil, err
		}
	}
	return spans, nil
}

// splitGroups cuts a text before and after each outermost pair of brackets. No part is empty.
func splitGroups(text string) (parts []string) {
	start, depth := 0, 0
	cut := func(at int) {
		if at > start {
			parts, start = append(parts, text[start:at]), at
		}
	}
	for i := range len(text) {
		switch escaped := i > 0 && text[i-1] == '\\'; {
		case text[i] == '(' && !escaped:
			if depth == 0 {
				cut(i)
			}
			depth++
		case text[i] == ')' && !escaped:
			depth--
			if depth == 0 {
				cut(i + 1)
			}
		}
	}
	cut(len(text))
	return parts
}
