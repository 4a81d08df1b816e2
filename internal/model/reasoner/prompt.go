package reasoner

import (
	"slices"
	"strings"

	"cosmos/internal/model/llm"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/sys/usage"
)

// maxTextBytes is far above what fits any model's context, and is quick to tokenize.
const maxTextBytes = 4 << 20

// A prompt is a question as the model reads it. Its spans lack their features, which its sights give in order.
type prompt struct {
	llm.Prompt
	sights []sight
}

func chatVariables(think bool) map[string]any {
	return map[string]any{"add_generation_prompt": true, "add_vision_id": false, "enable_thinking": think}
}

// prompt writes a question with the checkpoint's chat template, and tokenizes it.
func (c *Checkpoint) prompt(r Request) (p prompt, err error) {
	messages, err := c.messages(r, &p)
	if err != nil {
		return p, err
	}
	rest, err := c.tokenizer.Chat(messages, chatVariables(r.Think))
	if err != nil {
		return p, err
	}
	if plain, _ := c.tokenizer.Chat(messages, chatVariables(false)); r.Think && plain == rest {
		return p, usage.Errorf("the chat template in %s has no switch for thinking; leave out --think, and ask for the reasoning in the prompt", c.folder)
	}

	var text strings.Builder
	for _, s := range p.sights {
		before, after, found := strings.Cut(rest, s.marker)
		if !found {
			return p, usage.Errorf("the chat template in %s writes no %s; use the one that came with the model", c.folder, s.marker)
		}
		text.WriteString(before + s.text)
		rest = after
	}
	text.WriteString(rest)
	if r.AtOnce && strings.HasSuffix(strings.TrimSpace(rest), "<think>") {
		text.WriteString("\n</think>\n\n")
	}
	return p, c.expand(&p, c.tokenizer.EncodeEscaped(text.String()))
}

// messages returns a request's, and adds its sights to p.
func (c *Checkpoint) messages(r Request, p *prompt) ([]tokenizer.Message, error) {
	user, bytes := tokenizer.Message{Role: "user", Parts: []tokenizer.Part{}}, len(r.System)
	for _, part := range r.Parts {
		if bytes += len(part.Text); part.Picture == nil && part.Video == nil {
			// Neighbours are joined, so that a token cannot be spelt across two.
			if n := len(user.Parts); n == 0 || user.Parts[n-1].Type != "text" {
				user.Parts = append(user.Parts, tokenizer.Part{Type: "text"})
			}
			user.Parts[len(user.Parts)-1].Text += part.Text
			continue
		}
		s, err := c.look(part, r.MaxPixels)
		if err != nil {
			return nil, err
		}
		kind := "image"
		if part.Video != nil {
			kind = "video"
		}
		p.sights, user.Parts = append(p.sights, s), append(user.Parts, tokenizer.Part{Type: kind})
	}
	if bytes > maxTextBytes {
		return nil, usage.Errorf("the question has %d bytes of text, and the limit is %d; shorten it", bytes, maxTextBytes)
	}

	if !r.SpecialTokens {
		r.System = c.tokenizer.Escape(r.System)
		for i, part := range user.Parts {
			user.Parts[i].Text = c.tokenizer.Escape(part.Text)
		}
	}
	if r.System == "" {
		return []tokenizer.Message{user}, nil
	}
	system, err := c.systemMessage(r.System)
	return []tokenizer.Message{system, user}, err
}

// systemMessage returns one in a form that the template renders. Some take only a string, and some drop all but a list.
func (c *Checkpoint) systemMessage(text string) (tokenizer.Message, error) {
	asString := func(text string) tokenizer.Message { return tokenizer.Message{Role: "system", Content: text} }
	asList := func(text string) tokenizer.Message { return inParts("system", text) }
	var err error
	for _, form := range []func(string) tokenizer.Message{asString, asList} {
		if err = c.tokenizer.CheckChat([]tokenizer.Message{form(tokenizer.TrialText), inParts("user", "?")}, chatVariables(false)); err == nil {
			return form(text), nil
		}
	}
	return tokenizer.Message{}, err
}

func inParts(role, text string) tokenizer.Message {
	return tokenizer.Message{Role: role, Parts: []tokenizer.Part{{Type: "text", Text: text}}}
}

// expand gives p the tokens, with each step's one placeholder repeated for all its cells.
func (c *Checkpoint) expand(p *prompt, ids []int) error {
	var steps []sight
	placeholders, tokens := map[int]string{}, len(ids)
	for _, s := range p.sights {
		id, known := c.tokenizer.ID(s.placeholder)
		if !known {
			return usage.Errorf("the tokenizer in %s lacks %s; use the one that came with the model", c.folder, s.placeholder)
		}
		cells := s.size.Div(c.tower.Cell())
		placeholders[id], steps, tokens = s.placeholder, append(steps, slices.Repeat([]sight{s}, s.steps)...), tokens+s.steps*(cells.X*cells.Y-1)
	}
	if tokens >= c.tokens {
		return usage.Errorf("the question takes %d tokens, and this model's limit is %d with its answer; shorten it, or show fewer or smaller pictures", tokens, c.tokens)
	}

	for _, id := range ids {
		placeholder, isOne := placeholders[id]
		if !isOne {
			p.Tokens = append(p.Tokens, id)
			continue
		} else if len(p.Spans) == len(steps) {
			return usage.Errorf("the text spells %s, which stands for a picture; take it out", placeholder)
		}
		cells := steps[len(p.Spans)].size.Div(c.tower.Cell())
		p.Spans = append(p.Spans, llm.Span{At: len(p.Tokens), Rows: cells.Y, Columns: cells.X})
		p.Tokens = append(p.Tokens, slices.Repeat([]int{id}, cells.X*cells.Y)...)
	}
	return nil
}
