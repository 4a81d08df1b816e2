package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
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
	refinePictureSide = 768
	// A server may spend tokens on white space and on words around the JSON. A reasoner writes nothing else.
	serverTokens, reasonerTokens = 8192, 4096
)

// refine gives an attempt its rewritten prompt: the one that its saved progress was made with, or else a new one.
// The guard passes it, unless it has done so earlier in the job's turn.
func (r *runner) refine(ctx context.Context, t *turn, a *attempt) (err error) {
	if !a.AwaitsRefinement() {
		return nil
	}
	if a.Refined = cmp.Or(a.progress.Refined, t.refined); a.Refined == "" {
		if a.Refined, err = r.rewrite(ctx, a.Settings, a.input); err != nil {
			return err
		}
	}
	if a.Refined != t.refined {
		if err := r.env.screen(ctx, a.PromptsToGuard(), input.Input{}); err != nil {
			return err
		}
	}
	t.refined, a.progress.Refined = a.Refined, a.Refined
	a.Settings, err = r.complete(ctx, a.Settings) // the prompt has grown
	return err
}

// A rewriting is the last answer, which the other seeds of a prompt share.
type rewriting struct{ question, answer string }

func (r *runner) rewrite(ctx context.Context, s settings.Settings, in input.Input) (string, error) {
	frames := in.Frames[max(len(in.Frames)-1, 0):]
	asked := fmt.Sprintln(input.Input{Frames: frames}.Digest(), instruction(s, len(frames) > 0))
	question := fmt.Sprintln(s.RefineURL, s.RefineModel, s.Quantize, asked)
	if question == r.rewritten.question {
		return r.rewritten.answer, nil
	}
	if len(frames) > 0 {
		frames = []*image.NRGBA{resize.Within(frames[0], refinePictureSide, refinePictureSide)}
	}
	q, name := rewriteQuestion(s, frames), cmp.Or(s.RefineModel, s.Model)
	q.Seed = uint64(crc32.ChecksumIEEE([]byte(asked))) // so every seed and every shard gets the same text from a reasoner
	writer, err := r.writer(s, &q)
	if err != nil {
		return "", err
	}

	r.env.Observer.Note("rewriting the prompt with " + name)
	answer, err := writer.Ask(ctx, q)
	if err != nil {
		return "", fmt.Errorf("rewriting the prompt: %w", err)
	}
	prompt, err := structuredPrompt(answer, s.Family.PromptKeys[s.Task.ModelTask()], s.Prompt())
	if err != nil {
		return "", fmt.Errorf("rewriting the prompt: %s %w: %s; reword the prompt, or use another --refine-model", name, err, writer.Excerpt(answer.Refusal+answer.Text))
	} else if answer.CutOff {
		r.env.Observer.Warn(name + " went on too long in a rewritten prompt, and was cut short; cosmos inspect shows an output's refined-prompt")
	}
	r.rewritten = rewriting{question, prompt}
	return prompt, nil
}

// writer returns the model that rewrites a job's prompt, and gives the question the room that it needs.
func (r *runner) writer(s settings.Settings, q *chat.Question) (chat.Model, error) {
	if source, local := refinerOf(s); local {
		q.MaxTokens = reasonerTokens
		return r.env.reasoners.get(r.env, source), nil
	}
	config := chat.Config{URL: s.RefineURL, Model: s.RefineModel, Timeout: refineTimeout, Flag: "--refine", KeyVariable: refineKeyVariable}
	if s.Origin("refine-url").File == "" { // a file from someone else must not choose where the key goes
		config.Key = os.Getenv(refineKeyVariable)
	}
	q.MaxTokens = serverTokens
	return chat.New(config)
}

// rewriteQuestion asks for a job's long prompt. frames has the picture that the job starts from, if there is one.
func rewriteQuestion(s settings.Settings, frames []*image.NRGBA) chat.Question {
	q := chat.Question{Temperature: 0.7, MaxPixels: refinePictureSide * refinePictureSide}
	q.Form, _ = chat.ParseForm(s.Family.PromptKeys[s.Task.ModelTask()]) // a test parses each family's
	for _, frame := range frames {
		q.Parts = append(q.Parts, chat.Part{Picture: frame})
	}
	q.Parts = append(q.Parts, chat.Part{Text: instruction(s, len(frames) > 0)})
	return q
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
