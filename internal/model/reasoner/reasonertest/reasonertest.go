// Package reasonertest compares the reasoner with what transformers wrote, on any device.
package reasonertest

import (
	"cmp"
	"encoding/json"
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/sys/chat"
	"cosmos/internal/video"
)

// A Case is a question and its greedy answer in float32.
type Case struct {
	Model, Name, Prompt, System, Video string
	Image                              []string
	Think                              bool
	MaxTokens                          int `json:"max-tokens"`

	Text         string
	PromptTokens int `json:"prompt_tokens"`
	Tokens       []int
	LogProbs     []float64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Cases reads those of a folder.
func Cases(t *testing.T, folder string) (cases []Case) {
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "cases.json"))), &cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	return cases
}

// Open returns the reasoner in a folder, until the test ends.
func Open(t *testing.T, folder string, on reasoner.Placement) *reasoner.Reasoner {
	checkpoint := must(reasoner.Open(folder))
	r := reasoner.New(checkpoint, on)
	t.Cleanup(func() {
		if err := cmp.Or(r.Release(), checkpoint.Close()); err != nil {
			t.Error(err)
		}
	})
	return r
}

// Request returns the case's, whose files are in a folder.
func (c Case) Request(t *testing.T, folder string) reasoner.Request {
	open := func(name string) *chat.Video {
		sequence := must(video.Selection{Path: filepath.Join(folder, name), FPS: 24}.Open(t.Context()))
		t.Cleanup(func() { sequence.Close() })
		return must(reasoner.VideoOf(t.Context(), sequence))
	}
	q := chat.Question{System: c.System, MaxTokens: cmp.Or(c.MaxTokens, 12)}
	for _, name := range c.Image {
		must(0, open(name).Read(t.Context(), []int{0}, func(_ int, picture *image.NRGBA) error {
			q.Parts = append(q.Parts, chat.Part{Picture: picture})
			return nil
		}))
	}
	if c.Video != "" {
		q.Parts = append(q.Parts, chat.Part{Video: open(c.Video)})
	}
	q.Parts = append(q.Parts, chat.Part{Text: c.Prompt})
	return reasoner.Request{Question: q, Think: c.Think}
}

// Compare fails the test unless a reply is the case's, with log-probabilities within a limit.
func (c Case) Compare(t *testing.T, got reasoner.Reply, limit float64) {
	t.Helper()
	if got.PromptTokens != c.PromptTokens || !slices.Equal(got.Tokens, c.Tokens) || got.Text != c.Text {
		t.Fatalf("after %d tokens, wrote %q as %v; want %d, %q and %v", got.PromptTokens, got.Text, got.Tokens, c.PromptTokens, c.Text, c.Tokens)
	}
	for i, want := range c.LogProbs {
		if !(math.Abs(got.LogProbs[i]-want) <= limit) {
			t.Errorf("token %d has a log-probability of %g, want %g", i, got.LogProbs[i], want)
		}
	}
}

// Limits on a log-probability. A picture that is resized is rounded differently, by a level here and there.
const limitF32, limitResized, limitBF16 = 2e-5, 5e-3, 0.05

// Check runs the cases of tools/fixtures_reasoner.py. With names, such as edge/video, it runs only those.
func Check(t *testing.T, device backend.Device, precision tensor.DType, names ...string) {
	for _, c := range Cases(t, nntest.Testdata("reasoner")) {
		name := c.Model + "/" + c.Name
		if names != nil && !slices.Contains(names, name) {
			continue
		}
		t.Run(precision.String()+"/"+name, func(t *testing.T) {
			r := Open(t, nntest.Testdata("reasoner/"+c.Model), reasoner.Placement{Device: device, Precision: precision})
			got, err := r.Answer(t.Context(), c.Request(t, nntest.Testdata("")))
			switch {
			case err != nil:
				t.Fatal(err)
			case precision == tensor.BF16:
				c.CompareRoughly(t, got, limitBF16)
			case c.Name == "resized":
				c.Compare(t, got, limitResized)
			default:
				c.Compare(t, got, limitF32)
			}
		})
	}
}

// CompareRoughly is Compare up to the first token that differs, which must be about as likely as the case's.
func (c Case) CompareRoughly(t *testing.T, got reasoner.Reply, limit float64) {
	t.Helper()
	for i, want := range c.LogProbs {
		if !(math.Abs(got.LogProbs[i]-want) <= limit) {
			t.Errorf("token %d is %d at %g, want %d at %g", i, got.Tokens[i], got.LogProbs[i], c.Tokens[i], want)
		}
		if got.Tokens[i] != c.Tokens[i] {
			return
		}
	}
}
