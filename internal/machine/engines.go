package machine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"cosmos/internal/backend"
	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/graph"
	"cosmos/internal/hub"
	"cosmos/internal/nn"
	"cosmos/internal/onnx"
	"cosmos/internal/settings"
	"cosmos/internal/usage"
)

// errNoTensorRT is the one reason for which auto does without TensorRT and gives no warning.
var errNoTensorRT = errors.New("there is no TensorRT to use")

// withTensorRT returns the device of a name, auto or one of TensorRT's, on a GPU that is open.
func (m *Machine) withTensorRT(flag, name string, gpu *nn.Room) (backend.Device, error) {
	if room, known := m.engines[name]; known {
		return room, nil
	}
	room, auto := gpu, name == settings.Auto
	switch device, err := m.newTensorRT(gpu, auto); {
	case err == nil:
		room = gpu.Through(device)
	case !auto:
		return nil, fmt.Errorf("--%s %s: %w; or use --%[1]s cuda", flag, name, err)
	case !errors.Is(err, errNoTensorRT):
		m.Observer.Warn(fmt.Sprintf("running without TensorRT: %v", err))
	}
	m.engines[name] = room
	return room, nil
}

func (m *Machine) newTensorRT(gpu *nn.Room, fallback bool) (*tensorrt.Device, error) {
	library, err := m.openTensorRT(gpu.Card)
	if err != nil {
		return nil, usage.Errorf("%w", err)
	}
	device, err := tensorrt.New(gpu, library, tensorrt.Options{
		Folder: m.options.engineFolder(), Fallback: fallback, Limits: onnx.Standard,
		Vacate: gpu.Vacate, Note: m.Observer.Note, Warn: m.Observer.Warn,
	})
	if err == nil {
		m.undo = append(m.undo, device.Close)
	}
	return device, err
}

// BuildEngines builds the TensorRT engines of some graphs, or finds them built, and reports each one's file.
func BuildEngines(ctx context.Context, opt Options, graphs []*graph.Graph, built func(path string)) error {
	if opt.engineFolder() == "" {
		return usage.Errorf("there is no home folder to keep engines in; give --engine-dir")
	}
	m, err := newMachine(opt)
	if err != nil {
		return err
	}
	defer m.Close()
	gpu, err := m.open(ctx, ordinalOf(opt.Device))
	if err != nil {
		return fmt.Errorf("%w; engines are built on the kind of GPU that will run them, and only --onnx-only needs none", err)
	}
	device, err := m.newTensorRT(gpu, false)
	if err != nil {
		return err
	}
	for _, g := range graphs {
		path, err := device.Build(ctx, g)
		if err != nil {
			return err
		}
		built(path)
	}
	return nil
}

// engineFolder returns the engine cache, or "" if there is no place for one.
func (o Options) engineFolder() string {
	if root := hub.OwnCache(); o.EngineDir == "" && root != "" {
		return filepath.Join(root, "engines")
	}
	return o.EngineDir
}
