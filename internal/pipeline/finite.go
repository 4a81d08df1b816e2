package pipeline

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cores"
)

// exponents has the bits of each format that are all set in a NaN or an infinity, for the values in 8 bytes.
var exponents = map[tensor.DType]uint64{
	tensor.F32: 0x7f800000_7f800000, tensor.BF16: 0x7f80_7f80_7f80_7f80, tensor.F16: 0x7c00_7c00_7c00_7c00,
}

// finite returns an error that names the stage if any of a tensor's values is a NaN or infinite.
func finite(stage Stage, t tensor.Tensor) error {
	// Adding its lowest bit to an exponent carries into the sign's place only if all its bits are set.
	exponent := exponents[t.DType]
	lowest, signs := exponent&^(exponent<<1), exponent<<1&^exponent
	var sums atomic.Uint64
	cores.Split(len(t.Data)/8, 2, func(from, to int) {
		var sum uint64
		for data := t.Data[8*from : 8*to]; len(data) >= 8; data = data[8:] {
			sum |= binary.LittleEndian.Uint64(data)&exponent + lowest
		}
		sums.Or(sum)
	})
	var last [8]byte
	copy(last[:], t.Data[len(t.Data)&^7:])
	if (sums.Load()|(binary.LittleEndian.Uint64(last[:])&exponent+lowest))&signs != 0 {
		return fmt.Errorf("the %s stage gave NaN or infinite values; its checkpoint may be damaged, or a scale too large", stage)
	}
	return nil
}
