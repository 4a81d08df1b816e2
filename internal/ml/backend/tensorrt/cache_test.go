package tensorrt_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/backend/tensorrt/tensorrttest"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
)

// doubling is the one graph that a doubler can build.
func doubling(n int) *graph.Graph {
	g := graph.New("double", tensor.F32)
	x := g.Input("x", tensor.F32, n)
	g.Update(x, x.Add(x).Slice(0, 0, n))
	return g
}

// A doubler is a library whose engines double their input.
type doubler struct {
	tensorrttest.Host
	version, card      string
	slow               bool         // its engines take longer than the device below
	given              atomic.Value // the kernels of the last Load
	timed              atomic.Int32
	building           func() error
	spoil              func(y []float32)
	unloadable         []byte
	builds, runs, open atomic.Int32
}

func (d *doubler) Identity() string { return d.version }

func (d *doubler) Card() string { return d.card }

// Time counts on a check's timing the engine once, and then the device below.
func (d *doubler) Time(func() error) (time.Duration, error) {
	if engine := d.timed.Add(1)%2 == 1; engine == d.slow {
		return 2 * time.Second, nil
	}
	return time.Second, nil
}

func (d *doubler) Build(_ context.Context, _ []byte, _ tensorrt.BuildOptions, timings []byte) (plan, learnt []byte, err error) {
	if d.building != nil {
		err = d.building()
	}
	return []byte{byte(d.builds.Add(1))}, timings, err
}

func (d *doubler) Load(plan, kernels []byte, m onnx.Model) (tensorrt.Engine, error) {
	if bytes.Equal(plan, d.unloadable) {
		return nil, errors.New("unloadable")
	}
	d.open.Add(1)
	d.given.Store(string(kernels))
	return doublingEngine{d, m.Inputs[0].Value.Shape.Len()}, nil
}

type doublingEngine struct {
	*doubler
	n int
}

func (doublingEngine) Scratch() int64 { return 1000 }

func (e doublingEngine) Kernels() ([]byte, error) { return []byte("compiled for " + e.card), nil }

func (e doublingEngine) Runner() tensorrt.Runner {
	e.open.Add(1)
	return e
}

func (e doublingEngine) Close() error {
	e.open.Add(-1)
	return nil
}

func (e doublingEngine) Run(ports []backend.Buffer, scratch backend.Buffer) error {
	e.runs.Add(1)
	x := make([]float32, e.n)
	err := errors.Join(ports[1].Write(tensor.Bytes(x)), ports[0].Read(tensor.Bytes(x))) // which fails the check if they overlap
	for i := range x {
		x[i] *= 2
	}
	if e.spoil != nil {
		e.spoil(x)
	}
	return errors.Join(err, ports[1].Write(tensor.Bytes(x)), scratch.Write(bytes.Repeat([]byte{0xff}, 1000)))
}

// A process is one run of cosmos.
type process struct {
	library  *doubler
	folder   string
	fallback bool
	note     func(string)
}

// double runs the graph twice over, and returns the warnings.
func (p process) double(ctx context.Context, n int) (warnings []string, err error) {
	opt := tensorrt.Options{Folder: p.folder, Fallback: p.fallback, Limits: onnx.Standard, Note: p.note}
	opt.Warn = func(message string) { warnings = append(warnings, message) }
	if p.note == nil {
		opt.Note = func(string) {}
	}
	device := must(tensorrt.New(processor(), p.library, opt))
	defer device.Close()
	s := nn.NewSession(&nn.Weights{Device: device})
	defer s.Close()
	x := s.Upload(tensor.Of(slices.Repeat([]float32{3}, n), n))
	for range 2 {
		s.Run(ctx, s.Compile(ctx, doubling(n)), "", nil, x)
	}
	y, err := s.Download(x)
	if err == nil && !slices.Equal(y.Floats(), slices.Repeat([]float32{12}, n)) {
		err = errors.New("the result is wrong")
	}
	return warnings, err
}

// expect runs the process, and checks how many builds that took and that it had so many warnings, each with some text.
func (p process) expect(t *testing.T, n int, builds int32, warned ...string) {
	t.Helper()
	before := p.library.builds.Load()
	warnings, err := p.double(t.Context(), n)
	if got := p.library.builds.Load() - before; err != nil || got != builds || !slices.EqualFunc(warnings, warned, strings.Contains) {
		t.Fatalf("got %d builds, %q and %v; want %d and %q", got, warnings, err, builds, warned)
	}
	if open := p.library.open.Load(); open != 0 {
		t.Fatalf("%d engines or runners are left open", open)
	}
}

func engineFile(t *testing.T, folder string) string {
	t.Helper()
	files := must(filepath.Glob(filepath.Join(folder, "*.engine")))
	if len(files) != 1 {
		t.Fatalf("the cache has %q", files)
	}
	return files[0]
}

func TestAnEngineIsBuiltOnceForItsGraphAndLibrary(t *testing.T) {
	p := process{library: &doubler{version: "11.1"}, folder: filepath.Join(t.TempDir(), "new")}
	p.expect(t, 5, 1)
	p.expect(t, 5, 0)
	p.expect(t, 6, 1)
	p.library.version = "11.2"
	p.expect(t, 5, 1)
	p.library.version = "11.1"
	p.expect(t, 5, 0)
	p.folder = ""
	p.expect(t, 5, 1)
}

// expectRuns runs the process, which must build nothing, and checks how often an engine ran. The job takes two runs, and a check one.
func (p process) expectRuns(t *testing.T, want int32, warned ...string) {
	t.Helper()
	p.library.runs.Store(0)
	p.expect(t, 5, 0, warned...)
	if got := p.library.runs.Load(); got != want {
		t.Fatalf("got %d runs of the engine, want %d", got, want)
	}
}

func (p process) buildAhead(t *testing.T) {
	opt := options(t, onnx.Standard)
	opt.Folder = p.folder
	must(tensorrt.BuildAhead(t.Context(), doubling(5), p.library, opt))
}

func TestEachKindOfCardChecksAnEngineThatWasBuiltAhead(t *testing.T) {
	p := process{library: &doubler{card: "4070"}, folder: t.TempDir(), fallback: true}
	p.buildAhead(t)
	p.expectRuns(t, 3)
	p.buildAhead(t)
	p.expectRuns(t, 2)
	if builds, given := p.library.builds.Load(), p.library.given.Load(); builds != 1 || given != "compiled for 4070" {
		t.Errorf("got %d builds, and the kernels %q", builds, given)
	}
	p.library.card = "4090"
	p.expectRuns(t, 3)

	// A card on which it is wrong never uses it, and takes nothing from the others.
	p.library.card, p.library.spoil = "L4", func(y []float32) { y[0]++ }
	p.expect(t, 5, 1, "is off by")
	p.expectRuns(t, 0, "in an earlier run")
	p.library.card, p.library.spoil = "4070", nil
	p.expectRuns(t, 2)
}

func TestWithAFallbackTheFasterOfTheTwoRuns(t *testing.T) {
	p := process{library: &doubler{slow: true}, folder: t.TempDir(), fallback: true}
	p.buildAhead(t)
	p.expectRuns(t, 1)
	p.expectRuns(t, 0)
	p.fallback = false
	p.expectRuns(t, 2)
}

func TestADamagedEntryIsRebuilt(t *testing.T) {
	p := process{library: &doubler{}, folder: t.TempDir()}
	p.expect(t, 5, 1)
	path := engineFile(t, p.folder)
	sound := must(os.ReadFile(path))
	flipped := slices.Clone(sound)
	flipped[len(flipped)-34] ^= 0x40 // in the record

	other := process{library: p.library, folder: t.TempDir()}
	other.expect(t, 6, 1)
	for _, damaged := range [][]byte{nil, sound[:len(sound)/2], flipped, must(os.ReadFile(engineFile(t, other.folder)))} {
		must(0, os.WriteFile(path, damaged, 0o666))
		p.expect(t, 5, 1)
		p.expect(t, 5, 0)
	}
	p.library.unloadable = []byte{byte(p.library.builds.Load())}
	p.expect(t, 5, 1)
}

func TestAFailureLeavesSoundEnginesAlone(t *testing.T) {
	p := process{library: &doubler{}, folder: t.TempDir(), fallback: true}
	p.expect(t, 5, 1)
	p.library.unloadable, p.library.building = []byte{1}, func() error { return errors.New("out of memory") }
	p.expect(t, 5, 1, "out of memory")
	p.library.unloadable = nil
	p.expect(t, 5, 0)
}

func TestOfManyProcessesOneBuilds(t *testing.T) {
	const count = 20
	var waiting, all sync.WaitGroup
	waiting.Add(count - 1)
	p := process{library: &doubler{}, folder: t.TempDir()}
	p.note = func(message string) {
		if strings.HasPrefix(message, "waiting") {
			waiting.Done()
		}
	}
	var started atomic.Bool
	p.library.building = func() error {
		if started.Swap(true) {
			waiting.Done() // so that a broken lock fails the test, and does not hang it
		} else {
			waiting.Wait()
		}
		return nil
	}
	for range count {
		all.Go(func() {
			if _, err := p.double(t.Context(), 5); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if builds := p.library.builds.Load(); builds != 1 {
		t.Errorf("there were %d builds", builds)
	}
}

func TestAFolderThatCannotBeWrittenCostsOnlyTime(t *testing.T) {
	p := process{library: &doubler{}, folder: filepath.Join(os.Args[0], "engines")}
	p.expect(t, 5, 1, "could not be stored")
	opt := options(t, onnx.Standard)
	opt.Folder = p.folder
	if _, err := must(tensorrt.New(processor(), p.library, opt)).Build(t.Context(), doubling(5)); err == nil {
		t.Error("Build kept nothing, and gave no error")
	}
}

func TestFailures(t *testing.T) {
	const large = 3 << 20 // the check reads only samples of it
	for want, library := range map[string]*doubler{
		"building its engine: no kernel": {building: func() error { return errors.New("no kernel") }},
		"result 1 of 1 is off by 0.00":   {spoil: func(y []float32) { clear(y[len(y)-16:]) }},
		"result 1 of 1 is off by NaN":    {spoil: func(y []float32) { y[0] = (y[0] - y[0]) / (y[0] - y[0]) }},
	} {
		p := process{library: library, folder: t.TempDir(), fallback: true}
		p.expect(t, large, 1, want)
		p.expect(t, large, 0, "cosmos build tries again")

		p.fallback = false
		if _, err := p.double(t.Context(), large); err == nil || !strings.Contains(err.Error(), want) || library.builds.Load() != 2 {
			t.Errorf("got %v after %d builds, want %q", err, library.builds.Load(), want)
		}
		library.building, library.spoil = nil, nil
		p.expect(t, large, 1)
		p.fallback = true
		p.expect(t, large, 0)
	}
}

func TestAnInterruptIsNoFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := process{library: &doubler{}, folder: t.TempDir(), fallback: true}
	p.library.building = func() error {
		cancel()
		return errors.New("cancelled")
	}
	if warnings, err := p.double(ctx, 5); !errors.Is(err, context.Canceled) || warnings != nil {
		t.Errorf("got %q and %v", warnings, err)
	}
	p.library.building = nil
	p.expect(t, 5, 1)
}

func TestNothingIsBuiltForAGraphThatCannotFit(t *testing.T) {
	library := &doubler{}
	device := must(tensorrt.New(processor(), library, options(t, onnx.Standard)))
	_, buildErr := device.Build(t.Context(), doubling(1<<31))
	if _, err := device.Compile(t.Context(), doubling(1<<31)); err != nil || buildErr == nil || library.builds.Load() != 0 {
		t.Errorf("got %v and %v after %d builds", err, buildErr, library.builds.Load())
	}
}
