package weights

import (
	"fmt"
	"math"
	"strings"

	"cosmos/internal/tensor"
)

// fp8 holds the value of each byte in the 8-bit formats (Micikevicius et al. 2022, table 1).
var fp8 = map[string]*[256]float32{"F8_E4M3": fp8Values(3), "F8_E5M2": fp8Values(2)}

func fp8Values(mantissaBits int) *[256]float32 {
	var values [256]float32
	one, bias := 1<<mantissaBits, 1<<(6-mantissaBits)-1
	for code := range 128 {
		exponent, mantissa := code/one, code%one
		if exponent > 0 {
			mantissa += one
		}
		x := math.Ldexp(float64(mantissa), max(exponent, 1)-bias-mantissaBits)
		// E5M2 follows IEEE 754. E4M3 has no infinity and a single NaN.
		switch ieee := mantissaBits == 2; {
		case code == 0x7f || ieee && code > 0x7c:
			x = math.NaN()
		case ieee && code == 0x7c:
			x = math.Inf(1)
		}
		values[code], values[128+code] = float32(x), float32(-x)
	}
	return &values
}

// attachScales moves each layer's scale into its weight, and drops what serves only
// fp8 arithmetic. ComfyUI wrote scale_weight at first and weight_scale later;
// transformers writes weight_scale_inv, which despite its name is a factor too.
func (a *Archive) attachScales() {
	for name, s := range a.tensors {
		dot := strings.LastIndexByte(name, '.') + 1
		switch name[dot:] {
		case "scale_weight", "weight_scale", "weight_scale_inv":
			if weight, ok := a.tensors[name[:dot]+"weight"]; ok {
				weight.scale = &s
				a.tensors[name[:dot]+"weight"] = weight
				delete(a.tensors, name)
			}
		case "scaled_fp8", "scale_input", "input_scale", "comfy_quant":
			delete(a.tensors, name)
		}
	}
}

// checkScale accepts one scale for the whole tensor, or one for each row.
func (s stored) checkScale() error {
	_, err := s.scale.dtype()
	n := s.scale.shape.Len()
	perRow := len(s.shape) > 0 && n > 1 && n == s.shape[0] && n == s.scale.shape[0]
	if err != nil || n != 1 && !perRow {
		return fmt.Errorf("with %s scales of shape %v; use a checkpoint with one scale a tensor or a row", s.scale.element, s.scale.shape)
	}
	return nil
}

// dequantise returns the stored values times their scales.
func (s stored) dequantise(dtype tensor.DType) tensor.Tensor {
	scales := []float32{1}
	if s.scale != nil {
		dtype, _ := s.scale.dtype() // checkScale has seen the error
		scales = s.scale.load(dtype).Floats()
	}
	out, data := tensor.New(dtype, s.shape...), s.rowMajor()
	n, size, table := s.shape.Len(), elementSizes[s.element], fp8[s.element]
	perScale := n / len(scales)
	const chunk = 1 << 16
	inParallel(n, chunk, func(from, to int) {
		var buffer [1024]float32
		for from < to {
			row := from / perScale
			values := buffer[:min(len(buffer), to-from, (row+1)*perScale-from)]
			if table == nil {
				dtypes[s.element].Decode(values, data[from*size:])
			} else {
				for i, code := range data[from:][:len(values)] {
					values[i] = table[code]
				}
			}
			for i := range values {
				values[i] *= scales[row]
			}
			dtype.Encode(out.Data[from*dtype.Size():], values)
			from += len(values)
		}
	})
	return out
}
