// Package safety makes a kernel that is wrong, crashes or hangs cost some speed, and not the job.
//
// A device has several methods for an operator, from a library's fastest kernel down to a plain one. The first time
// that a [Net] meets an operator at some shape, it runs it on random operands and recomputes some of the result on
// the host. It takes the first method that passes. A [Log] keeps the verdicts, so that later runs check nothing.
package safety

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A Method is one way to compute an operator.
type Method struct {
	// Kernel names the code that does the arithmetic, as in "cuDNN's attention". A crash or a hang rules out
	// all the methods with that kernel, at every shape that has not passed, so that it happens only once.
	Kernel string
	// Variant tells an operator's methods with one kernel apart. It may be empty.
	Variant string
}

func (m Method) String() string {
	if m.Variant == "" {
		return m.Kernel
	}
	return fmt.Sprintf("%s (%s)", m.Kernel, m.Variant)
}

// A Device is a card with a choice of methods.
type Device interface {
	backend.Card
	// Methods lists those for a node, the fastest first. There is at least one.
	Methods(node *graph.Value) []Method
	// CompileWith is Compile with the given method for each node, as an index into its Methods.
	CompileWith(ctx context.Context, g *graph.Graph, methods map[*graph.Value]int) (backend.Program, error)
}

// Options configure a Net.
type Options struct {
	Warn func(message string)
	// Note, if set, is told before the first check. After a crash, nothing can be said.
	Note func(message string)
	// Evict, if set, frees what it can of the card, for a check that does not fit.
	Evict func() error
	// Unchecked runs no check. An operator still steps down if it has no plan, or failed in an earlier run.
	Unchecked bool
	// Plain takes each operator's last method.
	Plain bool
}

// A Net is a device whose Compile uses only methods that have passed their check. It implements [backend.Card].
type Net struct {
	Device
	log      *Log
	options  Options
	capacity int64

	mutex  sync.Mutex
	chosen map[string]choice // by operator
	warned map[string]bool   // by kernel
	noted  bool

	formats      sync.Map // a formatVerdict for each quantized format
	formatFailed sync.Once
}

type choice struct {
	method  int
	checked bool
}

// New returns a net under a device.
func New(device Device, log *Log, opt Options) (*Net, error) {
	capacity, err := device.Available()
	return &Net{Device: device, log: log, options: opt, capacity: capacity, chosen: map[string]choice{}, warned: map[string]bool{}}, err
}

// Log returns the net's, for a layer above it that has kernels of its own.
func (n *Net) Log() *Log { return n.log }

// FLOPS implements [backend.Rated], if the device does.
func (n *Net) FLOPS(precision tensor.DType) float64 { return backend.FLOPS(n.Device, precision) }

// Compile implements [backend.Device]. It fails only for an operator that has no method left, or if the card is lost.
func (n *Net) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()

	checks, wanted := Checks(g), !n.options.Unchecked && !backend.OnlyPlanning(ctx)
	// A job that is too large for the card should be refused at once.
	fits := !slices.ContainsFunc(checks, func(c Check) bool { return c.bytes() > n.capacity })
	methods, unchecked := map[*graph.Value]int{}, false
	for _, c := range checks {
		chosen, known := n.chosen[c.Operator]
		if !known || wanted && !chosen.checked {
			var err error
			if chosen, err = n.choose(ctx, c, wanted && fits); err != nil {
				return nil, fmt.Errorf("%s: %v on %s: %w", g.Name, c.node, n.Name(), err)
			}
			n.chosen[c.Operator] = chosen
		}
		methods[c.node], unchecked = chosen.method, unchecked || wanted && !chosen.checked
	}
	program, err := n.CompileWith(ctx, g, methods)
	if err != nil || !unchecked {
		return program, err
	}
	return warnsWhenRun{program, sync.OnceFunc(func() {
		n.options.Warn(fmt.Sprintf("%s runs unchecked, because %s had too little free memory for the check", g.Name, n.Name()))
	})}, nil
}

// choose returns the first method that passes or, unless it may run a check, that is not known to fail.
func (n *Net) choose(ctx context.Context, c Check, run bool) (choice, error) {
	methods, first := n.Methods(c.result()), 0
	if n.options.Plain {
		first = len(methods) - 1
	}
	var failures []Verdict
	for i := first; ; i++ {
		v := Verdict{Operator: c.Operator, Method: methods[i], Last: i == len(methods)-1}
		checked, err := n.judge(ctx, c, i, v, run)
		switch {
		case ctx.Err() != nil:
			return choice{}, ctx.Err()
		case errors.Is(err, backend.ErrLost):
			return choice{}, err
		case err == nil:
			n.warn(c, failures, v.Method)
			return choice{i, checked}, nil
		case v.Last:
			return choice{}, fmt.Errorf("%v failed, and there is no plainer method: %w; please report this, with the end of `cosmos doctor`'s output", v.Method, err)
		}
		v.Failure = err.Error()
		failures = append(failures, v)
	}
}

// judge returns an error if a method cannot be used, and otherwise whether it has passed a check.
func (n *Net) judge(ctx context.Context, c Check, method int, v Verdict, run bool) (checked bool, err error) {
	stored, known := n.log.find(v)
	switch {
	case known && stored.Failure == "":
		return true, n.plan(ctx, c, method)
	case v.Last: // with nothing to step down to, it is tried again
	case known:
		return false, fmt.Errorf("in an earlier run, %s", stored.Failure)
	default:
		if err := n.log.RuledOut(ctx, v.Kernel); err != nil {
			return false, err
		}
	}
	if !run {
		return false, n.plan(ctx, c, method)
	}

	if !n.noted && n.options.Note != nil {
		n.noted = true
		n.options.Note("checking the GPU's kernels, once for each size; if one crashes, run the same command again, and it will use another")
	}
	switch err = n.check(ctx, c, method, v); {
	case errors.Is(err, backend.ErrOutOfMemory): // which says nothing about the method
		return false, n.plan(ctx, c, method)
	case ctx.Err() != nil || errors.Is(err, backend.ErrLost):
		return false, err
	case err != nil:
		v.Failure = err.Error()
	case v.Last:
		n.log.Reinstate(v.Kernel)
	}
	_ = n.log.store(v) // a cache that cannot be written only costs time
	return true, err
}

// plan returns an error if the device cannot compile a method.
func (n *Net) plan(ctx context.Context, c Check, method int) error {
	program, err := n.compile(ctx, c, method)
	if err != nil {
		return err
	}
	return program.Close()
}

func (n *Net) compile(ctx context.Context, c Check, method int) (backend.Program, error) {
	return n.CompileWith(ctx, c.Graph, map[*graph.Value]int{c.result(): method})
}

// warn tells of each kernel's first failure.
func (n *Net) warn(c Check, failures []Verdict, instead Method) {
	for _, v := range failures {
		if !n.warned[v.Kernel] {
			n.warned[v.Kernel] = true
			n.options.Warn(fmt.Sprintf("%v cannot run %v: %s; using %v, which may be slower (`cosmos doctor` lists all such operators)",
				v.Method, c.node, v.Failure, instead))
		}
	}
}

// A warnsWhenRun is silent if it was compiled only for its needs.
type warnsWhenRun struct {
	backend.Program
	warn func()
}

func (p warnsWhenRun) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	p.warn()
	return p.Program.Run(ctx, in, out, scratch)
}
