package pipeline

import (
	"math"
	"runtime"
	"testing"

	"cosmos/internal/ml/tensor"
)

func TestATextIsCheckedToItsEndWithNoCopy(t *testing.T) {
	text := tensor.New(tensor.BF16, 1<<22+1)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := finiteText(text)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err != nil || took > 1<<20 {
		t.Errorf("took %d bytes (%v)", took, err)
	}
	tensor.BF16.Encode(text.Data[2<<22:], []float32{float32(math.Inf(1))})
	if finiteText(text) == nil {
		t.Error("its last value is infinite")
	}
}
