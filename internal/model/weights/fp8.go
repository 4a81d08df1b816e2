package weights

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"cosmos/internal/ml/tensor"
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
	a.dropQuantizers()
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

// dropQuantizers removes the state that NVIDIA's ModelOpt saves beside a layer. If the weight is
// fp8 and has no other scale, its quantizer's becomes its weight_scale.
func (a *Archive) dropQuantizers() {
	for _, name := range a.Names() {
		if !strings.HasSuffix(name, "_quantizer._amax") && !strings.HasSuffix(name, "_quantizer._scale") {
			continue
		}
		if layer, ok := strings.CutSuffix(name, "weight_quantizer._scale"); ok && fp8[a.tensors[layer+"weight"].element] != nil {
			if _, has := a.tensors[layer+"weight_scale"]; !has {
				a.tensors[layer+"weight_scale"] = a.tensors[name]
			}
		}
		delete(a.tensors, name)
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

// convert returns the stored values times their scales, if they have any.
func (s stored) convert(dtype tensor.DType, threads int) tensor.Tensor {
	scales := []float32{1}
	if s.scale != nil {
		dtype, _ := s.scale.dtype() // checkScale has seen the error
		scales = s.scale.load(dtype, threads).Floats()
	}
	out, data := tensor.New(dtype, s.shape...), s.rowMajor()
	n, size := s.shape.Len(), elementSizes[s.element]
	perScale := n / len(scales)
	const chunk = 1 << 16
	inParallel(threads, n, chunk, func(from, to int) {
		var buffer [1024]float32
		for from < to {
			row := from / perScale
			values := buffer[:min(len(buffer), to-from, (row+1)*perScale-from)]
			decode(s.element, values, data[from*size:])
			for i := range values {
				values[i] *= scales[row]
			}
			dtype.Encode(out.Data[from*dtype.Size():], values)
			from += len(values)
		}
	})
	return out
}

// decode fills values from elements of any floating-point type.
func decode(element string, values []float32, data []byte) {
	switch table := fp8[element]; {
	case table != nil:
		for i, code := range data[:len(values)] {
			values[i] = table[code]
		}
	case element == "F64":
		for i := range values {
			values[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:])))
		}
	default:
		dtypes[element].Decode(values, data)
	}
}
