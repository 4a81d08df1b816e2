// Package animatest compares Anima on any device with what tools/fixtures_anima.py recorded.
package animatest

import (
	"path/filepath"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/modeltest"
	"cosmos/internal/settings"
)

// Folder is that of the tiny model.
var Folder = nntest.Testdata("models/anima")

// Open returns the model in a folder, and a job for it from the text of a config file.
func Open(t *testing.T, folder, config string) (*model.Model, settings.Settings) {
	t.Helper()
	return modeltest.Open(t, settings.Txt2Img, folder, config)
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
	text := modeltest.Encode(t, m, setup, family.Prompt{Queries: []int{1}}, family.Prompt{Tokens: ids("tokens"), Queries: ids("queries"), Weights: []float32{1, 1.5}})
	weighted := text.Slice(1, 2).Floats()
	for i := range weighted {
		weighted[i] /= 1.5
	}
	tensortest.Close(t, "text", text, nntest.Load(t, passes, "text"), setup.Tolerance)
}

// CheckJobs compares the latents of whole jobs, under each recipe.
func CheckJobs(t *testing.T, device backend.Device) {
	modeltest.CheckJobs(t, device, settings.Txt2Img, Folder)
}

// Check runs CheckText in both precisions, and then CheckJobs.
func Check(t *testing.T, device backend.Device) {
	modeltest.InBothPrecisions(t, device, CheckText)
	CheckJobs(t, device)
}
