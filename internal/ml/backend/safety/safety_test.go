package safety

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/lock"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A card is the processor with two methods for every operator, in which faults can be planted.
type card struct {
	backend.Device
	identity string
	free     int64
	spoil    [2]func(result []float32) // by method
	wait     func() error
	runs     [2]int
}

var fast, plain = Method{Kernel: "the fast kernel"}, Method{Kernel: "the plain kernel"}

func newCard() *card { return &card{Device: must(cpu.New(cpu.Options{Threads: 1})), free: 1 << 30} }

func (c *card) Available() (int64, error)     { return c.free, nil }
func (c *card) Identity() string              { return c.identity }
func (c *card) Abandon(error)                 {}
func (c *card) Methods(*graph.Value) []Method { return []Method{fast, plain} }

func (c *card) Wait() error {
	if c.wait == nil || c.runs[0] == 0 {
		return nil
	}
	return c.wait()
}

func (c *card) Alloc(bytes int64) (backend.Buffer, error) {
	if bytes > c.free {
		return nil, backend.ErrOutOfMemory
	}
	return c.Device.Alloc(bytes)
}

func (c *card) CompileWith(ctx context.Context, g *graph.Graph, methods map[*graph.Value]int) (backend.Program, error) {
	inner, err := c.Compile(ctx, g)
	return program{inner, c, methods[g.Outputs[0]], g.Outputs[0]}, err
}

type program struct {
	backend.Program
	card   *card
	method int
	result *graph.Value
}

func (p program) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	p.card.runs[p.method]++
	err := p.Program.Run(ctx, in, out, scratch)
	if spoil := p.card.spoil[p.method]; spoil != nil && err == nil {
		result := make([]float32, p.result.Shape.Len())
		must(0, out[0].Read(tensor.Bytes(result)))
		spoil(result)
		return out[0].Write(tensor.Bytes(result))
	}
	return err
}

func product(rows int) *graph.Graph {
	g := graph.New("block", tensor.F32)
	g.Output(g.Input("x", tensor.F32, rows, 96).Linear(g.Scope().Weight("w", 80, 96), nil))
	return g
}

// An outcome is what one process made of some graphs.
type outcome struct {
	methods  []int
	warnings []string
	err      error
}

// start compiles graphs as a new process would.
func (c *card) start(ctx context.Context, root string, opt Options, graphs ...*graph.Graph) (o outcome) {
	log := NewLog(root, c)
	log.Timeout = 3 * heartbeat * 2
	opt.Warn = func(message string) { o.warnings = append(o.warnings, message) }
	net := must(New(c, log, opt))
	for _, g := range graphs {
		compiled, err := net.Compile(ctx, g)
		if o.err = err; err != nil {
			break
		}
		if p, checked := compiled.(program); checked {
			o.methods = append(o.methods, p.method)
		}
	}
	return o
}

func (o outcome) expect(t *testing.T, warning string, methods ...int) {
	t.Helper()
	warned := strings.Join(o.warnings, "\n")
	if o.err != nil || !slices.Equal(o.methods, methods) || len(o.warnings) != min(len(warning), 1) || !strings.Contains(warned, warning) {
		t.Errorf("got the methods %v, %q and %v; want %v and %q", o.methods, o.warnings, o.err, methods, warning)
	}
}

func TestASoundDevicePassesEveryKindOfOperator(t *testing.T) {
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		for _, p := range probe.All {
			g := graph.New(p.Name, precision)
			g.Output(p.Build(probe.Operands{Graph: g}))
			if p.Name != "a stack of products" { // the processor takes a stack only from Load
				newCard().start(t.Context(), "", Options{}, g).expect(t, "", 0)
			}
		}
	}
}

func TestOnlyARunThatChecksSaysWhatToDoAfterACrash(t *testing.T) {
	root := t.TempDir()
	for _, want := range []int{1, 0} {
		c, notes := newCard(), 0
		note := func(string) {
			if notes++; c.runs[0] > 0 {
				t.Error("a kernel ran before the note")
			}
		}
		if c.start(t.Context(), root, Options{Note: note}, product(8), product(9)).expect(t, "", 0, 0); notes != want {
			t.Errorf("got %d notes, want %d", notes, want)
		}
	}
}

func TestWrongNumbersStepDown(t *testing.T) {
	each := func(f func(float32) float32) func([]float32) {
		return func(y []float32) {
			for i := range y {
				y[i] = f(y[i])
			}
		}
	}
	for name, spoil := range map[string]func([]float32){
		"the first element": func(y []float32) { y[0] += 0.01 },
		"the last element":  func(y []float32) { y[len(y)-1] += 0.01 },
		"a NaN":             func(y []float32) { y[len(y)-1] = float32(math.NaN()) },
		"a band of rows":    func(y []float32) { clear(y[len(y)/2:][:len(y)/30]) },
		"TF32":              each(func(y float32) float32 { return math.Float32frombits((math.Float32bits(y) + 1<<12) &^ (1<<13 - 1)) }),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCard()
			c.spoil[0] = spoil
			c.start(t.Context(), "", Options{}, product(2000)).expect(t, "the fast kernel cannot run Linear fp32[2000, 80]: ", 1)
		})
	}
}

func TestVerdictsHoldForOneShapeAndOneKindOfCard(t *testing.T) {
	c, root := newCard(), t.TempDir()
	c.spoil[0] = func(y []float32) {
		if len(y) > 1000 {
			y[0]++
		}
	}
	graphs := []*graph.Graph{product(3), product(100), product(200), product(3)}
	for _, want := range []struct {
		identity, warning string
		runs              [2]int
	}{{"A", "off by", [2]int{3, 2}}, {"A", "in an earlier run", [2]int{}}, {"B", "off by", [2]int{3, 2}}} {
		c.identity, c.runs = want.identity, [2]int{}
		c.start(t.Context(), root, Options{}, graphs...).expect(t, want.warning, 0, 1, 1, 0)
		if c.runs != want.runs {
			t.Errorf("card %s ran its methods %v times, want %v", want.identity, c.runs, want.runs)
		}
	}
	c.spoil[0] = nil
	NewLog(root, c).Forget(t.Context())
	c.start(t.Context(), root, Options{}, graphs...).expect(t, "", 0, 0, 0, 0)
}

func TestTheLastMethodEndsTheJobAndIsTriedAgain(t *testing.T) {
	c, root := newCard(), t.TempDir()
	c.spoil = [2]func([]float32){func(y []float32) { clear(y) }, func(y []float32) { clear(y) }}
	if o := c.start(t.Context(), root, Options{}, product(3)); o.err == nil || !strings.Contains(o.err.Error(), "the plain kernel failed, and there is no plainer") {
		t.Errorf("got %v", o.err)
	}
	c.spoil[1] = nil
	c.start(t.Context(), root, Options{}, product(3)).expect(t, "the fast kernel", 1)
}

func TestPlanningAndTheOptionsRunNoNeedlessCheck(t *testing.T) {
	c := newCard()
	c.start(backend.ForPlanning(t.Context()), "", Options{}, product(3)).expect(t, "", 0)
	c.start(t.Context(), "", Options{Unchecked: true}, product(3)).expect(t, "", 0)
	c.start(t.Context(), "", Options{Plain: true}, product(3)).expect(t, "", 1)
	if c.runs != [2]int{0, 1} {
		t.Errorf("the methods ran %v times", c.runs)
	}
}

func TestAFullCardIsNoVerdict(t *testing.T) {
	c, root := newCard(), t.TempDir()
	var warnings []string
	opt := Options{Warn: func(message string) { warnings = append(warnings, message) }, Evict: func() error { return nil }}
	net := must(New(c, NewLog(root, c), opt))
	c.free = 0
	unchecked := must(net.Compile(t.Context(), product(3)))
	if len(warnings) > 0 || len(net.Log().Verdicts(t.Context())) > 0 {
		t.Errorf("a program that has not run gave %q, or left a verdict", warnings)
	}
	_ = unchecked.Run(t.Context(), nil, nil, nil)
	net.options.Evict = func() error {
		c.free = 1 << 30
		return nil
	}
	must(net.Compile(t.Context(), product(3)))
	if len(warnings) != 1 || !strings.Contains(warnings[0], "runs unchecked") || len(net.Log().Verdicts(t.Context())) != 1 {
		t.Errorf("got %q and %v", warnings, net.Log().Verdicts(t.Context()))
	}
}

func TestAFaultOrAHangRulesTheKernelOutWhereItHasNotPassed(t *testing.T) {
	for failure, wait := range map[string]func() error{
		"it faulted: illegal address": func() error { return errors.New("illegal address; some advice") },
		"it hung":                     func() error { <-t.Context().Done(); return t.Context().Err() },
	} {
		t.Run(failure, func(t *testing.T) {
			t.Parallel()
			root, broken := t.TempDir(), newCard()
			newCard().start(t.Context(), root, Options{}, product(3)).expect(t, "", 0)
			broken.wait = wait
			if o := broken.start(t.Context(), root, Options{}, product(4)); !errors.Is(o.err, backend.ErrLost) || !strings.Contains(o.err.Error(), "run the same command again") {
				t.Errorf("got %v", o.err)
			}
			newCard().start(t.Context(), root, Options{}, product(3), product(4), product(5)).expect(t, failure+"; using the plain kernel", 0, 1, 1)
		})
	}
}

// leaveMark writes a mark as a process on some system would that has crashed, and returns its path.
func leaveMark(root, boot string) string {
	folder := NewLog(root, newCard()).marks()
	must(0, os.MkdirAll(folder, 0o777))
	path := filepath.Join(folder, "mark.json")
	text := must(json.Marshal(mark{Verdict: Verdict{Method: fast}, Boot: boot}))
	return must(path, os.WriteFile(path, append(text, "\nSIGSEGV: segmentation violation"...), 0o666))
}

func TestOnlyADeadProcessesMarkIsACrash(t *testing.T) {
	dead := func(string) func() { return func() {} }
	for name, c := range map[string]struct {
		boot    string
		live    func(path string) (end func())
		warning string
	}{
		"dead here":           {boot(), dead, "the process crashed during its check"},
		"dead on other nodes": {"another", dead, "the process crashed during its check"},
		"stopped here":        {boot(), func(path string) func() { return must(lock.Try(t.Context(), path)) }, ""},
		"running on another node, whose locks are its own": {"another", func(path string) func() { return lock.KeepFresh(path, heartbeat) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			defer c.live(leaveMark(root, c.boot))()
			for range 1 + min(len(c.warning), 1) { // a crash is remembered
				newCard().start(t.Context(), root, Options{}, product(3)).expect(t, c.warning, min(len(c.warning), 1))
			}
		})
	}
}

// TestDyingProcess is the process that the next test starts. It dies in the check of product(3).
func TestDyingProcess(t *testing.T) {
	signal, err := strconv.Atoi(os.Getenv("DYING_SIGNAL"))
	if err != nil {
		t.Skip("it is started by another test")
	}
	c := newCard()
	c.spoil[0] = func([]float32) {
		must(0, syscall.Kill(os.Getpid(), syscall.Signal(signal)))
		time.Sleep(time.Minute)
	}
	c.start(t.Context(), os.Getenv("DYING_ROOT"), Options{}, product(3))
}

func TestOneKillIsNoCrash(t *testing.T) {
	for name, c := range map[string]struct {
		deaths  []syscall.Signal
		warning string
	}{
		"killed":             {[]syscall.Signal{syscall.SIGKILL}, ""},
		"killed twice":       {[]syscall.Signal{syscall.SIGKILL, syscall.SIGKILL}, "two processes in a row were killed"},
		"crashed":            {[]syscall.Signal{syscall.SIGSEGV}, "the process crashed"},
		"killed and aborted": {[]syscall.Signal{syscall.SIGKILL, syscall.SIGABRT}, "the process crashed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			for _, signal := range c.deaths {
				dying := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestDyingProcess$")
				dying.Env = append(os.Environ(), fmt.Sprint("DYING_SIGNAL=", int(signal)), "DYING_ROOT="+root)
				if dying.Run() == nil {
					t.Fatal("the process ran no check")
				}
			}
			method := min(len(c.warning), 1)
			newCard().start(t.Context(), root, Options{}, product(3), product(4)).expect(t, c.warning, method, method)
		})
	}
}

// A scheduler takes a whole array of shards at once.
func TestProcessesThatAreKilledTogetherCountOnce(t *testing.T) {
	root := t.TempDir()
	log, v := NewLog(root, newCard()), Verdict{Operator: Checks(product(3))[0].Operator, Method: fast}
	must(0, errors.Join(log.bury(mark{Verdict: v}), log.bury(mark{Verdict: v})))
	newCard().start(t.Context(), root, Options{}, product(3)).expect(t, "", 0)
	if left := must(os.ReadDir(log.killed().Path)); len(left) > 0 {
		t.Error("a check that has passed is still suspected")
	}
}

func TestAnInterruptLeavesNoMark(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	log := NewLog(t.TempDir(), newCard())
	marks := func() int { return len(must(os.ReadDir(log.marks()))) }
	err := log.Try(ctx, Attempt{Verdict: Verdict{Method: fast}}, func() error {
		if marks() != 1 {
			return errors.New("there is no mark during the attempt")
		}
		for interrupt(); marks() > 0; { // the process may now be killed
			time.Sleep(time.Millisecond)
		}
		return nil
	})
	if err = errors.Join(err, log.RuledOut(t.Context(), fast.Kernel)); err != nil {
		t.Error(err)
	}
}

func TestAProcessThatWasTakenForDeadClearsItsKernel(t *testing.T) {
	log := NewLog(t.TempDir(), newCard())
	v := Verdict{Method: fast}
	must(0, log.bury(mark{Verdict: v}))
	err := log.Try(t.Context(), Attempt{Verdict: v}, func() error {
		return errors.Join(log.bury(mark{Verdict: v, Again: true}), os.RemoveAll(log.marks()))
	})
	if err = errors.Join(err, log.RuledOut(t.Context(), fast.Kernel)); err != nil {
		t.Error(err)
	}
}
