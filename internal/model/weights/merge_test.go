package weights

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
)

func random(r *rand.Rand, dtype tensor.DType, shape ...int) tensor.Tensor {
	x := tensor.New(tensor.F32, shape...)
	for i := range x.Floats() {
		x.Floats()[i] = 2*r.Float32() - 1
	}
	return x.To(dtype)
}

func mustMerge(t testing.TB, base Source, up, down tensor.Tensor, scale float64) Source {
	t.Helper()
	src, err := Merge(base, Memory{"up": up, "down": down}, map[string]Update{"w": {Factor: Factor{Up: "up", Down: "down"}, Scale: scale}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	return src
}

func TestMerge(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	// The sizes straddle the band of 8 rows, the panel of 64 columns and the Go kernel's 4.
	for i, size := range [][3]int{{1, 1, 1}, {3, 7, 2}, {32, 64, 1}, {33, 63, 16}, {70, 256, 5}, {65, 583, 33}} {
		rows, cols, rank, dtype := size[0], size[1], size[2], tensor.DType(i%3)
		base := Memory{"w": random(r, dtype, rows, cols), "other": random(r, dtype, 2)}
		up, down := random(r, dtype, rows, rank), random(r, dtype, rank, cols)
		w, u, d := slices.Clone(base["w"].Floats()), slices.Clone(up.Floats()), down.Floats()
		src := mustMerge(t, base, up, down, -0.3)
		got, err := src.Tensor("w")
		if err != nil || got.DType != tensor.F32 {
			t.Fatal(got.DType, err)
		}
		for j, x := range got.Floats() {
			want := float64(w[j])
			for k := range rank {
				want -= 0.3 * float64(u[j/cols*rank+k]) * float64(d[k*cols+j%cols])
			}
			// Each of rank+2 float32 roundings is of a number under 4.
			if math.Abs(float64(x)-want) > float64(rank+2)*0x1p-23 {
				t.Fatalf("%v: element %d is %v, want %v", size, j, x, want)
			}
		}
		wantTensors(t, src, Memory{"w": got, "other": base["other"]}) // so no input was written to
		wantTensors(t, mustMerge(t, base, up, down, 0), base)
	}
}

func TestMergeKeepsSmallUpdates(t *testing.T) {
	one := tensor.Of([]float32{1}, 1, 1).To(tensor.BF16)
	twice := mustMerge(t, mustMerge(t, Memory{"w": one}, one, one, 0x1p-20), one, one, 0x1p-20)
	wantTensors(t, twice, Memory{"w": tensor.Of([]float32{1 + 0x1p-19}, 1, 1)})
}

func TestMergeChecksShapes(t *testing.T) {
	base := Memory{"w": tensor.New(tensor.F32, 4, 6)}
	for _, shapes := range [][2]tensor.Shape{{{6, 2}, {2, 4}}, {{4, 2}, {3, 6}}, {{4, 0}, {0, 6}}, {{4}, {}}} {
		adapter := Memory{"up": tensor.New(tensor.F32, shapes[0]...), "down": tensor.New(tensor.F32, shapes[1]...)}
		if _, err := Merge(base, adapter, map[string]Update{"w": {Factor: Factor{Up: "up", Down: "down"}}}, 0); err == nil || !strings.Contains(err.Error(), "not fit") {
			t.Errorf("%v: %v", shapes, err)
		}
	}
}

// BenchmarkMerge has the shape of the 2B transformer's widest layer.
func BenchmarkMerge(b *testing.B) {
	const rows, cols = 2048, 8192
	r := rand.New(rand.NewPCG(1, 2))
	base := Memory{"w": random(r, tensor.BF16, rows, cols)}
	for _, rank := range []int{16, 32} {
		src := mustMerge(b, base, random(r, tensor.BF16, rows, rank), random(r, tensor.BF16, rank, cols), 1)
		b.Run(fmt.Sprint("rank", rank), func(b *testing.B) {
			for b.Loop() {
				if _, err := src.Tensor("w"); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(rows*cols*float64(b.N)/1e9/b.Elapsed().Seconds(), "Gweights/s")
		})
	}
}
