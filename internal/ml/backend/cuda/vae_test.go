//go:build cuda

package cuda

import (
	"testing"

	"cosmos/internal/vae/vaetest"
)

func TestWan22OnAnyGPU(t *testing.T) { vaetest.CheckWan22(t, open(t, Options{})) }
