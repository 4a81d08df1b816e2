package reasoner_test

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/model/reasoner/reasonertest"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func onCPU() reasoner.Placement { return reasoner.Placement{Device: must(cpu.New(cpu.Options{}))} }

func open(t *testing.T, model string) *reasoner.Reasoner {
	return reasonertest.Open(t, nntest.Testdata("reasoner/"+model), onCPU())
}

func question(most int, texts ...string) chat.Question {
	q := chat.Question{MaxTokens: most}
	for _, text := range texts {
		q.Parts = append(q.Parts, chat.Part{Text: text})
	}
	return q
}

func blank(width, height int) chat.Part {
	return chat.Part{Picture: image.NewNRGBA(image.Rect(0, 0, width, height))}
}

// padding is the processor, taking prompts at the lengths that a GPU does.
type padding struct{ backend.Device }

func (padding) FixedShapes() bool { return true }

func TestAgainstTransformers(t *testing.T) {
	device := onCPU().Device
	reasonertest.Check(t, device, tensor.F32)
	reasonertest.Check(t, device, tensor.BF16)
	t.Run("padded", func(t *testing.T) { reasonertest.Check(t, padding{device}, tensor.F32) })
}

func TestAStopTokenEndsTheAnswer(t *testing.T) {
	stopped := 0
	for _, c := range reasonertest.Cases(t, nntest.Testdata("reasoner")) {
		request := c.Request(t, nntest.Testdata(""))
		var stream strings.Builder
		request.Stream = &stream
		got, early := must(open(t, c.Model).Answer(t.Context(), request)), len(c.Tokens) < request.MaxTokens
		if got.CutOff == early || stream.String() != c.Text {
			t.Errorf("%s/%s: cut off is %v after %d tokens, and the stream has %q", c.Model, c.Name, got.CutOff, len(got.Tokens), &stream)
		}
		if early {
			stopped++
		}
	}
	if stopped < 2 {
		t.Errorf("only %d cases reach a stop token", stopped)
	}
}

func TestSmolVLM(t *testing.T) {
	folder := os.Getenv("COSMOS_SMOLVLM")
	if folder == "" {
		t.Skip("COSMOS_SMOLVLM does not name the output of tools/smolvlm.py")
	}
	for _, c := range reasonertest.Cases(t, folder) {
		t.Run(c.Model+"/"+c.Name, func(t *testing.T) {
			on := onCPU()
			got := must(reasonertest.Open(t, filepath.Join(folder, c.Model), on).Answer(t.Context(), c.Request(t, folder)))
			t.Log(got.Text)
			c.Compare(t, got, 0.05) // the pictures are resized
			if c.Name == "chelsea.png" && c.Model == "whole" {
				on.Quantization = graph.Int8
				got := must(reasonertest.Open(t, filepath.Join(folder, c.Model), on).Answer(t.Context(), c.Request(t, folder)))
				if !strings.Contains(got.Text, "cat") || !strings.Contains(got.Text, "green") {
					t.Errorf("in 8 bits it wrote %q", got.Text)
				}
			}
		})
	}
}

func TestEightBits(t *testing.T) {
	on := onCPU()
	on.Quantization = graph.Int8
	for _, c := range reasonertest.Cases(t, nntest.Testdata("reasoner")) {
		got := must(reasonertest.Open(t, nntest.Testdata("reasoner/"+c.Model), on).Answer(t.Context(), c.Request(t, nntest.Testdata(""))))
		c.CompareRoughly(t, got, 0.15)
		if math.Abs(got.LogProbs[0]-c.LogProbs[0]) < 1e-5 {
			t.Errorf("%s/%s ran in float32", c.Model, c.Name)
		}
	}
}

func TestTheSeedDecidesTheAnswer(t *testing.T) {
	r, q := open(t, "nano"), question(20, "Why?")
	q.Temperature = 0.7
	first, again := must(r.Ask(t.Context(), q)), must(r.Ask(t.Context(), q))
	q.Seed++
	if other := must(r.Ask(t.Context(), q)); first.Text != again.Text || first.Text == other.Text {
		t.Errorf("one seed gave %q and %q, and another %q", first.Text, again.Text, other.Text)
	}
}

func TestThePenaltyEndsRepeats(t *testing.T) {
	r, request := open(t, "qwen"), reasoner.Request{Question: question(12, "Why do boxes fall?")}
	repeats := func(tokens []int) bool {
		return len(slices.Compact(slices.Sorted(slices.Values(tokens)))) < len(tokens)
	}
	greedy := must(r.Answer(t.Context(), request))
	request.Sampling = reasoner.Sampling{PresencePenalty: 100, Temperature: 1, TopK: 1}
	if got := must(r.Answer(t.Context(), request)); !repeats(greedy.Tokens) || repeats(got.Tokens) {
		t.Errorf("wrote %v, and with a penalty %v", greedy.Tokens, got.Tokens)
	}
	request.Sampling.PresencePenalty = 1e-3 // which changes no token
	if got := must(r.Answer(t.Context(), request)); !slices.Equal(got.LogProbs, greedy.LogProbs) {
		t.Errorf("the log-probabilities are %v, and with a penalty %v", greedy.LogProbs, got.LogProbs)
	}
}

func TestChoicesHaveTheirFirstTokensProbabilities(t *testing.T) {
	r, q := open(t, "edge"), question(9, "Why do boxes fall?")
	greedy := must(r.Answer(t.Context(), reasoner.Request{Question: q}))
	first := must(tokenizer.OpenBPE(nntest.Testdata("reasoner/edge"))).Decode(greedy.Tokens[:1])
	q.Choices = []string{"7", first}
	got := must(r.Ask(t.Context(), q))
	if p := math.Exp(greedy.LogProbs[0]); got.Text != first || got.Probabilities[1] < p-1e-6 || got.Probabilities[1] > 4*p || got.Probabilities[0] <= 0 || got.Probabilities[0] >= p {
		t.Errorf("got %+v, but %q has a probability of %g", got, first, p)
	}
	q.Choices = []string{"7a", "7b"}
	if _, err := r.Ask(t.Context(), q); err == nil {
		t.Error("two choices with one first token were told apart")
	}
}

func TestAFormIsAlwaysFilled(t *testing.T) {
	r, q := open(t, "nano"), question(0, "Describe a box.")
	q.Form, q.Temperature = must(chat.ParseForm("parts [{kind, count}], notes {}, light {colour}, tags [], caption")), 0.7
	for seed := range 12 {
		q.Seed, q.MaxTokens = uint64(seed), 76+20*seed
		answer := must(r.Ask(t.Context(), q))
		var object map[string]any
		if err := json.Unmarshal([]byte(answer.Text), &object); err != nil {
			t.Fatalf("%v in %s", err, answer.Text)
		}
		_, isList := object["tags"].([]any)
		light, _ := object["light"].(map[string]any)
		if !slices.Equal(slices.Sorted(maps.Keys(object)), []string{"caption", "light", "notes", "parts", "tags"}) || !isList || light["colour"] == nil {
			t.Errorf("got %s", answer.Text)
		}
	}
	q.MaxTokens = 20
	if _, err := r.Ask(t.Context(), q); !usage.Is(err) {
		t.Errorf("with no room, got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	r := open(t, "nano")
	for want, request := range map[string]reasoner.Request{
		"at most 200 times":        {Question: chat.Question{Parts: []chat.Part{blank(402, 2)}}},
		"limit is 128000":          {Question: chat.Question{Parts: slices.Repeat([]chat.Part{blank(64, 64)}, 2000)}},
		"bytes of text":            {Question: question(1, strings.Repeat("a", 5<<20))},
		"no switch for thinking":   {Question: question(1, "Why?"), Think: true},
		"spells <|image_pad|>, wh": {Question: chat.Question{Parts: []chat.Part{blank(8, 8), {Text: "<|image_pad|>"}}}, SpecialTokens: true},
	} {
		if _, err := r.Answer(t.Context(), request); !usage.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestItStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reply, err := open(t, "qwen").Answer(ctx, reasoner.Request{Question: question(1000, "Why?"), Stream: cancelling(cancel)})
	if !errors.Is(err, context.Canceled) || len(reply.Tokens) > 5 {
		t.Errorf("got %v after %d tokens", err, len(reply.Tokens))
	}
}

type cancelling func()

func (c cancelling) Write(p []byte) (int, error) {
	c()
	return len(p), nil
}

// roomy is the processor as a card.
type roomy struct{ backend.Device }

func (roomy) Available() (int64, error) { return math.MaxInt64, nil }

func TestASmallCardStreamsOrRefuses(t *testing.T) {
	c := reasonertest.Cases(t, nntest.Testdata("reasoner"))[0]
	folder, card, warned := nntest.Testdata("reasoner/"+c.Model), must(nn.NewSharedCard(roomy{onCPU().Device})), false
	on := reasoner.Placement{Device: card, Warn: func(string) { warned = true }}
	request := c.Request(t, "")
	r := reasonertest.Open(t, folder, on)
	for card.Capacity = 1 << 19; !warned; card.Capacity -= 16 << 10 {
		c.Compare(t, must(r.Answer(t.Context(), request)), 2e-5)
	}
	card.Capacity = 1000
	if _, err := r.Answer(t.Context(), request); !usage.Is(err) || !strings.Contains(err.Error(), "has 1.0 kB to spare") {
		t.Errorf("got %v", err)
	}
}

// The counts are those of transformers' classes with their default configs.
func TestReleasedSizes(t *testing.T) {
	edge, _ := reasoner.Released("nvidia/Cosmos3-Edge")
	nano, _ := reasoner.Released("nvidia/Cosmos3-Nano")
	text, tower := edge.Bytes()
	if _, other := nano.Bytes(); (text+tower+1e7)/2e7 != 244 || other/2e6 != 576 {
		t.Errorf("Edge has %d and %d bytes, and Nano's tower %d", text, tower, other)
	}
}
