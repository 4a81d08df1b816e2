// Package losttest has a device that fails as a GPU does after a kernel has faulted.
package losttest

import (
	"context"
	"fmt"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
)

// A Device compiles programs as the one in it does, and is lost when it runs them.
type Device struct{ backend.Device }

// Compile implements [backend.Device].
func (d Device) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	p, err := d.Device.Compile(ctx, g)
	return program{p}, err
}

type program struct{ backend.Program }

func (program) Run(context.Context, []backend.Buffer, []backend.Buffer, backend.Buffer) error {
	return fmt.Errorf("a kernel faulted: %w", backend.ErrLost)
}
