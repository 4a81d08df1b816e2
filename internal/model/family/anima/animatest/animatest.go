// Package animatest compares Anima on any device with what tools/fixtures_anima.py recorded.
package animatest

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"os"
	"path/filepath"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// Folder is that of the tiny model.
var Folder = nntest.Testdata("models/anima")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open returns the model in a folder, and a job for it from the text of a config file.
func Open(t *testing.T, folder, config string) (*model.Model, settings.Settings) {
	t.Helper()
	file, err := settings.Parse("test", []byte(config))
	check(t, err)
	s, err := settings.Request{
		Task: settings.Txt2Img, Layers: []settings.Layer{{{Key: "model", Values: []string{folder}}}, file.Layer},
		Identify: model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return hub.Options{} }),
	}.Resolve()
	check(t, err)
	m, err := model.Open(t.Context(), s, hub.Options{})
	check(t, err)
	t.Cleanup(func() { m.Close() })
	s, err = m.Complete(s)
	check(t, err)
	return m, s
}

// CheckText compares one pass of Qwen3 and the adapter, in which the second query has the weight 1.5.
func CheckText(t *testing.T, setup nntest.Setup) {
	folder := filepath.Join(setup.Root, "anima")
	passes := filepath.Join(folder, "passes.safetensors")
	ids := func(name string) (ids []int) {
		for _, id := range nntest.Load(t, passes, name).Floats() {
			ids = append(ids, int(id))
		}
		return ids
	}
	m, _ := Open(t, folder, "prompt: unread")
	on := &family.Device{Device: setup.Device, Precision: setup.Precision}
	// The empty prompt before it must change nothing.
	prompts := []family.Prompt{{Queries: []int{1}}, {Tokens: ids("tokens"), Queries: ids("queries"), Weights: []float32{1, 1.5}}}
	texts, err := m.TextEncoder(on).Encode(t.Context(), prompts, func() {})
	check(t, err)
	weighted := texts[1].Slice(1, 2).Floats()
	for i := range weighted {
		weighted[i] /= 1.5
	}
	tensortest.Close(t, "text", texts[1], nntest.Load(t, passes, "text"), setup.Tolerance)
	for _, w := range on.Placed() {
		check(t, w.Release())
	}
}

// sink keeps a job's latents, and stops it before they are decoded.
type sink struct{ latents tensor.Tensor }

var errSampled = errors.New("sampled")

func (s *sink) Latents(t tensor.Tensor) error { s.latents = t; return errSampled }
func (*sink) Frame(*image.NRGBA) error        { return nil }
func (*sink) Actions(tensor.Tensor) error     { return nil }
func (*sink) Begin(pipeline.Phase)            {}
func (*sink) Advance()                        {}
func (*sink) End()                            {}
func (*sink) Warn(string)                     {}

// CheckJobs compares the latents of whole jobs.
func CheckJobs(t *testing.T, device backend.Device) {
	data, err := os.ReadFile(filepath.Join(Folder, "cases.json"))
	check(t, err)
	var cases map[string]json.RawMessage
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	t.Chdir(nntest.Testdata("."))
	for name, config := range cases {
		t.Run(name, func(t *testing.T) {
			m, s := Open(t, Folder, string(config))
			var result sink
			p := pipeline.New(m, device, tensor.F32, &pipeline.Monitor{Observer: &result})
			defer p.Close()
			init := func(context.Context, int, int) ([]*image.NRGBA, error) {
				picture, err := imaging.Open(s.InitImage)
				check(t, err)
				return []*image.NRGBA{imaging.Clone(picture)}, nil
			}
			if err := p.Resume(t.Context(), model.SpecOf(s), pipeline.Input{Init: init}, new(pipeline.Progress), &result); !errors.Is(err, errSampled) {
				t.Fatal(err)
			}
			// Guidance multiplies the networks' 1e-6 by up to 7.
			tensortest.Close(t, "latents", result.latents, nntest.Load(t, filepath.Join(Folder, "passes.safetensors"), name), 2e-5)
		})
	}
}

// Check runs CheckText in both precisions, with the tolerances of [nntest.Each], and then CheckJobs.
func Check(t *testing.T, device backend.Device) {
	for precision, tolerance := range map[tensor.DType]float64{tensor.F32: 1e-5, tensor.BF16: 3e-2} {
		CheckText(t, nntest.Setup{Root: nntest.Testdata("models"), Device: device, Precision: precision, Tolerance: tolerance})
	}
	CheckJobs(t, device)
}
