package onnx_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
)

// What the models compute is tested under ONNX Runtime, in backend/tensorrt.

func export(t *testing.T, l onnx.Limits, g *graph.Graph) []onnx.Model {
	t.Helper()
	models, err := l.Export(g)
	if err != nil {
		t.Fatal(err)
	}
	return models
}

// names marks with "!" the outputs that replace an input.
func names(ports []onnx.Port) string {
	var list []string
	for _, p := range ports {
		list = append(list, p.Name+map[bool]string{true: "!"}[p.Replaces])
	}
	return strings.Join(list, " ")
}

func TestPorts(t *testing.T) {
	g := graph.New("test", tensor.F32)
	x, gain := g.Input("x", tensor.F32, 1, 8), g.Scope().Vector("gain", 8, 1).Reshape(8)
	read, unread := g.Input("cache", tensor.F32, 1, 8), g.Input("cache", tensor.F32, 1, 8)
	g.Input("spare", tensor.F32, 1)
	g.Update(read, read.Concat(x).Slice(0, 1, 2))
	h := x.Add(x).RMSNorm(gain, 1e-6)
	g.Update(unread, h)
	g.Output(h.Activate(graph.ReLU).Reshape(2, 4))

	for replaced, want := range map[int64][]string{
		1 << 20: {"x cache gain -> cache.next! cache_2.next output"},
		1:       {"x cache -> cache.next! node_3", "gain node_3 -> cache_2.next output"},
	} {
		var got []string
		for _, m := range export(t, onnx.Limits{Replaced: replaced}, g) {
			got = append(got, names(m.Inputs)+" -> "+names(m.Outputs))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAttentionIsFusedOnlyWhereTensorRTCan(t *testing.T) {
	for _, c := range []struct {
		precision   tensor.DType
		tokens, dim int
		biased      bool
		softmaxes   int
	}{
		{tensor.BF16, 84480, 128, false, 0},
		{tensor.BF16, 4080, 64, false, 0},
		{tensor.BF16, 512, 128, true, 1},
		{tensor.BF16, 512, 20, false, 1},
		{tensor.BF16, 14080, 384, false, 3},
		{tensor.F32, 1 << 17, 128, false, 64},
		{tensor.F32, 1 << 19, 128, false, 256}, // no tile may have 2³¹ scores
	} {
		g := graph.New("test", c.precision)
		x := g.Input("x", c.precision, c.tokens, 1, c.dim)
		var bias *graph.Value
		if c.biased {
			bias = g.Input("bias", tensor.F32, 1, 1, c.tokens)
		}
		g.Output(x.Attention(x, x, bias, 1))
		proto := export(t, onnx.Standard, g)[0].Proto
		count := func(op string) int { return bytes.Count(proto, fmt.Appendf(nil, "\x22%c%s", len(op), op)) }
		if count("Softmax") != c.softmaxes || (count("Attention") == 1) != (c.softmaxes == 0) {
			t.Errorf("%+v: got %d Softmax and %d Attention", c, count("Softmax"), count("Attention"))
		}
	}
}

func TestAMistakeInTheGraphIsReported(t *testing.T) {
	g := graph.New("test", tensor.F32)
	g.Output(g.Input("x", tensor.F32, 2).Add(g.Input("y", tensor.F32, 3)))
	if _, err := onnx.Standard.Export(g); err == nil {
		t.Error("got no error")
	}
}
