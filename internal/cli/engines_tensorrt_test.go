//go:build cuda && tensorrt

package cli_test

import (
	"testing"

	"cosmos/internal/trt"
)

// TestTensorRTScripts runs the scripts for the library whose headers the shim was compiled against.
func TestTensorRTScripts(t *testing.T) {
	if trt.RTX {
		runOnStandIn(t, "testdata/rtx")
	} else {
		runOnStandIn(t, "testdata/tensorrt")
	}
}
