package probe_test

import (
	"context"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// forgetful is a device that leaves out attention's scale.
type forgetful struct{ backend.Device }

func (f forgetful) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	changed := *g
	if op, ok := g.Outputs[0].Op.(graph.Attention); ok {
		node := *g.Outputs[0]
		op.Scale = 1
		node.Op = op
		changed.Nodes, changed.Outputs = []*graph.Value{&node}, []*graph.Value{&node}
	}
	return f.Device.Compile(ctx, &changed)
}

func TestCompare(t *testing.T) {
	fast, _ := cpu.New(cpu.Options{})
	plain, _ := cpu.New(cpu.Options{Kernels: "go"})
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		if err := probe.Compare(t.Context(), fast, plain, precision); err != nil {
			t.Error(err)
		}
		err := probe.Compare(t.Context(), forgetful{fast}, plain, precision)
		if err == nil || !strings.Contains(err.Error(), "the transformer's attention in "+precision.String()+" is off") {
			t.Errorf("got %v", err)
		}
	}
}
