package reasoner

import (
	"encoding/json"
	"image"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/sys/chat"
)

// withTemplate returns the tokens of a question with a system message and media, from a tiny model with another chat template.
func withTemplate(t *testing.T, template []byte) []int {
	return withFiles(t, map[string][]byte{"chat_template.jinja": template})
}

// withFiles is withTemplate for any files. One that is nil is left as it is.
func withFiles(t *testing.T, files map[string][]byte) []int {
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(nntest.Testdata("reasoner/qwen"))))
	for name, data := range files {
		if data != nil {
			check(t, os.WriteFile(filepath.Join(folder, name), data, 0o666))
		}
	}
	c, err := Open(folder)
	check(t, err)
	defer c.Close()
	p, err := c.prompt(Request{AtOnce: true, Question: chat.Question{System: "Judge.", Parts: []chat.Part{
		{Picture: image.NewNRGBA(image.Rect(0, 0, 32, 32))}, {Video: &chat.Video{Size: image.Pt(16, 16), Frames: 9}}, {Text: "Why?"},
	}}})
	check(t, err)
	return p.Tokens
}

func TestATemplateThatTakesOnlyListsKeepsTheSystemMessage(t *testing.T) {
	const template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is not string %}{% for part in m.content %}" +
		"{% if part.type == 'text' %}{{ part.text }}{% else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}" +
		"{% endfor %}{% endif %}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\\n' }}"
	if got, want := withTemplate(t, []byte(template)), withTemplate(t, nil); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func ownTemplate(t *testing.T) string {
	template, err := os.ReadFile(nntest.Testdata("reasoner/qwen/chat_template.jinja"))
	check(t, err)
	return string(template)
}

func TestTheProcessorsTemplateComesBeforeTheTokenizers(t *testing.T) {
	processors, _ := json.Marshal(map[string]string{"chat_template": ownTemplate(t)})
	got := withFiles(t, map[string][]byte{"chat_template.jinja": []byte("{{ messages }}"), "chat_template.json": processors, "tokenizer_config.json": []byte(`{"chat_template": "{{ messages }}"}`)})
	if want := withTemplate(t, nil); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAThoughtThatTheTemplateBeginsIsEnded(t *testing.T) {
	got, want := withTemplate(t, []byte(ownTemplate(t)+`{{ '<think>\n' }}`)), withTemplate(t, []byte(ownTemplate(t)+`{{ '<think>\n\n</think>\n\n' }}`))
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAProcessorsOtherKeys(t *testing.T) {
	for config, want := range map[string]struct {
		steps, width int
		white        float32
	}{
		`{}`:                             {4, 1280, 1},
		`{"fps": null}`:                  {48, 960, 1},
		`{"fps": null, "num_frames": 6}`: {6, 1280, 1},
		`{"do_sample_frames": false, "do_rescale": false}`:                           {48, 960, 509},
		`{"cap_pixels_per_frame": true, "rescale_factor": 1, "do_normalize": false}`: {4, 1152, 255},
	} {
		c, _ := Released("nvidia/Cosmos3-Edge")
		check(t, json.Unmarshal([]byte(config), &c.video))
		if s := c.watch(&chat.Video{Size: image.Pt(1280, 720), Frames: 48}, 0); s.steps != want.steps || s.size.X != want.width || s.levels[0][255] != want.white {
			t.Errorf("%s: %d steps of %v, with white at %g", config, s.steps, s.size, s.levels[0][255])
		}
	}
}
