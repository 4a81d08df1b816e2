// Package tensorrt runs each graph as TensorRT engines.
//
// It is a layer over another device, which holds the memory, checks each new engine, and
// can stand in for one that fails or is slower. An engine holds no weights, since they are its inputs:
// it is small, and serves every layer of every checkpoint of its shape.
package tensorrt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cache"
)

// Options configure a Device.
type Options struct {
	// Folder is the engine cache. If it is empty, engines last as long as the device.
	Folder string
	// Fallback leaves a graph to the device below if that is faster or, with a warning, if the graph gets no sound engine.
	Fallback bool
	Limits   onnx.Limits
	// Evict, if set, frees what it can of the GPU before a build or a check, which run at full size.
	Evict func() error
	// Log, if set, remembers for later runs that TensorRT has crashed or hung.
	Log *safety.Log

	Note, Warn func(message string)
}

// A Device implements [backend.Card].
type Device struct {
	backend.Card
	library  Library
	options  Options
	capacity int64
	known    map[cache.Key]outcome
	fellBack atomic.Bool
	ruledOut bool // the user has been told of a crash
}

// An outcome is a graph's engines, one for each of its models, or the reason why it has none.
type outcome struct {
	engines []Engine
	err     error
}

// New returns a device whose engines work on the buffers of below. Close leaves both that and the library open.
func New(below backend.Card, library Library, opt Options) (*Device, error) {
	capacity, err := below.Available()
	return &Device{Card: below, library: library, options: opt, capacity: capacity, known: map[cache.Key]outcome{}}, err
}

// Close unloads the engines. Their programs must have been closed.
func (d *Device) Close() (err error) {
	for _, o := range d.known {
		err = errors.Join(err, closeAll(o.engines))
	}
	clear(d.known)
	return err
}

// Name implements [backend.Device]. It keeps the GPU's name, which the device below gives in brackets.
func (d *Device) Name() string {
	below, gpu, _ := strings.Cut(d.Card.Name(), " ")
	if d.fellBack.Load() {
		return "tensorrt and " + below + " " + gpu
	}
	return "tensorrt " + gpu
}

// FLOPS implements [backend.Rated], if the device below does.
func (d *Device) FLOPS(precision tensor.DType) float64 { return backend.FLOPS(d.Card, precision) }

// HasInt8 implements [backend.Quantizer], if the device below does. That runs the graphs with 8-bit products.
func (d *Device) HasInt8() bool { return backend.HasInt8(d.Card) }

// Keeps implements [backend.Dequantizer], if the device below does. It widens the weights for an engine too.
func (d *Device) Keeps(dtype tensor.DType) bool { return backend.Keeps(d.Card, dtype) }

// canBuild reports whether a graph can have engines. One with 8-bit products cannot.
func canBuild(g *graph.Graph) bool {
	return !slices.ContainsFunc(g.Nodes, func(node *graph.Value) bool {
		_, isInt8 := node.Op.(graph.LinearInt8)
		return isInt8
	})
}

// FixedShapes implements [backend.Device].
func (*Device) FixedShapes() bool { return true }

// Compile implements [backend.Device].
func (d *Device) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	if backend.OnlyPlanning(ctx) {
		return d.Card.Compile(ctx, g)
	}
	if !canBuild(g) {
		d.fellBack.Store(true)
		return d.Card.Compile(ctx, g)
	}
	e, err := newEntry(g, d.library, d.options)
	if err != nil {
		return nil, err
	}
	o, known := d.known[e.key]
	if !known {
		o.engines, o.err = d.obtain(ctx, e)
		if ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), closeAll(o.engines))
		}
		if e.unsaved != nil {
			d.options.Warn(fmt.Sprintf("the engine for %s could not be stored with its check, so the next run will repeat the work: %v; see --engine-dir", g.Name, e.unsaved))
		}
		d.known[e.key] = o
	}

	switch {
	case o.err == nil:
		return d.program(e, o.engines), nil
	case errors.Is(o.err, backend.ErrLost):
		return nil, fmt.Errorf("%s: %w", g.Name, o.err)
	case errors.Is(o.err, errTooLarge): // the caller will see that from the program's needs, and can say what would fit
	case errors.Is(o.err, errSlower):
		d.fellBack.Store(true)
	case !d.options.Fallback:
		return nil, fmt.Errorf("%s: %w; --device auto would run it without TensorRT", g.Name, o.err)
	case !known && !d.ruledOut:
		d.ruledOut = errors.Is(o.err, errRuledOut)
		d.fellBack.Store(true)
		d.options.Warn(fmt.Sprintf("%s runs on %s: %v", g.Name, d.Card.Name(), o.err))
	}
	return d.Card.Compile(ctx, g)
}

// Build makes sure that the cache has sound engines for g, and returns their file. It tries again what has failed or crashed.
func (d *Device) Build(ctx context.Context, g *graph.Graph) (path string, err error) {
	e, err := newEntry(g, d.library, d.options)
	if err != nil {
		return "", err
	}
	if d.options.Log != nil {
		d.options.Log.Reinstate(d.library.Identity())
	}
	engines, err := d.obtain(ctx, e)
	if err = errors.Join(err, e.unsaved, closeAll(engines)); err != nil {
		return "", fmt.Errorf("%s: %w", g.Name, err)
	}
	return e.path, nil
}

func closeAll[T interface{ Close() error }](list []T) (err error) {
	for _, c := range list {
		err = errors.Join(err, c.Close())
	}
	return err
}
