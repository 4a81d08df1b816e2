package reasoner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cosmos/internal/model/llm"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
)

// A Request is a question with all that can be chosen about its answer.
type Request struct {
	chat.Question
	Sampling Sampling // in place of the question's Temperature
	Think    bool
	// SpecialTokens reads the likes of <|im_end|> in the question as those tokens. Only its author may be trusted with that.
	SpecialTokens bool
	// AtOnce ends the thought that some templates begin even when they are told not to.
	AtOnce bool
	Stream io.Writer // if set, is given the text as it is written
}

// A Reply is an answer with its tokens.
type Reply struct {
	chat.Answer
	PromptTokens int
	Tokens       []int     // with the one that ends the answer, if it came
	LogProbs     []float64 // the model's own, before any penalty or temperature
	FirstToken   time.Time // when it was drawn
}

// Ask implements [chat.Model], with the model card's sampling at the question's temperature, and no thinking.
// A Form's JSON is always whole. CutOff then says that some of its values were cut short.
func (r *Reasoner) Ask(ctx context.Context, q chat.Question) (chat.Answer, error) {
	sampling := Advised(false)
	sampling.Temperature = q.Temperature
	reply, err := r.Answer(ctx, Request{Question: q, Sampling: sampling, AtOnce: true})
	reply.Text = strings.TrimSpace(reply.Text)
	return reply.Answer, err
}

// Excerpt implements [chat.Model].
func (r *Reasoner) Excerpt(said string) string { return usage.OneLine(said) }

// Answer runs the model.
func (r *Reasoner) Answer(ctx context.Context, request Request) (Reply, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, err := r.checkpoint.prompt(request)
	if err != nil {
		return Reply{}, err
	}
	reply, most := Reply{PromptTokens: len(p.Tokens)}, r.checkpoint.answerTokens(request.Question, len(p.Tokens))

	var text strings.Builder
	var out io.Writer = &text
	if request.Stream != nil {
		out = io.MultiWriter(&text, request.Stream)
	}
	whole := transform.NewWriter(out, unicode.UTF8.NewDecoder()) // a token may end within a character
	var choose llm.Chooser
	if request.Choices != nil {
		choose, err = r.weigh(request.Choices, &reply, whole)
	} else {
		choose, err = r.write(request, most, &reply, whole)
	}
	if err != nil {
		return reply, err
	}
	if err := r.prepare(ctx, p, most); err != nil {
		return reply, err
	}
	if err := r.see(ctx, p); err != nil {
		return reply, err
	}
	err = errors.Join(r.text.Generate(ctx, p.Prompt, most, choose), whole.Close())
	reply.Text = text.String()
	return reply, err
}

// normaliser returns what turns logits into log-probabilities.
func normaliser(logits []float32) (float64, error) {
	top, sum := slices.Max(logits), 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit - top))
	}
	if math.IsNaN(sum) {
		return 0, errors.New("the reasoner's results are not numbers; its weights may be damaged, so download them again")
	}
	return float64(top) + math.Log(sum), nil
}

// weigh returns a chooser that writes the likeliest of some choices, from the first token's probabilities.
func (r *Reasoner) weigh(choices []string, reply *Reply, out io.Writer) (llm.Chooser, error) {
	openings := r.checkpoint.openings(choices)
	if slices.ContainsFunc(openings, func(tokens []int) bool { return len(tokens) == 0 }) {
		return nil, fmt.Errorf("this model's first token cannot tell %s apart", strings.Join(choices, ", "))
	}
	return func(logits []float32) (int, bool, error) {
		shift, err := normaliser(logits)
		if err != nil {
			return 0, false, err
		}
		reply.Probabilities = make([]float64, len(choices))
		for i, tokens := range openings {
			for _, token := range tokens {
				reply.Probabilities[i] += math.Exp(float64(logits[token]) - shift)
			}
		}
		_, err = io.WriteString(out, choices[slices.Index(reply.Probabilities, slices.Max(reply.Probabilities))])
		return 0, false, err
	}, nil
}

// write returns a chooser that draws tokens until one ends the answer, or its form is filled.
func (r *Reasoner) write(request Request, most int, reply *Reply, out io.Writer) (llm.Chooser, error) {
	c, s := r.checkpoint, newSampler(request.Sampling, request.Seed)
	allowed, ends := func(int) bool { return true }, func(token int) bool {
		reply.CutOff = !slices.Contains(c.stops, token)
		return !reply.CutOff
	}
	if request.Form != nil {
		g := newGrammar(*request.Form, r.pieces(), most)
		if g.at.toEnd > most {
			return nil, usage.Errorf("the JSON that is asked for may take %d tokens, but there is room for only %d", g.at.toEnd, most)
		}
		allowed, ends = g.allows, func(token int) bool {
			done := g.take(token)
			reply.CutOff = g.hurried
			return done
		}
	}

	var own []float32 // the logits with no penalty
	return func(logits []float32) (int, bool, error) {
		shift, err := normaliser(logits)
		if err != nil {
			return 0, false, err
		}
		own = append(own[:0], logits...)
		token := s.draw(logits, allowed)
		if token < 0 {
			return 0, false, errors.New("the reasoner has no token that goes on with the JSON")
		}
		if reply.Tokens == nil {
			reply.FirstToken = time.Now()
		}
		reply.Tokens, reply.LogProbs = append(reply.Tokens, token), append(reply.LogProbs, float64(own[token])-shift)
		piece := c.tokenizer.Decode([]int{token})
		if request.Form == nil || !strings.Contains(piece, `"`) { // a penalty on quotes would keep strings from ending
			s.present[token] = true
		}
		if !c.tokenizer.IsSpecial(token) {
			_, err = io.WriteString(out, piece)
		}
		return token, !ends(token), err
	}, nil
}
