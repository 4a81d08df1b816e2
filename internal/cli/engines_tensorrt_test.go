//go:build cuda && tensorrt

package cli_test

import "testing"

// TestTensorRTScripts runs testdata/tensorrt/*.txtar through the shim, on the stand-ins.
func TestTensorRTScripts(t *testing.T) { runOnStandIn(t, "testdata/tensorrt") }
