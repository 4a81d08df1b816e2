package tensor

import "math"

// The value of each byte in the 8-bit floating-point formats (Micikevicius et al. 2022, table 1).
var e4m3, e5m2 = fp8Values(3), fp8Values(2)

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
