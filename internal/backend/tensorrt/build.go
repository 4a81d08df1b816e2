package tensorrt

import (
	"context"
	"errors"
	"fmt"
)

var errTooLarge = errors.New("it needs more memory than the GPU has; try a smaller size")

// obtain returns sound engines: from the cache, or else new ones, which it stores.
// Of the processes that want the same ones, one builds and the others wait.
func (d *Device) obtain(ctx context.Context, e *entry) ([]Engine, error) {
	if engines, settled, err := d.recall(e); settled {
		return engines, err
	}
	if err := d.checkSize(ctx, e.graph); err != nil {
		return nil, err
	}
	unlock := e.lock(ctx, func() { d.options.Note("waiting for another process to build the engine for " + e.graph.Name) })
	defer unlock()
	if engines, settled, err := d.recall(e); settled {
		return engines, err
	}

	plans, engines, err := d.build(ctx, e)
	switch {
	case err == nil:
		e.save(record{Plans: plans})
	case ctx.Err() == nil && e.read().Plans == nil: // engines that this process cannot load may yet serve others
		e.save(record{Failure: err.Error()})
	}
	return engines, err
}

// recall reports whether the cache settles the matter. A failure does so only if there is a fallback:
// it spares each of a hundred jobs the minutes that it takes to fail again.
func (d *Device) recall(e *entry) (engines []Engine, settled bool, err error) {
	r := e.read()
	if r.Failure != "" && d.options.Fallback {
		return nil, true, fmt.Errorf("%s (in an earlier run; cosmos build tries again)", r.Failure)
	}
	if len(r.Plans) != len(e.models) {
		return nil, false, nil
	}
	engines, err = d.load(e, r.Plans)
	return engines, err == nil, nil
}

func (d *Device) build(ctx context.Context, e *entry) (plans [][]byte, engines []Engine, err error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	if d.options.Vacate != nil {
		if err := d.options.Vacate(); err != nil {
			return nil, nil, err
		}
	}
	d.options.Note("building the engine for " + e.graph.Name)
	timings := e.timings.read()
	for _, model := range e.models {
		var plan []byte
		if plan, timings, err = d.library.Build(ctx, model.Proto, e.tf32, timings); err != nil {
			return nil, nil, fmt.Errorf("building its engine: %w", err)
		}
		plans = append(plans, plan)
	}
	_ = e.timings.write(timings) // it only saves time, and a folder that cannot be written is reported for the engine

	if engines, err = d.load(e, plans); err != nil {
		return nil, nil, fmt.Errorf("loading its new engine: %w", err)
	}
	program := d.program(e, engines)
	if err := errors.Join(d.check(ctx, e.graph, program), program.Close()); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("checking its new engine: %w", err), closeAll(engines))
	}
	return plans, engines, nil
}

func (d *Device) load(e *entry, plans [][]byte) (engines []Engine, err error) {
	for i, plan := range plans {
		engine, err := d.library.Load(plan, e.models[i])
		if err != nil {
			return nil, errors.Join(err, closeAll(engines))
		}
		engines = append(engines, engine)
	}
	return engines, nil
}
