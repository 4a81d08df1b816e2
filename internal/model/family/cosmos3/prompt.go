package cosmos3

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"cosmos/internal/model/family"
	"cosmos/internal/settings"
)

// The fixed strings in this file are part of the input that the model was trained on, typing mistakes included.
const (
	systemMessage   = "You are a helpful assistant who will generate %s from a give prompt."
	transferMessage = "You are a helpful assistant that generates images or videos following the user's instructions" +
		" and control signals (edge maps, blur, depth, or segmentation)."
	followControls = " Follow the %s control video precisely: shape, contour, silhouette," +
		" position, and motion of every visible structure must align with the %[1]s signal at every frame."
)

func (m *model) Tokenize(s family.Spec, negative bool) (p family.Prompt, err error) {
	ids, err := m.chat(m.system(s), caption(s, negative))
	if err != nil || len(ids) <= s.MaxTokens {
		return family.Prompt{Tokens: ids}, err
	}
	empty, err := m.chat(m.system(s), "")
	closing := 0 // the tokens that follow any caption
	for closing < min(len(empty), s.MaxTokens) && empty[len(empty)-1-closing] == ids[len(ids)-1-closing] {
		closing++
	}
	p.Tokens = p.Truncate(m.tokenizer, ids, s.MaxTokens, closing)
	return p, err
}

// SequenceLength implements [family.WholePrompts].
func (m *model) SequenceLength(s family.Spec) (int, error) {
	for _, negative := range []bool{false, true}[:s.Passes()] {
		text := caption(s, negative)
		if m.tokenizer == nil || len(text) < s.MaxTokens/2 { // a token has a byte at least
			continue
		}
		ids, err := m.chat(m.system(s), text)
		if _, key := s.Text(negative); len(ids) > settings.MaxTokens {
			err = s.Errorf(key, "has %d tokens, and the limit is %d; shorten it", len(ids), settings.MaxTokens)
		}
		if err != nil {
			return s.MaxTokens, err
		}
		for s.MaxTokens < len(ids) {
			s.MaxTokens *= 2
		}
	}
	return s.MaxTokens, nil
}

// system returns the system message, or "" for none.
func (m *model) system(s family.Spec) string {
	switch {
	case s.Task == settings.Transfer:
		return transferMessage
	case s.Recipe != diffusersRecipe || !m.index.SystemPrompt:
		return ""
	case s.Task == settings.Txt2Img:
		return fmt.Sprintf(systemMessage, "images")
	}
	return fmt.Sprintf(systemMessage, "videos")
}

// caption returns the prompt or the negative prompt, with what the recipe says about the clip.
func caption(s family.Spec, negative bool) string {
	text, _ := s.Text(negative)
	// The references write a server's answer anew, and NVIDIA's does so with a negative prompt from a file.
	if negative && s.Recipe != diffusersRecipe && strings.Contains(text, "\n") || !negative && s.Refined {
		if value, ok := parseJSON(text); ok {
			text = dumps(value)
		}
	}
	switch {
	case negative && (s.Task == settings.Action || s.BareNegative):
		return text
	case s.Task == settings.Action:
		return actionCaption(s, strings.TrimSpace(text))
	case s.Recipe == diffusersRecipe:
		return diffusersCaption(s, text, negative)
	}
	return nvidiaCaption(s, text, negative)
}

// sentences state the clip's length and size, with "is" or "is not".
func sentences(s family.Spec, is string) (all []string) {
	what := "video"
	if s.Task == settings.Txt2Img {
		what = "image"
	} else if !s.OmitDuration {
		all = append(all, fmt.Sprintf("The video %s %.1f seconds long and %s of %.0f FPS.", is, seconds(s), is, s.FPS))
	}
	if !s.OmitResolution {
		all = append(all, fmt.Sprintf("This %s %s of %dx%d resolution.", what, is, s.Height, s.Width))
	}
	return all
}

func seconds(s family.Spec) float64 { return float64(s.Window) / s.FPS }

// Reference: Cosmos3OmniPipeline.tokenize_prompt and Cosmos3TransferTextStep in diffusers.
func diffusersCaption(s family.Spec, text string, negative bool) string {
	if s.Task == settings.Transfer || sentences(s, "is") == nil {
		return text
	}
	is := "is"
	if negative {
		is = "is not"
	}
	text = strings.TrimRight(text, ".")
	if text != "" {
		text += ". "
	}
	return text + strings.Join(sentences(s, is), " ")
}

// Reference: _get_prompt_sample_data and generate_transfer_sample in cosmos-framework.
func nvidiaCaption(s family.Spec, text string, negative bool) string {
	if s.Task == settings.Transfer {
		s.FPS = max(math.RoundToEven(s.FPS), 1)
	}
	value, _ := parseJSON(text)
	if fields, ok := value.(object); ok && !negative {
		text = dumps(withFormat(fields, s, s.Width, s.Height))
	} else if added := sentences(s, "is"); added != nil {
		text = strings.TrimRight(strings.TrimSpace(text), ".") + ". " + strings.Join(added, " ")
	}
	if negative {
		return strings.TrimSpace(strings.TrimLeft(text, "."))
	}
	if s.NameControls {
		var kinds []string
		for _, control := range s.Controls {
			kinds = append(kinds, control.Kind)
		}
		text += fmt.Sprintf(followControls, strings.Join(kinds, ", "))
	}
	return text
}

// actionCaption is a structured prompt around a description. NVIDIA's code leaves an empty description alone.
// Reference: ActionPromptJsonFormatter in cosmos-framework.
func actionCaption(s family.Spec, description string) string {
	if description == "" && s.Recipe != diffusersRecipe {
		return ""
	}
	if description != "" && !strings.ContainsAny(description[len(description)-1:], ".!?") {
		description += "."
	}
	end := int(math.RoundToEven(seconds(s)))
	return dumps(withFormat(object{
		{"cinematography", object{{"framing", s.ViewPoint}}},
		{"actions", []any{object{{"time", fmt.Sprintf("0:00-%d:%02d", end/60, end%60)}, {"description", description}}}},
	}, s, s.Canvas.X, s.Canvas.Y))
}

// withFormat makes a structured prompt state the clip's true length and size.
func withFormat(fields object, s family.Spec, width, height int) object {
	if s.Task == settings.Txt2Img {
		fields = slices.DeleteFunc(fields, func(f field) bool { return f.key == "duration" || f.key == "fps" })
	} else if !s.OmitDuration {
		fields = fields.with("duration", fmt.Sprintf("%ds", int(seconds(s)))).with("fps", s.FPS)
	}
	if s.OmitResolution {
		return fields
	}
	return fields.with("resolution", object{{"H", height}, {"W", width}}).with("aspect_ratio", aspect(width, height))
}

// aspect names the nearest of the shapes that the model knows.
func aspect(width, height int) string {
	off := func(shape [2]float64) float64 { return math.Abs(shape[0]/shape[1] - float64(width)/float64(height)) }
	nearest := slices.MinFunc([][2]float64{{1, 1}, {4, 3}, {3, 4}, {16, 9}, {9, 16}}, func(a, b [2]float64) int { return cmp.Compare(off(a), off(b)) })
	return fmt.Sprintf("%g,%g", nearest[0], nearest[1])
}
