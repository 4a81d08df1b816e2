package weights

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cosmos/internal/ml/tensor"
)

func TestFloat64IsRounded(t *testing.T) {
	data := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, math.Float64bits(0.1)), math.Float64bits(-3))
	src := mustOpen(t, file(t, withHeader(`{"x":{"dtype":"F64","shape":[2],"data_offsets":[0,16]}}`, string(data))))
	wantTensors(t, src, Memory{"x": tensor.Of([]float32{0.1, -3}, 2)})
}

func TestModelOptScales(t *testing.T) {
	const weight, two, three = "\x38\xc0\x30\x00", "\x00\x00\x00\x40", "\x00\x00\x40\x40" // the weight is 1, -2, 0.5, 0
	for _, names := range [][2]string{{"weight_scale", "input_scale"}, {"weight_quantizer._scale", "input_quantizer._amax"}} {
		src := mustOpen(t, file(t, withHeader(`{"q.weight":{"dtype":"F8_E4M3","shape":[2,2],"data_offsets":[0,4]},`+
			`"q.`+names[0]+`":{"dtype":"F32","shape":[],"data_offsets":[4,8]},`+
			`"q.`+names[1]+`":{"dtype":"F32","shape":[],"data_offsets":[8,12]}}`, weight+two+three)))
		if got, err := src.Tensor("q.weight"); err != nil || len(src.Names()) != 1 || !slices.Equal(got.Floats(), []float32{2, -4, 1, 0}) {
			t.Errorf("%q, of which the weight is %v, %v", src.Names(), got, err)
		}
	}
}

func TestDistributedCheckpointsAreNamed(t *testing.T) {
	model := folder(t, map[string]string{"__0_0.distcp": "PK\x03\x04", ".metadata": "\x80\x02"})
	iteration := folder(t, map[string]string{"model": "-> " + model})
	for _, path := range []string{model, filepath.Join(model, "__0_0.distcp"), filepath.Join(model, ".metadata"), iteration} {
		_, err := Open(path)
		wantUsage(t, err, path, "distributed checkpoint", "dcp_to_torch")
	}
	if err := os.WriteFile(filepath.Join(iteration, "model.safetensors"), []byte(encode(t, sample, nil)), 0o644); err != nil {
		t.Fatal(err)
	}
	wantTensors(t, mustOpen(t, iteration), sample)
}

func TestOneThreadWorksAlone(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var busy atomic.Int64
	inParallel(1, 8, 1, func(int, int) {
		if busy.Add(1) > 1 {
			t.Error("two threads are at work")
		}
		time.Sleep(time.Millisecond)
		busy.Add(-1)
	})
}
