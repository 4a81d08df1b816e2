package nn_test

import (
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// A ledger is a device that notes the formats of the weights that it is given.
type ledger struct {
	ref.Device
	loaded []tensor.DType
}

func (l *ledger) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	l.loaded = append(l.loaded, weights[0].DType)
	return l.Device.Load(as, weights...)
}

func twoLayers() *graph.Graph {
	g := graph.New("test", tensor.BF16)
	x := nn.NewLinear(g.Scope().Sub("a"), 2, 2).Forward(g.Input("x", tensor.F32, 1, 2))
	g.Output(nn.NewLinear(g.Scope().Sub("b"), 2, 2).Forward(x))
	return g
}

func TestWeightsLoadOnceAndMergedOnesAreRounded(t *testing.T) {
	identity := tensor.Of([]float32{1, 0, 0, 1}, 2, 2)
	src, err := weights.Merge(weights.Memory{"a.weight": identity, "b.weight": identity}, weights.Memory{"lora": identity},
		map[string]weights.Update{"b.weight": {Factor: weights.Factor{Up: "lora", Down: "lora"}, Scale: 2}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	device := &ledger{}
	s := nn.NewSession(&nn.Weights{Source: src, Device: device})
	defer s.Close()
	m, x := s.Compile(t.Context(), twoLayers()), s.Upload(tensor.Of([]float32{1, 2}, 1, 2))
	s.Call(t.Context(), m, "", x)
	y, err := s.Download(s.Call(t.Context(), m, "", x)[0])
	if err != nil || !slices.Equal(y.Floats(), []float32{3, 6}) || !slices.Equal(device.loaded, []tensor.DType{tensor.F32, tensor.BF16}) {
		t.Errorf("got %v (%v), having loaded %v", y.Floats(), err, device.loaded)
	}
}

func TestSessionKeepsItsFirstError(t *testing.T) {
	s := nn.NewSession(&nn.Weights{Source: weights.Memory{}, Device: ref.Device{}})
	defer s.Close()
	m := s.Compile(t.Context(), twoLayers())
	s.Call(t.Context(), m, "", s.Upload(tensor.New(tensor.F32, 2, 1)))
	_, err := s.Download(s.Call(t.Context(), m, "", s.Upload(tensor.New(tensor.F32, 1, 2)))[0])
	if err == nil || !strings.Contains(err.Error(), "fp32[2, 1] given for x fp32[1, 2]") {
		t.Errorf("got %v", err)
	}
}
