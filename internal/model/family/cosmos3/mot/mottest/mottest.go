// Package mottest compares Cosmos 3's transformer with recorded passes of diffusers, on any device.
package mottest

import (
	"fmt"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/family/cosmos3/mot"
)

// The passes that tools/fixtures_cosmos3.py records, with their models. Each has a side of odd length.
var passes = []struct {
	name, model string
	mot.Sequence
}{
	{"clip", "edge", mot.Sequence{Frames: 3, Height: 3, Width: 6, Clean: 1}},
	{"picture", "nano", mot.Sequence{Frames: 1, Height: 4, Width: 5}},
	{"forward", "edge", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 1, Actions: 4, CleanActions: true, Domain: 1}},
	{"inverse", "edge", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 2, Actions: 4, Domain: 8}},
	{"policy", "nano", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 1, Actions: 4, Domain: 4}},
	{"joint", "nano", mot.Sequence{Frames: 2, Height: 2, Width: 3, Controls: 2}},
	{"apart", "nano", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 1, Controls: 3, Weights: []float32{0.5, 0.125, 0.375}}},
}

// Towers opens a model under the setup's root.
func Towers(t *testing.T, s nntest.Setup, model string) (mot.TextTower, mot.GenerationTower) {
	config, weights := nntest.Open(t, s, model+"/transformer", mot.ParseConfig)
	if unused := config.Layout().Unused(weights.Source); !slices.Equal(unused, []string{"lm_head.weight", "norm.weight"}) {
		t.Fatal("unused:", unused)
	}
	other := &nn.Weights{Source: weights.Source, Device: s.Device, Precision: s.Precision}
	return mot.TextTower{Config: config, Weights: weights}, mot.GenerationTower{Config: config, Weights: other}
}

// CheckPass compares both towers with the recorded pass of that name.
func CheckPass(t *testing.T, s nntest.Setup, name, model string, sequence mot.Sequence) {
	text, generation := Towers(t, s, model)
	var ids []int
	for _, id := range s.Value(t, name+".ids").Floats() {
		ids = append(ids, int(id))
	}
	prefixes, err := text.Encode(t.Context(), [][]int{{1, 2}, ids}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	var controls [][]float32
	for i := range sequence.Controls {
		controls = append(controls, s.Value(t, fmt.Sprint(name, ".control", i)).Floats())
	}

	session := generation.Open(t.Context())
	defer session.Close()
	sequence.FPS = 10
	workspace, err := session.Workspace(t.Context(), sequence, controls)
	if err != nil {
		t.Fatal(err)
	}
	x := s.Value(t, name+".x")
	out := tensor.New(tensor.F32, x.Shape...)
	video := sequence.Frames * sequence.Height * sequence.Width * generation.Channels
	workspace.SetInput(x.Floats()[:video], x.Floats()[video:], 937)
	for _, prefix := range prefixes { // the first pass must leave nothing behind
		if err := workspace.After(t.Context(), session.Text(prefix)).Forward(t.Context(), out.Floats(), func() {}); err != nil {
			t.Fatal(err)
		}
	}
	tensortest.Close(t, "velocity", out, s.Value(t, name+".out"), s.Tolerance)
}

// Check compares the passes of some names, or all of them.
func Check(t *testing.T, s nntest.Setup, names ...string) {
	for _, p := range passes {
		if names == nil || slices.Contains(names, p.name) {
			t.Run(p.name, func(t *testing.T) { CheckPass(t, s, p.name, p.model, p.Sequence) })
		}
	}
}

// CheckDevice compares the passes that between them have every kind of graph, within nntest's tolerances.
func CheckDevice(t *testing.T, device backend.Device) {
	for precision, tolerance := range map[tensor.DType]float64{tensor.F32: 1e-5, tensor.BF16: 3e-2} {
		t.Run(precision.String(), func(t *testing.T) {
			Check(t, nntest.Setup{Root: nntest.Testdata("cosmos3"), Device: device, Precision: precision, Tolerance: tolerance}, "inverse", "apart")
		})
	}
}
