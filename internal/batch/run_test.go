package batch

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
)

// A watcher is both the observer and the guard of a batch. Either may hold it up.
type watcher struct {
	begin func(label string)
	check func(guard.Request) error
}

func (w watcher) Begin(phase pipeline.Phase)                     { w.begin(phase.String()) }
func (watcher) Advance()                                         {}
func (watcher) End()                                             {}
func (watcher) Warn(string)                                      {}
func (watcher) Note(string)                                      {}
func (watcher) Name() string                                     { return "watcher" }
func (w watcher) Check(_ context.Context, r guard.Request) error { return w.check(r) }

// runList runs a list on the tiny models, and returns each job's id and status.
func runList(t *testing.T, list string, w watcher, report func(Outcome) error) (ended []string, err error) {
	t.Helper()
	models, _ := filepath.Abs(nntest.Testdata("models"))
	p, err := Load("j", strings.NewReader(list), Options{Flags: flags("model="+models, "width=16", "height=16", "steps=1", "output-dir="+t.TempDir())})
	device, noDevice := cpu.New(cpu.Options{Threads: 1})
	if err != nil || noDevice != nil {
		t.Fatal(err, noDevice)
	}
	err = p.Run(t.Context(), job.Environment{Device: device, Precision: tensor.F32, Observer: w, Guard: w}, func(o Outcome) error {
		ended = append(ended, fmt.Sprint(o.ID, " ", o.Status))
		return report(o)
	})
	return ended, err
}

var idle = watcher{func(string) {}, func(guard.Request) error { return nil }}

func ignore(Outcome) error { return nil }

// The device waits for the next input, and an output waits for the device. In turn, neither would come.
func TestInputsAndOutputsOverlapTheDevice(t *testing.T) {
	secondRead, secondBegun := make(chan struct{}), make(chan struct{})
	await := func(event chan struct{}, name string) {
		select {
		case <-event:
		case <-time.After(time.Minute):
			t.Errorf("%s never came", name)
		}
	}
	var labels []string
	ended, err := runList(t, "id,prompt\na,rain\nb,fog", watcher{
		begin: func(label string) {
			switch labels = append(labels, label); len(labels) {
			case 2:
				await(secondRead, "the second input")
			case 4:
				close(secondBegun)
			}
		},
		check: func(r guard.Request) error {
			if r.Stage == guard.Input && r.Prompts[0] == "fog" {
				close(secondRead)
			} else if r.Stage == guard.Output && r.Prompts[0] == "rain" {
				await(secondBegun, "the second job")
			}
			return nil
		},
	}, ignore)
	expect(t, ended, "a done", "b done")
	expect(t, labels, "reading the prompt", "denoising", "decoding", "denoising", "decoding")
	if err != nil {
		t.Error(err)
	}
}

func TestAModelThatCannotBeOpenedFailsOnlyItsJobs(t *testing.T) {
	ended, err := runList(t, "id,prompt,vae\na,rain,nowhere.safetensors\nb,fog", idle, ignore)
	expect(t, ended, "a failed", "b done")
	if err == nil {
		t.Error("the batch did not fail")
	}
}

func TestABatchStopsIfItsResultsCannotBePrinted(t *testing.T) {
	full := errors.New("no space")
	ended, err := runList(t, "id,prompt,count\na,rain,20", idle, func(Outcome) error { return full })
	if !errors.Is(err, full) || len(ended) > 2 {
		t.Errorf("%q ended (%v)", ended, err)
	}
}

func TestEachJobOfSeveralRoundsEndsOnce(t *testing.T) {
	const jobs = job.RoundJobs + 3
	blockAll := watcher{idle.begin, func(guard.Request) error { return &guard.Blocked{} }}
	ended, err := runList(t, fmt.Sprint("id,prompt,count\na,rain,", jobs), blockAll, ignore)
	want := make([]string, jobs)
	for i := range want {
		want[i] = fmt.Sprintf("a-%d blocked", i)
	}
	if expect(t, ended, want...); !errors.Is(err, ErrBlocked) {
		t.Error(err)
	}
}
