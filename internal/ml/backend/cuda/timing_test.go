//go:build cuda

package cuda

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// modelledMLP returns the seconds for which the stand-in's H100 is busy with 2B's MLP on the default clip, and for which the host waits.
func modelledMLP(t *testing.T, q graph.Quantization) (busy, waited float64) {
	report := filepath.Join(t.TempDir(), "report")
	t.Setenv("STANDIN_TIMED", report)
	g := graph.New("mlp", tensor.BF16)
	hidden := g.Input("x", tensor.BF16, 84480, 2048).Linear(g.Scope().Weight("up", 8192, 2048), nil).Activate(graph.GELU)
	g.Output(hidden.Linear(g.Scope().Weight("down", 2048, 8192), nil))
	g.Quantizable = true
	g.Quantize(q)

	d := must(Open(withKernelCache(Options{})))
	program := must(d.Compile(t.Context(), g))
	memory := must(d.alloc(4<<30, leftAsItIs)) // nothing is computed, so it can be every operand
	var in []backend.Buffer
	for range len(g.Inputs) + len(g.Params) {
		in = append(in, memory)
	}
	start := time.Now()
	must(0, errors.Join(program.Run(t.Context(), in, in[:1], memory), d.Wait()))
	waited = time.Since(start).Seconds()
	must(0, errors.Join(program.Close(), memory.Close(), d.Close()))
	_, last, _ := strings.Cut(string(must(os.ReadFile(report))), "busy for ")
	must(fmt.Sscan(last, &busy))
	return busy, waited
}

func TestTheStandInTakesAnH100sTime(t *testing.T) {
	needStandIn(t)
	const tokens, dim, hidden, teraflops, terabytes = 84480, 2048, 8192, 989, 3.35
	want := (2*2.0*tokens*dim*hidden/teraflops + 2*2*tokens*hidden/terabytes) / 1e12 // two products, and GELU's reading and writing
	busy, waited := modelledMLP(t, graph.Unquantized)
	if math.Abs(busy-want) > 1e-4 || waited < want {
		t.Errorf("the card was busy for %.4f s and the host waited %.4f s, want %.4f s", busy, waited, want)
	}
	rounded, _ := modelledMLP(t, graph.Int8)
	t.Logf("in int8 it takes %.4f s, and in bf16 %.4f s", rounded, busy)
}
