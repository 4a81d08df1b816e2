// Package modeltest runs a family's tiny model on any device, and compares it with recorded reference values.
package modeltest

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"os"
	"path/filepath"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/job/input"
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

// Must ends the test at an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open returns the model in a folder, and a job for it from the text of a config file.
// A job with a picture or a video to continue is video2world, and any other is of the given task.
func Open(t *testing.T, task settings.Task, folder, config string) (*model.Model, settings.Settings) {
	t.Helper()
	file, err := settings.Parse("test", []byte(config))
	Must(t, err)
	for _, key := range []string{"image", "video"} {
		if _, ok := file.Layer.Find(key); ok {
			task = settings.Video2World
		}
	}
	s, err := settings.Request{
		Task: task, Layers: []settings.Layer{{{Key: "model", Values: []string{folder}}}, file.Layer},
		Identify: model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return hub.Options{} }),
	}.Resolve()
	Must(t, err)
	m, err := model.Open(t.Context(), s, hub.Options{})
	Must(t, err)
	t.Cleanup(func() { m.Close() })
	s, err = m.Complete(s)
	Must(t, err)
	return m, s
}

// Encode returns the conditioning of the last of some prompts, which those before it must not change.
func Encode(t *testing.T, m *model.Model, setup nntest.Setup, prompts ...family.Prompt) tensor.Tensor {
	t.Helper()
	on := &family.Device{Device: setup.Device, Precision: setup.Precision}
	texts, err := m.TextEncoder(on).Encode(t.Context(), prompts, func() {})
	Must(t, err)
	for _, w := range on.Placed() {
		Must(t, w.Release())
	}
	return texts[len(texts)-1]
}

// InBothPrecisions runs a check of the tiny models, with the tolerances of [nntest.Each].
func InBothPrecisions(t *testing.T, device backend.Device, check func(*testing.T, nntest.Setup)) {
	for precision, tolerance := range map[tensor.DType]float64{tensor.F32: 1e-5, tensor.BF16: 3e-2} {
		check(t, nntest.Setup{Root: nntest.Testdata("models"), Device: device, Precision: precision, Tolerance: tolerance})
	}
}

// sink keeps a job's latents, and stops it before they are decoded.
type sink struct{ latents tensor.Tensor }

var errSampled = errors.New("sampled")

func (s *sink) Latents(t tensor.Tensor) error { s.latents = t; return errSampled }
func (*sink) Actions(tensor.Tensor) error     { return nil }
func (*sink) Frame(*image.NRGBA) error        { return nil }
func (*sink) Begin(pipeline.Phase)            {}
func (*sink) Advance()                        {}
func (*sink) End()                            {}
func (*sink) Warn(string)                     {}

// CheckJobs compares the latents of the whole jobs in a model's cases.json with those in its passes.safetensors.
func CheckJobs(t *testing.T, device backend.Device, task settings.Task, folder string) {
	data, err := os.ReadFile(filepath.Join(folder, "cases.json"))
	Must(t, err)
	var cases map[string]json.RawMessage
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	t.Chdir(nntest.Testdata("."))
	for name, config := range cases {
		t.Run(name, func(t *testing.T) {
			m, s := Open(t, task, folder, string(config))
			read, err := input.ReadOne(t.Context(), s)
			Must(t, err)
			input := pipeline.Input{Frames: read.Frames, Init: func(context.Context, int, int) ([]*image.NRGBA, error) {
				picture, err := imaging.Open(s.InitImage)
				Must(t, err)
				return []*image.NRGBA{imaging.Clone(picture)}, nil
			}}
			var result sink
			p := pipeline.New(m, device, tensor.F32, &pipeline.Monitor{Observer: &result})
			defer p.Close()
			if err := p.Resume(t.Context(), model.SpecOf(s), input, new(pipeline.Progress), &result); !errors.Is(err, errSampled) {
				t.Fatal(err)
			}
			// Guidance multiplies the networks' 1e-6 by up to 15.
			tensortest.Close(t, "latents", result.latents, nntest.Load(t, filepath.Join(folder, "passes.safetensors"), name), 2e-5)
		})
	}
}
