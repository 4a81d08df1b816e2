//go:build cgo

package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"cosmos/internal/job"
	"cosmos/internal/ml/backend/ggml"
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/nn"
)

// No test may depend on the GPUs of the machine that runs it.
func init() { listGGML = func(string) ([]ggml.GPU, error) { return nil, lib.ErrAbsent } }

// withGGML replaces the machine's files and what ggml finds on it.
func withGGML(t *testing.T, files fstest.MapFS, gpus []ggml.GPU, err error) {
	for _, variable := range []string{"CUDA_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES", "SLURM_LOCALID"} {
		t.Setenv(variable, "")
		os.Unsetenv(variable)
	}
	oldRoot, oldList := root, listGGML
	root, listGGML = files, func(string) ([]ggml.GPU, error) { return gpus, err }
	t.Cleanup(func() { root, listGGML = oldRoot, oldList })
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

type notes struct {
	job.Observer
	list []string
}

func (n *notes) Note(message string) { n.list = append(n.list, message) }

func (n *notes) Warn(message string) { n.Note("warning: " + message) }

// ggml's CPU backend stands in for the GPU that is listed.
func TestAutoTakesAGPUThroughGGMLAndSaysSo(t *testing.T) {
	if os.Getenv("COSMOS_GGML_BACKEND") != lib.CPU {
		t.Skip("needs ggml; run `make test-ggml`")
	}
	t.Setenv("COSMOS_CACHE_DIR", t.TempDir())
	for file, want := range map[string]string{"dev/dri/renderD128": "^running on .*, through ggml$", "dev/nvidia0": "^warning: running on .* because CUDA cannot be used: "} {
		withGGML(t, fstest.MapFS{file: {}}, []ggml.GPU{{}}, nil)
		var said notes
		m, err := Open(t.Context(), Options{Observer: &said})
		if err != nil {
			t.Fatal(err)
		}
		if _, onCard := m.Placement.VAE.(*nn.SharedCard); !onCard || len(said.list) != 1 || !regexp.MustCompile(want).MatchString(said.list[0]) {
			t.Errorf("with %s, took %s and said %q", file, m.Placement.Name(), said.list)
		}
		m.Close()
	}
}

func TestAGPUThroughGGMLLeavesSharedMemoryToTheProcessor(t *testing.T) {
	if os.Getenv("COSMOS_GGML_BACKEND") != lib.CPU {
		t.Skip("needs ggml; run `make test-ggml`")
	}
	t.Setenv("COSMOS_CACHE_DIR", t.TempDir())
	withGGML(t, nil, []ggml.GPU{{}}, nil)
	for vae, want := range map[string]bool{"": false, "cpu": true} {
		m, err := Open(t.Context(), Options{Device: nativeGGML(), VAEDevice: vae, Observer: &notes{}})
		if err != nil {
			t.Fatal(err)
		}
		if got := m.Placement.Device.(*nn.SharedCard).OneAtATime; got != want {
			t.Errorf("with --vae-device %q, idle weights leave: %v", vae, got)
		}
		m.Close()
	}
}
