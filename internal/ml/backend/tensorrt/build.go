package tensorrt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
)

var (
	errTooLarge = errors.New("it needs more memory than the GPU has; try a smaller size")
	errSlower   = errors.New("the device below is faster")
	errRuledOut = errors.New("TensorRT builds no more engines")
)

// BuildAhead makes sure that the cache has plans for g, and returns their file. It needs no GPU.
// Each kind of card checks the plans when it first loads them.
func BuildAhead(ctx context.Context, g *graph.Graph, b Builder, opt Options) (path string, err error) {
	e, err := newEntry(g, b, opt)
	if err != nil {
		return "", err
	}
	if e.read().Plans == nil {
		defer e.wait(ctx, opt)()
	}
	if e.read().Plans != nil {
		return e.path, nil
	}
	plans, err := e.build(ctx, b, opt, math.MaxInt64)
	if err == nil {
		e.save(record{Plans: plans})
	}
	if err = errors.Join(err, e.unsaved); err != nil {
		return "", fmt.Errorf("%s: %w", g.Name, err)
	}
	return e.path, nil
}

// wait returns when no other process is at work on the entry.
func (e *entry) wait(ctx context.Context, opt Options) (unlock func()) {
	return e.lock(ctx, func() { opt.Note("waiting for another process to build the engine for " + e.graph.Name) })
}

// build returns a plan for each of the models, on a card that has so many bytes beside the graph's operands.
func (e *entry) build(ctx context.Context, b Builder, opt Options, spare int64) (plans [][]byte, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	opt.Note("building the engine for " + e.graph.Name)
	// Left to itself, TensorRT may choose a kernel that takes the whole card, and leave none for the other layers' weights.
	workspace := min(2*backend.NewPlan(e.graph).Bytes+1<<30, spare)
	timings := e.timings.read()
	for _, model := range e.models {
		var plan []byte
		if plan, timings, err = b.Build(ctx, model.Proto, BuildOptions{TF32: e.tf32, Workspace: workspace}, timings); err != nil {
			return nil, fmt.Errorf("building its engine: %w", errors.Join(ctx.Err(), err))
		}
		plans = append(plans, plan)
	}
	if len(timings) > 0 {
		_ = e.timings.write(timings) // it only saves time, and a folder that cannot be written is reported for the engine
	}
	return plans, nil
}

// obtain returns engines that have passed their check on this kind of card: from the cache, or else new ones,
// which it stores. Of the processes that want the same ones, one builds and the others wait.
func (d *Device) obtain(ctx context.Context, e *entry) ([]Engine, error) {
	if engines, settled, err := d.recall(e); settled {
		return engines, err
	}
	if d.options.Log != nil {
		if err := d.options.Log.RuledOut(ctx, d.library.Identity()); err != nil {
			return nil, fmt.Errorf("%w: %w (cosmos build tries again)", errRuledOut, err)
		}
	}
	if err := d.checkSize(ctx, e.graph); err != nil {
		return nil, err
	}
	defer e.wait(ctx, d.options)()
	if engines, settled, err := d.recall(e); settled {
		return engines, err
	}
	if d.options.Evict != nil {
		if err := d.options.Evict(); err != nil {
			return nil, err
		}
	}

	stored, card := e.read(), d.library.Card()
	if stored.Plans != nil { // they were built with no GPU, or on another kind
		if engines, v, err := d.admit(ctx, e, stored.Plans); err == nil {
			e.save(stored.with(card, v))
			return d.choose(engines, v)
		} else if errors.Is(err, backend.ErrLost) {
			return nil, err
		}
	}
	plans, err := watched(ctx, d, e.graph, longestBuild, func() ([][]byte, error) {
		return e.build(ctx, d.library, d.options, d.capacity-operandBytes(e.graph))
	})
	var engines []Engine
	var v verdict
	if err == nil {
		engines, v, err = d.admit(ctx, e, plans)
	}
	switch {
	case err == nil:
		e.save(record{Plans: plans}.with(card, v))
		return d.choose(engines, v)
	case errors.Is(err, backend.ErrLost):
	case ctx.Err() == nil && !stored.Verdicts[card].passed(): // engines that this process cannot load may yet serve others
		e.save(stored.with(card, verdict{Failure: err.Error()}))
	}
	return nil, err
}

// longestBuild is far above the minutes that the largest engines are reported to take.
const longestBuild = 2 * time.Hour

// watched calls f so that a crash, a fault or a hang rules TensorRT out for the graphs that have no engine yet.
func watched[T any](ctx context.Context, d *Device, g *graph.Graph, host time.Duration, f func() (T, error)) (result T, err error) {
	if d.options.Log == nil {
		return f()
	}
	var returned T // f may still write it after a hang
	v := safety.Verdict{Operator: g.Name, Method: safety.Method{Kernel: d.library.Identity()}}
	err = d.options.Log.Try(ctx, safety.Attempt{Verdict: v, FLOPs: g.FLOPs().Total(), Host: host}, func() (err error) {
		returned, err = f()
		return err
	})
	if err != nil {
		return result, err
	}
	return returned, nil
}

// recall reports whether the cache settles the matter. A failure does so only if there is a fallback:
// it spares each of a hundred jobs the minutes that it takes to fail again.
func (d *Device) recall(e *entry) (engines []Engine, settled bool, err error) {
	r := e.read()
	switch v := r.Verdicts[d.library.Card()]; {
	case v.Failure != "" && d.options.Fallback:
		return nil, true, fmt.Errorf("%s (in an earlier run; cosmos build tries again)", v.Failure)
	case !v.passed():
		return nil, false, nil
	case d.prefersBelow(v):
		return nil, true, errSlower
	default:
		engines, err = d.load(e, r.Plans, v.Kernels)
		return engines, err == nil, nil
	}
}

func (d *Device) prefersBelow(v verdict) bool { return d.options.Fallback && v.Without < v.With }

// choose returns the engines, unless the device below is to run their graph.
func (d *Device) choose(engines []Engine, v verdict) ([]Engine, error) {
	if d.prefersBelow(v) {
		return nil, errors.Join(errSlower, closeAll(engines))
	}
	return engines, nil
}

// admit loads plans that are new to this kind of card, and checks them.
func (d *Device) admit(ctx context.Context, e *entry, plans [][]byte) ([]Engine, verdict, error) {
	type admitted struct {
		engines []Engine
		verdict verdict
	}
	a, err := watched(ctx, d, e.graph, 0, func() (a admitted, err error) {
		a.engines, a.verdict, err = d.loadAndCheck(ctx, e, plans)
		return a, err
	})
	return a.engines, a.verdict, err
}

func (d *Device) loadAndCheck(ctx context.Context, e *entry, plans [][]byte) ([]Engine, verdict, error) {
	engines, err := d.load(e, plans, make([][]byte, len(plans)))
	if err != nil {
		return nil, verdict{}, fmt.Errorf("loading its new engine: %w", err)
	}
	program := d.program(e, engines)
	v, err := d.check(ctx, e.graph, program)
	if err = errors.Join(err, program.Close()); err != nil {
		return nil, v, errors.Join(fmt.Errorf("checking its new engine: %w", err), closeAll(engines))
	}
	d.options.Note(fmt.Sprintf("%s takes %.3f ms with TensorRT and %.3f ms without", e.graph.Name, 1e3*v.With.Seconds(), 1e3*v.Without.Seconds()))
	for _, engine := range engines {
		kernels, _ := engine.Kernels() // they only save time
		v.Kernels = append(v.Kernels, kernels)
	}
	return engines, v, nil
}

func (d *Device) load(e *entry, plans, kernels [][]byte) (engines []Engine, err error) {
	for i, plan := range plans {
		engine, err := d.library.Load(plan, kernels[i], e.models[i])
		if err != nil {
			return nil, errors.Join(err, closeAll(engines))
		}
		engines = append(engines, engine)
	}
	return engines, nil
}
