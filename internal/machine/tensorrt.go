//go:build cuda && tensorrt

package machine

import (
	"errors"
	"fmt"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/trt"
)

// findTensorRT returns [errNoTensorRT], with the remedy, if the library that this cosmos was built for is nowhere.
func findTensorRT() error {
	l, install := tensorrt.Installed(), "install TensorRT 11"
	if l.Path != "" {
		return nil
	}
	if trt.RTX {
		install = "run `" + nvidia.InstallCommand + "`"
	}
	return fmt.Errorf("%w: %w; %s, or name its folder in COSMOS_CUDA_LIBS", errNoTensorRT, l.Err, install)
}

func (m *Machine) openTensorRT(gpu backend.Card) (tensorrt.Library, error) {
	if err := findTensorRT(); err != nil {
		return nil, err
	}
	library, err := tensorrt.OnGPU(gpu.(*safety.Net).Device.(*cuda.Device), m.Observer.Note)
	if errors.Is(err, tensorrt.ErrUnsupported) {
		err = fmt.Errorf("%w: %w", errNoTensorRT, err)
	}
	return library, err
}

func openBuilder(capability int, note func(string)) (tensorrt.Builder, error) {
	if !trt.RTX {
		return nil, errNeedsRTX
	}
	if err := findTensorRT(); err != nil {
		return nil, err
	}
	return tensorrt.ForCapability(capability, note)
}

// examineTensorRT says what there is of the library, which GPUs it can use, and how to install it if it is missing.
func examineTensorRT() (f Finding, usable func(ordinal int) bool, next string) {
	l := tensorrt.Installed()
	gpus, _ := nvidia.GPUs()
	usable = func(ordinal int) bool { return l.Err == nil && tensorrt.Supports(gpus[ordinal].Capability) == nil }
	switch {
	case l.Err == nil && len(gpus) > 0 && !usable(0):
		return Finding{l.Name, fmt.Sprintf("%s, %s: %v", l.Version, l.Path, tensorrt.Supports(gpus[0].Capability))}, usable, ""
	case l.Err == nil:
		return Finding{l.Name, l.Version + ", " + l.Path}, usable, ""
	case l.Path == "" && trt.RTX:
		next = installLibraries
	case l.Path == "" && len(gpus) > 0:
		next = "for TensorRT, run: pip install 'tensorrt-cu13-libs==11.*'"
	}
	return Finding{l.Name, l.Err.Error()}, usable, next
}
