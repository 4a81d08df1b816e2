//go:build cgo

package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"cosmos/internal/ml/backend/ggml"
	"cosmos/internal/ml/backend/ggml/lib"
)

// withGGML replaces the machine's files and what ggml finds on it.
func withGGML(t *testing.T, files fstest.MapFS, gpus []ggml.GPU, err error) {
	for _, variable := range []string{"CUDA_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES", "SLURM_LOCALID"} {
		t.Setenv(variable, "")
		os.Unsetenv(variable)
	}
	before := root
	root, listGGML = files, func(string) ([]ggml.GPU, error) { return gpus, err }
	t.Cleanup(func() { root, listGGML = before, ggml.GPUs })
}

func TestWhichGPUAutoTakesThroughGGML(t *testing.T) {
	card, integrated, software := ggml.GPU{}, ggml.GPU{Shared: true}, ggml.GPU{Shared: true, Software: true}
	for name, c := range map[string]struct {
		gpus        []ggml.GPU
		file, env   string
		wantOrdinal string
	}{
		"a card before an integrated GPU":  {gpus: []ggml.GPU{integrated, card}, wantOrdinal: "1"},
		"an integrated GPU":                {gpus: []ggml.GPU{software, integrated}, wantOrdinal: "1"},
		"only a software renderer":         {gpus: []ggml.GPU{software}},
		"NVIDIA's card through Vulkan":     {gpus: []ggml.GPU{card}, file: "dev/nvidia0", wantOrdinal: "0"},
		"an integrated GPU beside NVIDIA":  {gpus: []ggml.GPU{integrated}, file: "dev/nvidia0"},
		"cards that a scheduler hands out": {gpus: []ggml.GPU{card, card}, env: "ROCR_VISIBLE_DEVICES=1"},
		"cards that are hidden":            {gpus: []ggml.GPU{card}, env: "CUDA_VISIBLE_DEVICES="},
		"the fourth task of an srun":       {gpus: []ggml.GPU{card, integrated, card}, env: "SLURM_LOCALID=3", wantOrdinal: "2"},
	} {
		t.Run(name, func(t *testing.T) {
			withGGML(t, fstest.MapFS{cmp.Or(c.file, "dev/dri/renderD128"): {}}, c.gpus, nil)
			if variable, value, set := strings.Cut(c.env, "="); set {
				t.Setenv(variable, value)
			}
			got, err := autoGGML()
			if _, ordinal, _ := strings.Cut(got, ":"); ordinal != c.wantOrdinal || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestTheDoctorNamesWhatGGMLLacks(t *testing.T) {
	gpu, absent := fstest.MapFS{"dev/dri/renderD128": {}}, fmt.Errorf("ggml %w", lib.ErrAbsent)
	for name, c := range map[string]struct {
		files fstest.MapFS
		err   error
		want  string
	}{
		"the library":     {gpu, absent, installGGML},
		"another version": {gpu, errors.New("it is ggml 0.9.4"), installGGML},
		"the driver":      {gpu, nil, installVulkan},
	} {
		t.Run(name, func(t *testing.T) {
			withGGML(t, c.files, nil, c.err)
			if next := new(Survey).examineGGML(t.Context(), nil, false); !strings.HasSuffix(next, c.want) {
				t.Errorf("got %q", next)
			}
		})
	}
}
