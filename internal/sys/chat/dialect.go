package chat

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
)

// A dialect is how a server differs from the plain API, which is the zero value.
type dialect struct {
	completionTokens bool // it wants max_completion_tokens, as OpenAI's reasoning models do
	noTemperature    bool
	noSystem         bool // its chat template takes no system message, or none with a picture
	noLogProbs       bool
	thinkingTokens   int // that the model needs before its answer
}

// The first allowance for thinking fits a context of 4096 tokens. Each further one is twice as large.
const minThinkingTokens, maxThinkingTokens = 2048, 16384

func (d dialect) withMoreThought() dialect {
	d.thinkingTokens = min(max(2*d.thinkingTokens, minThinkingTokens), maxThinkingTokens)
	return d
}

var aboutSystem = regexp.MustCompile(`system['"]?[ _](message|role|prompt|instruction)|['"]system['"]|developer instruction|roles must alternate`)

// after returns the dialect that a server's complaint asks for.
func (d dialect) after(complaint string) dialect {
	complaint = strings.ToLower(complaint)
	switch {
	case !d.completionTokens && strings.Contains(complaint, "max_completion_tokens"):
		d.completionTokens = true
	case !d.noTemperature && strings.Contains(complaint, "temperature"):
		d.noTemperature = true
	case aboutSystem.MatchString(complaint):
		d.noSystem = true
	case strings.Contains(complaint, "logprob"):
		d.noLogProbs = true
	}
	return d
}

type message struct {
	Role    string `json:"role"`
	Content any    `json:"content"`
}

func (d dialect) request(model string, q Question, parts []any) map[string]any {
	messages := []message{{"user", parts}}
	if q.System != "" && d.noSystem {
		messages[0].Content = append([]any{textPart(q.System + "\n\n")}, parts...)
	} else if q.System != "" {
		messages = append([]message{{"system", q.System}}, messages...)
	}
	request := map[string]any{"model": model, "messages": messages}
	if d.completionTokens {
		request["max_completion_tokens"] = q.MaxTokens + d.thinkingTokens
	} else {
		request["max_tokens"] = q.MaxTokens + d.thinkingTokens
	}
	if !d.noTemperature {
		request["temperature"] = q.Temperature
	}
	if q.Choices != nil && !d.noLogProbs {
		request["logprobs"], request["top_logprobs"] = true, topLogProbs
	}
	return request
}

// topLogProbs is the most that every server with any will give.
const topLogProbs = 5

type choice struct {
	Message struct {
		Content content
		Refusal string
	}
	FinishReason string `json:"finish_reason"`
	LogProbs     json.RawMessage
}

// probabilities returns nil unless the server has told them, and the model began at once with one of the choices as a word.
func (c choice) probabilities(choices []string) []float64 {
	type token struct {
		Token   string
		LogProb float64
	}
	var told struct {
		Content []struct {
			Token string
			Top   []token `json:"top_logprobs"`
		}
	}
	words := strings.Fields(strings.ToLower(string(c.Message.Content)))
	if json.Unmarshal(c.LogProbs, &told) != nil || len(told.Content) == 0 || len(words) == 0 {
		return nil
	}
	begun := func(token string) int {
		token = strings.ToLower(strings.TrimSpace(token))
		return slices.IndexFunc(choices, func(choice string) bool { return token != "" && strings.HasPrefix(choice, token) })
	}
	first := told.Content[0]
	if i := begun(first.Token); i < 0 || choices[i] != strings.TrimRight(words[0], ".:,") || len(first.Top) == 0 {
		return nil
	}
	probabilities := make([]float64, len(choices))
	for _, t := range first.Top {
		if i := begun(t.Token); i >= 0 {
			probabilities[i] += math.Exp(t.LogProb)
		}
	}
	return probabilities
}

// content is a message's text, which comes as a string or as a list of parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(c))
	}
	for _, part := range parts {
		if part.Type == "text" {
			*c += content(part.Text)
		}
	}
	return nil
}

var (
	// A chat template may have opened the thinking itself, and a cut-off answer never closes it.
	thinking = regexp.MustCompile(`(?is)\A(.*?(</think(ing)?>|\[/think\])|\s*(<think(ing)?>|\[think\]).*)`)
	// Cosmos-Reason wraps its answer too.
	wrapped = regexp.MustCompile(`(?s)\A\s*<answer>(.*)</answer>\s*\z`)
)

func (c choice) answer(choices []string) Answer {
	text := string(c.Message.Content)
	text = wrapped.ReplaceAllString(text[len(thinking.FindString(text)):], "$1")
	return Answer{
		Text: strings.TrimSpace(text), Refusal: c.Message.Refusal, Filtered: c.FinishReason == "content_filter", CutOff: c.FinishReason == "length",
		Probabilities: c.probabilities(choices),
	}
}
