// Package predict25test compares Predict2.5 on any device with what tools/fixtures_predict25.py recorded.
package predict25test

import (
	"errors"
	"path/filepath"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/model/modeltest"
	"cosmos/internal/settings"
)

// Folder is that of the tiny model.
var Folder = nntest.Testdata("models/predict25")

// Open returns the model in a folder, and a job for it from the text of a config file.
func Open(t *testing.T, folder, config string) (*model.Model, settings.Settings) {
	t.Helper()
	return modeltest.Open(t, settings.Text2World, folder, config)
}

// CheckNetworks compares one pass of the text encoder with its projection, and one of the vision tower.
func CheckNetworks(t *testing.T, setup nntest.Setup) {
	folder := filepath.Join(setup.Root, "predict25")
	passes := filepath.Join(folder, "passes.safetensors")
	m, s := Open(t, folder, "prompt: A robot arm lifts a box.")

	prompt, err := m.Tokenize(model.SpecOf(s), false)
	modeltest.Must(t, err)
	text := modeltest.Encode(t, m, setup, family.Prompt{Tokens: prompt.Tokens[:3]}, prompt)
	tensortest.Close(t, "text", text, nntest.Load(t, passes, "text"), setup.Tolerance)

	part, err := model.OpenVision(t.Context(), s, hub.Options{})
	modeltest.Must(t, err)
	tower, want := vision.NewTower(part.Config, part.Weights, setup.Device, setup.Precision), nntest.Load(t, passes, "vision")
	got, err := tower.Features(t.Context(), pattern(28*want.Shape[1], 28*want.Shape[2]))
	modeltest.Must(t, errors.Join(err, tower.Close(), part.Weights.Close()))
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

// CheckJobs compares the latents of whole jobs, under each recipe.
func CheckJobs(t *testing.T, device backend.Device) {
	modeltest.CheckJobs(t, device, settings.Text2World, Folder)
}

// Check runs CheckNetworks in both precisions, and then CheckJobs.
func Check(t *testing.T, device backend.Device) {
	modeltest.InBothPrecisions(t, device, CheckNetworks)
	CheckJobs(t, device)
}
