package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"cosmos/internal/guard"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/losttest"
	"cosmos/internal/settings"
)

// guardFunc is a guard.
type guardFunc func(guard.Request) error

func (guardFunc) Name() string                                     { return "test" }
func (f guardFunc) Check(_ context.Context, r guard.Request) error { return f(r) }

// pictures asks for one picture of each prompt, in a folder.
func pictures(folder string, prompts ...string) (requests []Request) {
	for _, prompt := range prompts {
		requests = append(requests, Request{Job: First(resolve(settings.Txt2Img, fmt.Sprintf("{prompt: %s, output: %s/%[1]s.png}", prompt, folder)))})
	}
	return requests
}

// statuses runs some requests, and returns how they ended, in alphabetical order.
func (b *bench) statuses(requests ...Request) (string, error) {
	var got []string
	for i := range requests {
		requests[i].Ended = func(o Outcome) error { got = append(got, string(o.Status)); return nil }
	}
	e := b.engine()
	err := e.Run(b.Context(), slices.Values([][]Spec{e.Plan(b.Context(), requests...)}))
	slices.Sort(got)
	return strings.Join(got, " "), err
}

// together makes the first n of some jobs wait for each other on their devices.
func (b *bench) together(n int, requests []Request) []Request {
	var all sync.WaitGroup
	all.Add(n)
	for i := range requests[:n] {
		requests[i].Started = func(Start) Observer { all.Done(); all.Wait(); return b }
	}
	return requests
}

func anotherCPU() backend.Device { return must(cpu.New(cpu.Options{Threads: 1})) }

func TestSeveralDevicesWorkAtOnceAndGiveTheBytesOfOne(t *testing.T) {
	b, prompts := newBench(t), strings.Fields("rain fog snow sun hail")
	must(b.statuses(pictures("one", prompts...)...))
	must(0, os.Rename("one", "alone"))
	b.env.OtherDevices = []backend.Device{anotherCPU(), anotherCPU()}
	if got := must(b.statuses(b.together(3, pictures("one", prompts...))...)); got != "done done done done done" {
		t.Fatal(got)
	}
	for _, prompt := range prompts {
		if !bytes.Equal(must(os.ReadFile("one/"+prompt+".png")), must(os.ReadFile("alone/"+prompt+".png"))) {
			t.Errorf("%s differs", prompt)
		}
	}
}

func TestALostDeviceFailsNoJob(t *testing.T) {
	b, prompts := newBench(t), strings.Fields("rain fog snow sun")
	b.env.Device = losttest.Device{Device: b.env.Device}
	if got, err := b.statuses(pictures("a", prompts...)...); got != "pending pending pending pending" || !errors.Is(err, backend.ErrLost) {
		t.Errorf("with one device: %s (%v)", got, err)
	}
	b.env.OtherDevices = []backend.Device{anotherCPU()}
	if got, err := b.statuses(b.together(2, pictures("b", prompts...))...); got != "done done done pending" || !errors.Is(err, backend.ErrLost) {
		t.Errorf("with two: %s (%v)", got, err)
	}
}

func TestAPanicFailsOnlyItsOwnJob(t *testing.T) {
	b := newBench(t)
	b.env.Guard = guardFunc(func(r guard.Request) error {
		if r.Prompts[0] == string(r.Stage) {
			panic("in the guard")
		}
		return nil
	})
	requests := pictures("out", "input", "output", "sampling", "fine")
	requests[2].Started = func(Start) Observer { return &bench{ticked: func() { panic("in a step") }} }
	if got := must(b.statuses(requests...)); got != "done failed failed failed" || names("out/*.png") != "[out/fine.png]" {
		t.Errorf("%s, with the files %s", got, names("out/*.png"))
	}
}

func TestAnotherGuardChecksAnOutputWithoutSamplingIt(t *testing.T) {
	b := newBench(t)
	request := Request{Job: First(resolve(settings.Video2World, "{video: in.gif, num-frames: 9}"))}
	request.Receipt = b.do(request).Receipt
	var seen []string
	var verdict error
	b.env.Guard = guardFunc(func(r guard.Request) error {
		if seen = append(seen, fmt.Sprint(r.Stage, " ", len(r.Frames))); r.Stage == guard.Output {
			return verdict
		}
		return nil
	})
	b.ticked = func() { t.Error("the job was sampled again") }
	checked := b.do(request)
	if checked.Status != Finished || checked.Guard != "test" || fmt.Sprint(seen) != "[input 5 output 9]" {
		t.Errorf("%s, after the guard saw %v", checked.Status, seen)
	}
	if seen = nil; b.do(Request{Job: request.Job, Receipt: checked.Receipt}).Status != Finished || seen != nil {
		t.Errorf("the same guard was asked again: %v", seen)
	}
	verdict = &guard.Blocked{Stage: guard.Output}
	if got := b.do(request); got.Status != Blocked || names("out/*.gif") != "[]" {
		t.Errorf("%s, with the files %s", got.Status, names("out/*.gif"))
	}
}

func TestARoundKeepsNoInputOfAJobThatHasEnded(t *testing.T) {
	const jobs, inputBytes = 16, 4 * 1024 * 512
	b := newBench(t)
	greys("still.png", 1)
	var heap []int
	b.env.Guard = guardFunc(func(guard.Request) error {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heap = append(heap, int(stats.HeapAlloc))
		return &guard.Blocked{}
	})
	var requests []Request
	for i := range jobs {
		requests = append(requests, Request{Job: First(resolve(settings.Video2World, fmt.Sprintf("{image: still.png, height: 512, width: %d}", 1024+16*i)))})
	}
	if must(b.statuses(requests...)); heap[jobs-1]-heap[0] > jobs/4*inputBytes {
		t.Errorf("the heap grew from %d to %d bytes", heap[0], heap[jobs-1])
	}
}

func TestADryRunFailsWhatARunWouldFail(t *testing.T) {
	b := newBench(t)
	write("cut.gif", must(os.ReadFile("in.gif"))[:60])
	write("out/mine.gif", []byte("the user's"))
	for _, config := range []string{
		"video: missing.gif", "video: cut.gif", "video-start: 9", "vae: nowhere.safetensors", "lora: in.gif",
		"output: in.gif/a.gif", "output: in.gif", "output: out/mine.gif", "output: out/a.png", "{}",
	} {
		request := Request{Job: First(resolve(settings.Video2World, "{video: in.gif, num-frames: 9}", config))}
		e := b.engine()
		dry := e.DryRun(b.Context(), false, e.Plan(b.Context(), request)...)[0]
		if run := b.do(request); fmt.Sprint(dry.Err) != fmt.Sprint(run.Err) || (run.Err == nil) != (config == "{}") {
			t.Errorf("%s: the dry run says %v, and the run %v", config, dry.Err, run.Err)
		}
	}
}

func TestNoTwoRunsMakeOneOutputAtOnce(t *testing.T) {
	b, first := newBench(t), pictures("out", "rain")[0]
	var fromBatch Status
	var fromGen sync.WaitGroup
	first.Started = func(Start) Observer {
		fromBatch = b.do(pictures("out", "rain")[0]).Status

		waiting, gen := make(chan string), pictures("out", "rain")[0]
		env := b.env
		env.Observer, gen.Command, gen.Remake = notes{b, waiting}, &gen.Settings, true
		gen.Started = func(Start) Observer {
			if names("out/*.png") == "[]" {
				t.Error("gen began before the other had ended")
			}
			return b
		}
		e := New(env)
		fromGen.Go(func() {
			defer close(waiting)
			if o := runOn(t.Context(), e, gen)[0]; errors.Join(o.Err, e.Close()) != nil || o.Status != Done {
				t.Errorf("gen: %s (%v)", o.Status, o.Err)
			}
		})
		<-waiting
		return b
	}
	got := b.do(first).Status
	if fromGen.Wait(); got != Done || fromBatch != Running || names("out/*") != "[out/rain.png]" {
		t.Errorf("%s and %s, with the files %s", got, fromBatch, names("out/*"))
	}
}

// notes is an observer that passes on what it is told of waiting.
type notes struct {
	Observer
	waiting chan<- string
}

func (n notes) Note(message string) {
	if strings.HasPrefix(message, "waiting") {
		n.waiting <- message
	}
}

func TestTheGuardSeesAPrefix(t *testing.T) {
	b := newBench(t)
	var seen []string
	b.env.Guard = guardFunc(func(r guard.Request) error { seen = append(seen, r.Prompts...); return nil })
	if b.mustRun(resolve(settings.Txt2Img, "prompt-prefix: 'At night. '")); fmt.Sprint(seen) != "[At night. A robot. At night. A robot.]" {
		t.Errorf("the guard saw %q", seen)
	}
}
