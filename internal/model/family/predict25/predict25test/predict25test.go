// Package predict25test compares Predict2.5 on any device with what tools/fixtures_predict25.py recorded.
package predict25test

import (
	"encoding/json"
	"errors"
	"image"
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/job"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// Folder is that of the tiny model.
var Folder = nntest.Testdata("models/predict25")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open returns the model in a folder, and a job for it from the text of a config file. A job with no input is text2world.
func Open(t *testing.T, folder, config string) (*model.Model, settings.Settings) {
	t.Helper()
	file, err := settings.Parse("test", []byte(config))
	check(t, err)
	request := settings.Request{
		Task: settings.Text2World, Layers: []settings.Layer{{{Key: "model", Values: []string{folder}}}, file.Layer},
		Identify: model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return hub.Options{} }),
	}
	for _, key := range []string{"image", "video"} {
		if _, ok := file.Layer.Find(key); ok {
			request.Task = settings.Video2World
		}
	}
	s, err := request.Resolve()
	check(t, err)
	m, err := model.Open(t.Context(), s, hub.Options{})
	check(t, err)
	t.Cleanup(func() { m.Close() })
	s, err = m.Complete(s)
	check(t, err)
	return m, s
}

// CheckNetworks compares one pass of the text encoder with its projection, and one of the vision tower.
func CheckNetworks(t *testing.T, setup nntest.Setup) {
	folder := filepath.Join(setup.Root, "predict25")
	passes := filepath.Join(folder, "passes.safetensors")
	m, s := Open(t, folder, "prompt: A robot arm lifts a box.")

	prompt, err := m.Tokenize(model.SpecOf(s), false)
	check(t, err)
	on := &family.Device{Device: setup.Device, Precision: setup.Precision}
	// The short prompt before it must change nothing.
	texts, err := m.TextEncoder(on).Encode(t.Context(), []family.Prompt{{Tokens: prompt.Tokens[:3]}, prompt}, func() {})
	check(t, err)
	tensortest.Close(t, "text", texts[1], nntest.Load(t, passes, "text"), setup.Tolerance)
	for _, w := range on.Placed() {
		check(t, w.Release())
	}

	part, err := model.OpenVision(t.Context(), s, hub.Options{})
	check(t, err)
	tower, want := vision.NewTower(part.Config, part.Weights, setup.Device, setup.Precision), nntest.Load(t, passes, "vision")
	got, err := tower.Features(t.Context(), pattern(28*want.Shape[1], 28*want.Shape[2]))
	check(t, errors.Join(err, tower.Close(), part.Weights.Close()))
	tensortest.Close(t, "vision features", got, want, setup.Tolerance)
}

// pattern returns the frames that the script gave to the vision tower.
func pattern(height, width int) tensor.Tensor {
	pixels := tensor.New(tensor.F32, 3, height, width, 3)
	values := pixels.Floats()
	for i := range values {
		channel, x, y, frame := i%3, i/3%width, i/3/width%height, i/3/width/height
		level := (x*x + 7*y*(channel+1) + x*y + 50*frame) % 256
		values[i] = float32((float64(level)/255 - vision.Mean[channel]) / vision.Deviation[channel])
	}
	return pixels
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

// CheckJobs compares the latents of whole jobs, under each recipe.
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
			input, err := job.ReadInput(t.Context(), s)
			check(t, err)
			var result sink
			p := pipeline.New(m, device, tensor.F32, &pipeline.Monitor{Observer: &result})
			defer p.Close()
			if err := p.Generate(t.Context(), model.SpecOf(s), input.Frames, &result); !errors.Is(err, errSampled) {
				t.Fatal(err)
			}
			// Guidance multiplies the networks' 1e-6 by up to 15.
			tensortest.Close(t, "latents", result.latents, nntest.Load(t, filepath.Join(Folder, "passes.safetensors"), name), 2e-5)
		})
	}
}

// Check runs CheckNetworks in both precisions, with the tolerances of [nntest.Each], and then CheckJobs.
func Check(t *testing.T, device backend.Device) {
	for precision, tolerance := range map[tensor.DType]float64{tensor.F32: 1e-5, tensor.BF16: 3e-2} {
		CheckNetworks(t, nntest.Setup{Root: nntest.Testdata("models"), Device: device, Precision: precision, Tolerance: tolerance})
	}
	CheckJobs(t, device)
}
