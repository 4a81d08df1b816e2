package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"cosmos/internal/backend"
	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/hub"
	"cosmos/internal/nn"
	"cosmos/internal/onnx"
	"cosmos/internal/settings"
	"cosmos/internal/usage"
)

// errNoTensorRT is the one reason for which auto does without TensorRT and gives no warning.
var errNoTensorRT = errors.New("there is no TensorRT to use")

// withTensorRT returns the device of a name, auto or one of TensorRT's, on a GPU that is open.
func (m *machine) withTensorRT(key, name string, gpu *nn.Room) (backend.Device, error) {
	if room, known := m.engines[name]; known {
		return room, nil
	}
	room, auto := gpu, name == settings.Auto
	switch device, err := m.newTensorRT(gpu, auto); {
	case err == nil:
		room = gpu.Through(device)
	case !auto:
		return nil, fmt.Errorf("--%s %s: %w; or use --%[1]s cuda", key, name, err)
	case !errors.Is(err, errNoTensorRT):
		m.console.Warn(fmt.Sprintf("running without TensorRT: %v", err))
	}
	m.engines[name] = room
	return room, nil
}

func (m *machine) newTensorRT(gpu *nn.Room, fallback bool) (*tensorrt.Device, error) {
	library, err := m.openTensorRT(gpu.Card)
	if err != nil {
		return nil, usage.Errorf("%w", err)
	}
	return tensorrt.New(gpu, library, tensorrt.Options{
		Folder: engineFolder(m.settings), Fallback: fallback, Limits: onnx.Standard,
		Vacate: gpu.Vacate, Note: m.console.Note, Warn: m.console.Warn,
	})
}

// engineFolder returns the engine cache, or "" if there is no place for one.
func engineFolder(s settings.Settings) string {
	if root := hub.OwnCache(); s.GPU.EngineDir == "" && root != "" {
		return filepath.Join(root, "engines")
	}
	return s.GPU.EngineDir
}
