package resume

import (
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestStateOfFormat1IsReadWhole(t *testing.T) {
	p := decodeFormat1(must(os.ReadFile(filepath.Join(nntest.Testdata("released"), "square.state"))))
	if len(p.Picture.Chunks) != 1 || len(p.Clip.Chunks) != 1 {
		t.Fatalf("it is %v", p.Position())
	}
	chunk, s := must(p.Clip.Chunks[0]()), p.Clip.Sampler
	size := len(chunk.Floats())
	if chunk.DType != tensor.F32 || chunk.Shape[0] != 3 || s.Step != 1 || len(s.X) != size || len(s.Previous) != size || len(s.Trend.Output) != size {
		t.Errorf("a chunk of %v has step %d, and %d, %d and %d values", chunk.Shape, s.Step, len(s.X), len(s.Previous), len(s.Trend.Output))
	}
}
