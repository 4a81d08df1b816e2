//go:build cgo

package ggml

import "math"

// largestFP16 leaves that format's largest number, 65,504, a margin for rounding.
const largestFP16 = 1 << 15

// withinFP16 computes an attention from operands that cannot overflow ggml's flash attention, which holds
// them, and its running sum of values, in fp16. The models' activations go far beyond that format.
//
//   - Each channel of the keys is divided by its root mean square, and that of the queries is multiplied by it.
//   - A query that is then still too large is shortened. Its scores are so far apart that its best key has all the weight either way.
//   - Each channel of the values is scaled so that the sum over all keys fits. Its mean is taken out first, since
//     a sum in fp16 stops growing at about 2,000 like terms. The weights sum to 1, so both are undone on the result.
func (a attention) withinFP16(attend func(attention) array) array {
	narrow, wide := a.groups*a.dim, a.heads*a.dim
	byGroup := func(x view) view { return x.as(a.dim, x.shape[0]/narrow, a.groups, x.shape[1]) }
	_, keySize := a.moments(a.k)
	mean, valueSize := a.moments(a.v)
	valueSize = a.withNumber("scale", valueSize, float32(a.keys)/largestFP16)
	querySize, longest := a.withNumber("scale", keySize, a.scale), float32(largestFP16/math.Sqrt(float64(a.dim)))

	a.k = a.each(a.byRows(narrow), func(k view, _ span) view { return a.binary("div", byGroup(k), keySize) }, a.k)
	a.v = a.each(a.byRows(narrow), func(v view, _ span) view { return a.binary("div", a.binary("sub", byGroup(v), mean), valueSize) }, a.v)
	a.q = a.each(a.byRows(wide), func(q view, _ span) view {
		// Below its epsilon, a norm only divides by a constant.
		return a.withNumber("scale", a.withNumber("rms_norm", a.binary("mul", byGroup(q), querySize), longest*longest), longest)
	}, a.q)
	return a.each(a.byRows(wide), func(y view, tokens span) view {
		// The kernel clamps its result, which loses a NaN.
		nans := a.withNumber("scale", a.sumRows(byGroup(a.floats(a.q, tokens, wide))), 0)
		return a.binary("add", a.binary("add", a.binary("mul", byGroup(y), valueSize), mean), nans)
	}, attend(a))
}

// moments returns the mean and the root mean square of each channel of the keys or the values, as [dim, 1, groups].
func (a attention) moments(x array) (mean, size view) {
	width := a.groups * a.dim
	sums := a.filled(0, 1, width, 2)
	for _, tokens := range a.byRows(width).cut(x) {
		channels := a.dense(a.floats(x, tokens, width).swap(0, 1))
		// Both are one tensor, so that a tile's transpose is not held while the other tiles' first sums are made.
		sums = a.binary("add", sums, a.join(2, []view{a.sumRows(channels), a.sumRows(a.unary("sqr", channels))}))
	}
	sum, squares := sums.part(2, span{0, 1}), sums.part(2, span{1, 1})
	return a.withNumber("scale", sum, 1/float32(a.keys)).as(a.dim, 1, a.groups), a.rootMean(squares, a.keys).as(a.dim, 1, a.groups)
}
