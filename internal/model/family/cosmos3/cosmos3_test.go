package cosmos3_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/job/input"
	"cosmos/internal/job/jobtest"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A testCase has the flags' names for keys, and paths that are relative to testdata.
type testCase map[string]any

func readCases(t *testing.T) (cases map[string]testCase) {
	t.Chdir(nntest.Testdata(""))
	data, err := os.ReadFile("cosmos3/pipelines.json")
	if err := errors.Join(err, json.Unmarshal(data, &cases)); err != nil {
		t.Fatal(err)
	}
	return cases
}

func (c testCase) resolve(t *testing.T) (settings.Settings, error) {
	text, _ := json.Marshal(c)
	file, err := settings.Parse("case", text)
	if err != nil {
		t.Fatal(err)
	}
	flags := settings.Layer{
		{Key: "model", Values: []string{"cosmos3/" + c["model"].(string)}},
		{Key: "output", Values: []string{t.TempDir() + "/frames/"}},
		{Key: "save-latents", Values: []string{filepath.Join(t.TempDir(), "latents.safetensors")}},
	}
	identify := model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return hub.Options{Offline: true} })
	s, err := settings.Request{Task: file.Task, Layers: []settings.Layer{file.Layer, flags}, Identify: identify}.Resolve()
	if err != nil {
		return s, err
	}
	return input.Measure(t.Context(), s)
}

// An observer stops a job at a given unit of progress in the denoising, if it has a way to.
type observer struct {
	stop        context.CancelFunc
	stopAt, now int
	guard       guard.Guard // for the job; may be nil
	denoising   bool
}

func (o *observer) Begin(phase pipeline.Phase) { o.denoising = phase.Stage == pipeline.DenoiseStage }

func (o *observer) Advance() {
	if !o.denoising {
		return
	}
	o.now++
	if o.now == o.stopAt {
		o.stop()
	}
}

func (*observer) End()        {}
func (*observer) Warn(string) {}
func (*observer) Note(string) {}

func run(ctx context.Context, s settings.Settings, device backend.Device, o *observer) (job.Result, error) {
	return jobtest.Run(ctx, job.Environment{Device: device, Precision: tensor.F32, Observer: o, Guard: o.guard}, s)
}

// tolerance leaves room for guidance, which multiplies the rounding of float32 by its scale at each step.
const tolerance = 3e-5

func check(t *testing.T, name string, s settings.Settings, result job.Result) {
	t.Helper()
	saved, err := weights.Open(result.Latents)
	if err != nil {
		t.Fatal(err)
	}
	defer saved.Close()
	var latents []float32
	for _, key := range saved.Names() {
		value, _ := saved.Tensor(key)
		if key == "actions" {
			tensortest.Close(t, key, value, nntest.Load(t, "cosmos3/pipelines.safetensors", name+".actions"), tolerance)
			continue
		}
		latents = append(latents, value.Transposed(2).Floats()...)
	}
	if slices.Contains(saved.Names(), "actions") != s.PredictsActions() {
		t.Errorf("the latents have %v", saved.Names())
	}
	want := nntest.Load(t, "cosmos3/pipelines.safetensors", name+".latents").Floats()
	tensortest.Close(t, "latents", tensor.Of(latents, len(latents)), tensor.Of(want, len(want)), tolerance)
}

func newCPU(t *testing.T) backend.Device {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return device
}

func TestAgainstTheReferences(t *testing.T) {
	for name, c := range readCases(t) {
		t.Run(name, func(t *testing.T) {
			s, err := c.resolve(t)
			if err != nil {
				t.Fatal(err)
			}
			result, err := run(t.Context(), s, newCPU(t), new(observer))
			if err != nil {
				t.Fatal(err)
			}
			check(t, name, s, result)
		})
	}
}

func TestOnACard(t *testing.T) {
	const name = "nvidia-image"
	c := readCases(t)[name]
	c["max-sequence-length"] = 512
	s, err := c.resolve(t)
	card := &optest.Card{Capacity: 1 << 30}
	shared, sharedErr := nn.NewSharedCard(card)
	if err := errors.Join(err, sharedErr); err != nil {
		t.Fatal(err)
	}
	result, err := run(t.Context(), s, shared, new(observer))
	if err != nil || card.Used != 0 {
		t.Fatalf("%d bytes are left on the card (%v)", card.Used, err)
	}
	check(t, name, s, result)
}

func TestAStoppedJobGoesOn(t *testing.T) {
	cases := readCases(t)
	for name, stopAt := range map[string]int{"nvidia-forward": 13, "nvidia-inverse": 5, "nvidia-transfer": 39, "nvidia-distilled": 5} {
		t.Run(name, func(t *testing.T) {
			s, err := cases[name].resolve(t)
			if err != nil {
				t.Fatal(err)
			}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			if _, err := run(ctx, s, newCPU(t), &observer{stop: stop, stopAt: stopAt}); !errors.Is(err, context.Canceled) {
				t.Fatal("the job was not stopped:", err)
			}
			result, err := run(t.Context(), s, newCPU(t), new(observer))
			if err != nil || result.Resumed == nil || result.Resumed.Steps == 0 || result.Resumed.Chunks != s.Chunks()-1 {
				t.Fatalf("resumed %v (%v)", result.Resumed, err)
			}
			check(t, name, s, result)
		})
	}
}

func TestALongPromptIsCutOnlyOnRequest(t *testing.T) {
	c := readCases(t)["nvidia-image"]
	c["prompt"] = strings.Repeat("7 ", 2500)
	tokenize := func() (ids []int, warnings []string) {
		s, err := c.resolve(t)
		m, openErr := model.Open(t.Context(), s, hub.Options{})
		if err := errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		s, err = m.Complete(s)
		p, tokenizeErr := m.Tokenize(model.SpecOf(s), false)
		if err := errors.Join(err, tokenizeErr); err != nil {
			t.Fatal(err)
		}
		return p.Tokens, p.Warnings
	}
	whole, warnings := tokenize()
	if len(whole) <= 4096 || warnings != nil {
		t.Errorf("%d tokens, with warnings %q", len(whole), warnings)
	}
	c["max-sequence-length"] = 100
	cut, warnings := tokenize()
	if len(cut) != 100 || len(warnings) != 1 || !slices.Equal(cut[:20], whole[:20]) || !slices.Equal(cut[90:], whole[len(whole)-10:]) {
		t.Errorf("cut to %v, with %d warnings", cut, len(warnings))
	}
}
