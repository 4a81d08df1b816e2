package anima_test

import (
	"slices"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/anima/animatest"
)

func TestTextAgainstDiffusers(t *testing.T) { nntest.Each(t, animatest.CheckText) }

func TestJobs(t *testing.T) {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	animatest.CheckJobs(t, device)
}

func TestComfyUIsPrompts(t *testing.T) {
	m, s := animatest.Open(t, animatest.Folder, "prompt: unread")
	tokenize := func(text string) family.Prompt {
		s.Prompts = []string{text}
		p, err := m.Tokenize(model.SpecOf(s), false)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	first, second, both := tokenize("a "), tokenize("box"), tokenize("a (box:1.5)")
	weights := slices.Concat(first.Weights, slices.Repeat([]float32{1.5}, len(second.Weights)))
	if !slices.Equal(both.Tokens, slices.Concat(first.Tokens, second.Tokens)) || !slices.Equal(both.Weights, weights) ||
		!slices.Equal(both.Queries, slices.Concat(first.Queries[:len(first.Weights)], second.Queries)) {
		t.Errorf("got %v from %v and %v", both, first, second)
	}
	if empty, padding := tokenize(""), tokenize("<|endoftext|>"); !slices.Equal(empty.Tokens, padding.Tokens) || len(empty.Queries) != 1 {
		t.Errorf("an empty prompt is %v, and the padding %v", empty, padding.Tokens)
	}
}
