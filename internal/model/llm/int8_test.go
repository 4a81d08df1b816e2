package llm_test

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/tokenizer"
)

// perplexity is that of a model whose head is its table of embeddings.
func perplexity(t *testing.T, m llm.Model, texts [][]int) float64 {
	states, err := m.Encode(t.Context(), texts, func() {})
	if err != nil {
		t.Fatal(err)
	}
	s := nn.NewSession(m.Weights)
	defer s.Close()
	var loss, count float64
	for i, ids := range texts {
		g := graph.New("head", tensor.F32)
		g.Output(nn.NewLinear(g.Scope().Sub("embed_tokens"), m.Dim, m.Vocabulary).Forward(g.Input("states", tensor.F32, len(ids), m.Dim)))
		logits, err := s.Download(s.Call(t.Context(), s.Compile(t.Context(), g), "", s.Upload(states[i]))[0])
		if err != nil {
			t.Fatal(err)
		}
		for at, next := range ids[1:] {
			row, sum := logits.Slice(at, at+1).Floats(), 0.0
			top := slices.Max(row)
			for _, logit := range row {
				sum += math.Exp(float64(logit - top))
			}
			loss, count = loss+math.Log(sum)+float64(top-row[next]), count+1
		}
	}
	return math.Exp(loss / count)
}

func TestInt8OnTrainedSmolLM(t *testing.T) {
	folder := os.Getenv("COSMOS_SMOLLM")
	if folder == "" {
		t.Skip("set COSMOS_SMOLLM to the output of tools/smollm.py")
	}
	prose, err := os.ReadFile("testdata/prose.txt")
	if err != nil {
		t.Fatal(err)
	}
	bpe, err := tokenizer.OpenBPE(folder)
	if err != nil {
		t.Fatal(err)
	}
	var texts [][]int
	for paragraph := range strings.Lines(string(prose)) {
		texts = append(texts, bpe.Encode(strings.TrimSpace(paragraph)))
	}
	device, _ := cpu.New(cpu.Options{})
	m := open(t, nntest.Setup{Device: device}, folder)
	with := func(q graph.Quantization) float64 {
		m.Weights.Quantization = q
		return perplexity(t, m, texts)
	}
	exact := with(graph.Unquantized)
	rotated, plain := with(graph.Int8)/exact-1, with(graph.UnrotatedInt8)/exact-1
	t.Logf("on %d tokens, the perplexity of %.2f rises by %.1f%% in int8, and by %.1f%% without the rotation", len(slices.Concat(texts...)), exact, 100*rotated, 100*plain)
	if rotated == 0 || !(rotated < 0.03) {
		t.Error("it should change, and rise by less than 3%")
	}
}
