package machine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// errNoTensorRT is the one reason for which auto does without TensorRT and gives no warning.
var errNoTensorRT = errors.New("there is no TensorRT to use")

var errNeedsRTX = errors.New("only TensorRT-RTX builds engines with no GPU; `make TENSORRT_RTX_INCLUDE=FOLDER` builds a cosmos with it")

// withTensorRT returns the device of a name, auto or one of TensorRT's, on a GPU that is open.
func (m *Machine) withTensorRT(flag, name string, gpu *nn.SharedCard) (backend.Device, error) {
	if shared, known := m.engines[name]; known {
		return shared, nil
	}
	shared, auto := gpu, name == settings.Auto
	switch device, err := m.newTensorRT(gpu, auto); {
	case err == nil:
		shared = gpu.Through(device)
	case !auto:
		return nil, fmt.Errorf("--%s %s: %w; or use --%[1]s cuda", flag, name, err)
	case !errors.Is(err, errNoTensorRT):
		m.Observer.Warn(fmt.Sprintf("running without TensorRT: %v", err))
	}
	m.engines[name] = shared
	return shared, nil
}

func (m *Machine) newTensorRT(gpu *nn.SharedCard, fallback bool) (*tensorrt.Device, error) {
	library, err := m.openTensorRT(gpu.Card)
	if err != nil {
		return nil, usage.Errorf("%w", err)
	}
	options := m.options.forTensorRT()
	options.Fallback, options.Evict = fallback, gpu.EvictAll
	if net, ok := gpu.Card.(*safety.Net); ok {
		options.Log = net.Log()
	}
	device, err := tensorrt.New(gpu, library, options)
	if err == nil {
		m.undo = append(m.undo, device.Close)
	}
	return device, err
}

// BuildEngines builds the TensorRT engines of some graphs, or finds them built, and reports each one's file.
// They are for the GPU that the options name or, if capability is not 0, for any of that compute capability, as in 89.
func BuildEngines(ctx context.Context, opt Options, capability int, graphs []*graph.Graph, built func(path string)) error {
	if opt.engineFolder() == "" {
		return usage.Errorf("there is no home folder to keep engines in; give --engine-dir")
	}
	m, err := newMachine(opt)
	if err != nil {
		return err
	}
	defer m.Close()
	build, err := m.builder(capability)
	if err != nil {
		return err
	}
	for _, g := range graphs {
		path, err := build(ctx, g)
		if err != nil {
			return err
		}
		built(path)
	}
	return nil
}

// builder returns the function that makes a graph's engines, and returns their file.
func (m *Machine) builder(capability int) (func(context.Context, *graph.Graph) (string, error), error) {
	if capability != 0 {
		b, err := openBuilder(capability, m.Observer.Note)
		if err != nil {
			return nil, usage.Errorf("--compute-capability: %w", err)
		}
		return func(ctx context.Context, g *graph.Graph) (string, error) {
			return tensorrt.BuildAhead(ctx, g, b, m.options.forTensorRT())
		}, nil
	}
	gpu, err := m.open(ordinalOf(m.options.Device))
	if err != nil {
		return nil, fmt.Errorf("%w; with no GPU, name the kind to build for with --compute-capability, or give --onnx-only", err)
	}
	device, err := m.newTensorRT(gpu, false)
	if err != nil {
		return nil, err
	}
	return device.Build, nil
}

func (o Options) forTensorRT() tensorrt.Options {
	return tensorrt.Options{Folder: o.engineFolder(), Limits: onnx.Standard, Note: o.Observer.Note, Warn: o.Observer.Warn}
}

// engineFolder returns the engine cache, or "" if there is no place for one.
func (o Options) engineFolder() string {
	if root := hub.OwnCache(); o.EngineDir == "" && root != "" {
		return filepath.Join(root, "engines")
	}
	return o.EngineDir
}
