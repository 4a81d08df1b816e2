//go:build cuda

package nvidia

// #include <cudnn_graph.h>
import "C"

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"cosmos/internal/sys/cache"
)

// DNN plans and runs single operations with cuDNN.
type DNN struct {
	context     *Context
	handle      C.cudnnHandle_t
	described   descriptor   // the GPU, if there is no handle
	description string       // the JSON that described was made from
	folder      cache.Folder // keeps plans for other processes
	plans       map[planKey]*Plan
}

// A planKey is a Convolution or an Attention, and which of the engines that can run it is meant, from 0.
type planKey struct {
	operation any
	engine    int
}

// A Plan is an operation with its engine.
type Plan struct {
	Workspace int64

	handle C.cudnnHandle_t
	plan   descriptor
	scale  *float32 // the last tensor, if there is one that stays on the host
}

// NewDNN starts cuDNN, which keeps plans in a folder unless its Path is empty.
// Given a GPU's description in cuDNN's JSON, it makes plans for that
// one instead, which cannot be run. That needs no GPU.
func (c *Context) NewDNN(folder cache.Folder, description []byte) (*DNN, error) {
	d := &DNN{context: c, description: string(description), folder: folder, plans: map[planKey]*Plan{}}
	if description != nil {
		b := &builder{}
		c.onClose(b.destroy)
		d.described = b.build("GPU's description", C.CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
			attr(C.CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, C.CUDNN_TYPE_CHAR, append(slices.Clip(description), 0)...))
		return d, b.err
	}
	var handle C.cudnnHandle_t
	if err := dnnError("cudnnCreate", C.cudnnCreate(&handle)); err != nil {
		return nil, err
	}
	d.handle = handle
	c.onClose(func() error { return dnnError("cudnnDestroy", C.cudnnDestroy(handle)) })
	return d, dnnError("cudnnSetStream", C.cudnnSetStream(handle, c.stream()))
}

// A note is something that an engine may do to its numbers.
type note = C.cudnnBackendNumericalNote_t

// plan returns the plan for a key, whose operation describe makes. It counts the engines that the
// heuristics offer, that have none of the notes and that accept it. It times nothing, so every run gives the same bits.
func (d *DNN) plan(key planKey, shunned []note, describe func(*builder) descriptor) (*Plan, error) {
	if p := d.plans[key]; p != nil {
		return p, nil
	}
	if p := d.restore(key); p != nil {
		d.plans[key] = p
		return p, nil
	}
	b := &builder{}
	d.context.onClose(b.destroy)
	graph := b.build("operation graph", C.CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
		append(d.withHandle(C.CUDNN_ATTR_OPERATIONGRAPH_HANDLE), refers(C.CUDNN_ATTR_OPERATIONGRAPH_OPS, describe(b)))...)

	var refusal error
	var passedOver []int // engines, which the heuristics may offer again with other settings
	for _, mode := range []C.cudnnBackendHeurMode_t{C.CUDNN_HEUR_MODE_A, C.CUDNN_HEUR_MODE_FALLBACK} {
		if b.err != nil {
			break
		}
		for _, config := range d.configs(b, graph, mode) {
			engine, notes := engineOf(b, config)
			if slices.Contains(passedOver, engine) || slices.ContainsFunc(notes, func(n note) bool { return slices.Contains(shunned, n) }) {
				continue
			}
			switch p := d.newPlan(b, refers(C.CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)); {
			case b.err != nil:
				refusal, b.err = cmp.Or(refusal, b.err), nil
			case len(passedOver) < key.engine:
				passedOver = append(passedOver, engine)
			default:
				d.plans[key] = p
				d.store(key, p)
				return p, nil
			}
		}
		refusal, b.err = cmp.Or(refusal, b.err), nil
	}
	return nil, cmp.Or(b.err, refusal, errors.New("cuDNN's heuristics offer no engine"))
}

// configs lists engines with their settings, best first.
func (d *DNN) configs(b *builder, graph descriptor, mode C.cudnnBackendHeurMode_t) []descriptor {
	heuristics := b.build("heuristics", C.CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, append(d.withDescription(C.CUDNN_ATTR_ENGINEHEUR_DEVICEPROP),
		refers(C.CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph), attr(C.CUDNN_ATTR_ENGINEHEUR_MODE, C.CUDNN_TYPE_HEUR_MODE, mode))...)
	configs := make([]descriptor, b.get(heuristics, refers(C.CUDNN_ATTR_ENGINEHEUR_RESULTS)))
	if len(configs) == 0 {
		return nil
	}
	for i := range configs {
		configs[i] = b.create(C.CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
	}
	return configs[:min(b.get(heuristics, refers(C.CUDNN_ATTR_ENGINEHEUR_RESULTS, configs...)), len(configs))]
}

// mostNotes is well above the number of kinds of note, which grows with cuDNN.
const mostNotes = 32

// engineOf returns the number of a configuration's engine, and its notes.
func engineOf(b *builder, config descriptor) (int, []note) {
	engine, number, list := b.create(C.CUDNN_BACKEND_ENGINE_DESCRIPTOR), []int{0}, make([]note, mostNotes)
	b.get(config, refers(C.CUDNN_ATTR_ENGINECFG_ENGINE, engine))
	b.get(engine, numbers(C.CUDNN_ATTR_ENGINE_GLOBAL_INDEX, number...))
	return number[0], list[:min(b.get(engine, attr(C.CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, C.CUDNN_TYPE_NUMERICAL_NOTE, list...)), len(list))]
}

// newPlan makes a plan from an engine or from JSON. An engine may yet refuse, or fail to compile its kernel.
func (d *DNN) newPlan(b *builder, from attribute) *Plan {
	plan := b.build("execution plan", C.CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, slices.Concat(
		d.withHandle(C.CUDNN_ATTR_EXECUTION_PLAN_HANDLE), d.withDescription(C.CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP),
		[]attribute{from})...)
	workspace := []int{0}
	b.get(plan, numbers(C.CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, workspace...))
	return &Plan{Workspace: int64(workspace[0]), handle: d.handle, plan: plan}
}

func (d *DNN) withHandle(name C.cudnnBackendAttributeName_t) []attribute {
	if d.handle == nil {
		return nil
	}
	return []attribute{attr(name, C.CUDNN_TYPE_HANDLE, d.handle)}
}

func (d *DNN) withDescription(name C.cudnnBackendAttributeName_t) []attribute {
	if d.described == nil {
		return nil
	}
	return []attribute{refers(name, d.described)}
}

// Run queues the operation. The tensors are those numbered from 1, which is the result.
func (p *Plan) Run(tensors []Address, workspace Address) error {
	if p.scale != nil {
		var pinner runtime.Pinner
		pinner.Pin(p.scale)
		defer pinner.Unpin()
		tensors = append(slices.Clip(tensors), Address(uintptr(unsafe.Pointer(p.scale))))
	}
	ids := make([]int, len(tensors))
	for i := range ids {
		ids[i] = i + 1
	}
	b := &builder{}
	pack := b.build("variant pack", C.CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
		attr(C.CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, C.CUDNN_TYPE_VOID_PTR, tensors...),
		numbers(C.CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids...),
		attr(C.CUDNN_ATTR_VARIANT_PACK_WORKSPACE, C.CUDNN_TYPE_VOID_PTR, workspace))
	if b.err == nil {
		b.err = dnnError("cudnnBackendExecute", C.cudnnBackendExecute(p.handle, p.plan, pack))
	}
	return errors.Join(b.err, b.destroy())
}
