package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
	"cosmos/internal/sys/chat"
	"cosmos/internal/video/resize"
)

const (
	refineKeyVariable = "COSMOS_REFINE_KEY"
	refineTimeout     = 5 * time.Minute
	refineTokens      = 8192
	refinePictureSide = 768
)

// refine gives an attempt its rewritten prompt: the one that its saved progress was made with, or else the server's.
func (r *runner) refine(ctx context.Context, a *attempt) (err error) {
	if !a.AwaitsRefinement() {
		return nil
	}
	if a.progress.Refined == "" {
		if a.progress.Refined, err = r.rewrite(ctx, a.Settings, a.input); err != nil {
			return err
		}
	}
	a.Refined = a.progress.Refined
	if err := r.env.screen(ctx, a.PromptsToGuard(), input.Input{}); err != nil {
		return err
	}
	a.Settings, err = r.complete(ctx, a.Settings) // the prompt has grown
	return err
}

// A rewriting is the server's last answer, which the other seeds of a prompt share.
type rewriting struct{ question, answer string }

func (r *runner) rewrite(ctx context.Context, s settings.Settings, in input.Input) (string, error) {
	text := instruction(s, len(in.Frames) > 0)
	question := fmt.Sprintln(s.RefineURL, s.RefineModel, input.Input{Frames: in.Frames}.Digest(), text)
	if question == r.rewritten.question {
		return r.rewritten.answer, nil
	}
	config := chat.Config{URL: s.RefineURL, Model: s.RefineModel, Timeout: refineTimeout, Flag: "--refine", KeyVariable: refineKeyVariable}
	if s.Origin("refine-url").File == "" { // a file from someone else must not choose where the key goes
		config.Key = os.Getenv(refineKeyVariable)
	}
	client, err := chat.New(config)
	if err != nil {
		return "", err
	}
	var parts []chat.Part
	if n := len(in.Frames); n > 0 {
		parts = append(parts, chat.Part{Picture: resize.Within(in.Frames[n-1], refinePictureSide, refinePictureSide)})
	}

	r.env.Observer.Note("rewriting the prompt with " + s.RefineModel)
	answer, err := client.Ask(ctx, chat.Question{Parts: append(parts, chat.Part{Text: text}), MaxTokens: refineTokens, Temperature: 0.7})
	if err != nil {
		return "", fmt.Errorf("rewriting the prompt: %w", err)
	}
	prompt, err := structuredPrompt(answer, s.Family.PromptKeys[s.Task.ModelTask()], s.Prompt())
	if err != nil {
		return "", fmt.Errorf("rewriting the prompt: %s %w: %s; try again, or use another --refine-model",
			s.RefineModel, err, client.Excerpt(answer.Refusal+answer.Text))
	}
	r.rewritten = rewriting{question, prompt}
	return prompt, nil
}

var (
	keyName = regexp.MustCompile(`\w+`)
	// apology matches the start of a refusal, as the value of a key.
	apology = regexp.MustCompile(`(?i)^\W*(sorry\b|as an ai\b|(unfortunately,? )?i( am|['’]m)? (sorry|apologi[sz]e|cannot|can['’]?t|can not|won['’]t|will not|unable|not able|must decline))`)
)

// structuredPrompt returns the JSON object in an answer, if it describes a scene under the keys that were asked for.
// Its errors continue a sentence that starts with the model's name.
func structuredPrompt(answer chat.Answer, keys, request string) (string, error) {
	declined := errors.New("declined")
	if answer.Refusal != "" || answer.Filtered {
		return "", declined
	}
	var raw json.RawMessage
	var fields map[string]any
	object := answer.Text[max(strings.Index(answer.Text, "{"), 0):]
	if json.NewDecoder(strings.NewReader(object)).Decode(&raw) != nil || json.Unmarshal(raw, &fields) != nil {
		return "", errors.New("answered with no whole JSON object")
	}
	asked, describes := keyName.FindAllString(keys, -1), false
	for key, value := range fields {
		for _, text := range textsIn(value) {
			switch known := slices.Contains(asked, key); {
			case !known && (key == "error" || key == "refusal"):
				return "", declined
			case apology.MatchString(text) && !strings.Contains(strings.ToLower(request), strings.ToLower(text)): // a sign may say so
				return "", declined
			case known:
				describes = true
			}
		}
	}
	if !describes {
		return "", errors.New("filled in none of the keys that were asked for")
	}
	return string(raw), nil
}

// textsIn returns the strings in a JSON value that are not blank.
func textsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		if strings.TrimSpace(value) != "" {
			return []string{value}
		}
	case []any:
		for _, item := range value {
			texts = append(texts, textsIn(item)...)
		}
	case map[string]any:
		return textsIn(slices.Collect(maps.Values(value)))
	}
	return texts
}

func instruction(s settings.Settings, withPicture bool) string {
	what := "a picture"
	if s.Task != settings.Txt2Img {
		what = fmt.Sprintf("a video of %.1f seconds, whose times are written as in 0:00-0:02", float64(s.Window())/s.FPS)
	}
	if withPicture {
		what += ". It starts from the attached picture, so describe what that shows"
	}
	return fmt.Sprintf("Turn the request below into a detailed caption for %s. Keep all that it asks for, and add concrete, "+
		"physically plausible detail that agrees with it. Write in English. Answer with one JSON object and nothing else. "+
		"Its keys follow, with [] for a list and {} for an object. A value is a phrase or a few sentences, "+
		"a count is a number, and a key that does not apply is empty.\n\nKeys: %s\n\nRequest: %s",
		what, s.Family.PromptKeys[s.Task.ModelTask()], s.Prompt())
}
