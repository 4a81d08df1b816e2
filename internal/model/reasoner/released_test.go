package reasoner

import (
	"compress/gzip"
	"encoding/json"
	"image"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/sys/chat"
)

func releasedFile(t *testing.T, name string) string {
	if os.Getenv("COSMOS_TEST_RELEASED") == "" {
		t.Skip("COSMOS_TEST_RELEASED does not name a folder of the released models' small files")
	}
	return filepath.Join(os.Getenv("COSMOS_TEST_RELEASED"), name)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReleasedFilesHoldTheTextsTensors(t *testing.T) {
	for name, repo := range map[string]string{"cosmos3-edge": "nvidia/Cosmos3-Edge", "cosmos3-nano": "nvidia/Cosmos3-Nano"} {
		file, err := os.Open(releasedFile(t, "headers/"+name+".json.gz"))
		check(t, err)
		defer file.Close()
		text, err := gzip.NewReader(file)
		check(t, err)
		var files map[string]struct {
			Header map[string]struct{ Shape []int }
		}
		check(t, json.NewDecoder(text).Decode(&files))
		c, _ := Released(repo)
		layout := c.text.GenerateLayout()
		for name, file := range files {
			for stored, tensor := range file.Header {
				if path.Dir(name) == textFolder && slices.Equal(layout[textName(stored)], tensor.Shape) {
					delete(layout, textName(stored))
				}
			}
		}
		if len(layout) > 0 {
			t.Errorf("%s lacks %v", repo, layout)
		}
	}
}

// withTemplate returns the tokens of a question with a system message and media, from a tiny model with another chat template.
func withTemplate(t *testing.T, template []byte) []int {
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(nntest.Testdata("reasoner/qwen"))))
	if template != nil {
		check(t, os.WriteFile(filepath.Join(folder, "chat_template.jinja"), template, 0o666))
	}
	c, err := Open(folder)
	check(t, err)
	defer c.Close()
	p, err := c.prompt(Request{Question: chat.Question{System: "Judge.", Parts: []chat.Part{
		{Picture: image.NewNRGBA(image.Rect(0, 0, 32, 32))}, {Video: &chat.Video{Size: image.Pt(16, 16), Frames: 9}}, {Text: "Why?"},
	}}})
	check(t, err)
	return p.Tokens
}

func TestReleasedFilesHaveATemplateLikeOurs(t *testing.T) {
	template, err := os.ReadFile(releasedFile(t, "templates/qwen3-vl.jinja"))
	check(t, err)
	if got, want := withTemplate(t, template), withTemplate(t, nil); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATemplateThatTakesOnlyListsKeepsTheSystemMessage(t *testing.T) {
	const template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is not string %}{% for part in m.content %}" +
		"{% if part.type == 'text' %}{{ part.text }}{% else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}" +
		"{% endfor %}{% endif %}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\\n' }}"
	if got, want := withTemplate(t, []byte(template)), withTemplate(t, nil); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
