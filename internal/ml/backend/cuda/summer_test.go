//go:build cuda

package cuda

import (
	"bytes"
	"context"
	"errors"
	"image"
	"math/rand/v2"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/modeltest"
	"cosmos/internal/pipeline"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
)

// A sampling keeps a job's latents. It stops the job after so many layers, if it has a way to.
type sampling struct {
	rehearsal
	latents []byte
	layers  int
	stop    func()
}

func (*sampling) Actions(tensor.Tensor) error { return nil }
func (*sampling) Frame(*image.NRGBA) error    { return nil }

func (s *sampling) Latents(t tensor.Tensor) error {
	s.latents = t.Data
	return errDecoded
}

func (s *sampling) Begin(phase pipeline.Phase) {
	if s.layers = 0; phase.Stage == pipeline.DenoiseStage {
		s.layers = phase.Units * 3 / 5
	}
}

func (s *sampling) Advance() {
	if s.layers--; s.layers == 0 && s.stop != nil {
		s.stop()
	}
}

// sample returns a job's latents, or nil if it is to be stopped, and how often the host read from the card.
func sample(t *testing.T, card backend.Card, m *model.Model, s family.Spec, progress *pipeline.Progress, stopped bool) (latents []byte, reads int) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sink, want := new(sampling), errDecoded
	if stopped {
		sink.stop, want = stop, context.Canceled
	}
	p := pipeline.New(m, must(nn.NewSharedCard(card)), tensor.F32, &pipeline.Monitor{Observer: sink})
	defer p.Close()
	frame := image.NewNRGBA(image.Rect(0, 0, s.Width, s.Height))
	must(rand.NewChaCha8([32]byte{}).Read(frame.Pix))
	calls, _ := record(t, func() {
		if err := p.Resume(ctx, s, pipeline.Input{Frames: []*image.NRGBA{frame}[:s.InputFrames]}, progress, sink); !errors.Is(err, want) {
			t.Fatal(err)
		}
	})
	return sink.latents, calls["cuMemcpyDtoH"]
}

func TestTheCardsSamplerGivesTheHostsBits(t *testing.T) {
	if needStandIn(t); !scheduler.CardIsExact() {
		t.Skip("this host samples by itself")
	}
	t.Chdir(nntest.Testdata(""))
	d := open(t, Options{})
	const clip = "image: frames/f4.png, num-frames: 5, chunk-frames: 5, "
	for folder, config := range map[string]string{
		"models/txt2img":     "width: 48, height: 32",
		"models/video2world": clip + "width: 48, height: 32",
		"models/predict25":   clip + "width: 32, height: 48, negative-prompt: Blur.",
		"models/anima":       "width: 32, height: 32, guidance-scale: 1",
		"cosmos3/edge":       clip + "width: 80, height: 48, negative-prompt: Blur.", // both sides need padding
	} {
		t.Run(folder, func(t *testing.T) {
			m, job := modeltest.Open(t, settings.Txt2Img, folder, "{prompt: A robot., seed: 1, steps: 4, "+config+"}")
			s, progress := model.SpecOf(job), new(pipeline.Progress)
			want, hostReads := sample(t, struct{ backend.Card }{d}, m, s, new(pipeline.Progress), false)
			if got, reads := sample(t, d, m, s, new(pipeline.Progress), false); !bytes.Equal(got, want) || reads >= hostReads {
				t.Errorf("the latents differ, or they took %d reads beside the host's %d", reads, hostReads)
			}
			if sample(t, d, m, s, progress, true); progress.Sampler.Step != 2 {
				t.Errorf("stopped after %d steps", progress.Sampler.Step)
			}
			if got, _ := sample(t, d, m, s, progress, false); !bytes.Equal(got, want) {
				t.Error("the latents differ after a stop")
			}
		})
	}
}

func TestSumsPassTheirCheckOnAnyGPU(t *testing.T) {
	d := open(t, Options{})
	net := must(safety.New(d, safety.NewLog("", d), safety.Options{Warn: func(message string) { t.Error(message) }}))
	for _, n := range []int{1, 1003, 4096} {
		if must(net.Summer(t.Context(), n)) == nil {
			t.Errorf("there are no sums of %d values", n)
		}
	}
}

func TestWrongSumsStepDownToTheHost(t *testing.T) {
	needStandIn(t)
	d, folder := open(t, Options{}), t.TempDir()
	for _, fault := range []string{"kernel:wrong:0", ""} { // a later run remembers
		t.Setenv("STANDIN_FAULT", fault)
		var warnings []string
		net := must(safety.New(d, safety.NewLog(folder, d), safety.Options{Warn: func(message string) { warnings = append(warnings, message) }}))
		for range 2 {
			if must(net.Summer(t.Context(), 64)) != nil {
				t.Error("the sums are used")
			}
		}
		if len(warnings) != 1 || !strings.Contains(warnings[0], "sampling on the host") {
			t.Errorf("warned %q", warnings)
		}
	}
}
