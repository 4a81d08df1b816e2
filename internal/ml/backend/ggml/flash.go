//go:build cgo

package ggml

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
	squared := func(x view) view { return a.unary("sqr", x) }
	valueSums := a.sumOverKeys(a.v, func(x view) view { return x }, squared)
	keySize, mean := a.rootMean(a.sumOverKeys(a.k, squared)[0], a.keys), a.withNumber("scale", valueSums[0], 1/float32(a.keys))
	valueSize := a.withNumber("scale", a.rootMean(valueSums[1], a.keys), float32(a.keys)/largestFP16)
	querySize := a.withNumber("scale", keySize, a.scale)

	a.k = a.each(a.byRows(narrow), func(k view, _ span) view { return a.binary("div", byGroup(k), keySize) }, a.k)
	a.v = a.each(a.byRows(narrow), func(v view, _ span) view { return a.binary("div", a.binary("sub", byGroup(v), mean), valueSize) }, a.v)
	var divisors array // of each head's query: 1, unless its length nears the limit
	a.q = a.each(a.byRows(wide), func(q view, _ span) view {
		q = a.binary("mul", byGroup(q), querySize)
		divisor := a.root(a.sumRows(squared(q)), 1.0/(largestFP16*largestFP16), 1)
		divisors.add(divisor)
		return a.binary("div", q, divisor)
	}, a.q)
	return a.each(a.byRows(wide), func(y view, tokens span) view {
		// The kernel clamps its result, which loses a NaN.
		nans := a.withNumber("scale", a.floats(divisors, tokens, a.heads).as(1, a.heads/a.groups, a.groups, tokens.n), 0)
		return a.binary("add", a.binary("add", a.binary("mul", byGroup(y), valueSize), mean), nans)
	}, attend(a))
}

// sumOverKeys returns the sums of some functions of each channel of the keys or the values, as [dim, 1, groups].
// They grow as one tensor, so that a tile is read for all of them and then let go.
func (a attention) sumOverKeys(x array, functions ...func(view) view) (sums []view) {
	width := a.groups * a.dim
	total := a.filled(0, 1, width, len(functions))
	for _, tokens := range a.byRows(width).cut(x) {
		tile, parts := a.floats(x, tokens, width), make([]view, len(functions))
		for i, f := range functions {
			parts[i] = a.sumColumns(f(tile))
		}
		total = a.binary("add", total, a.join(2, parts))
	}
	for i := range functions {
		sums = append(sums, total.part(2, span{i, 1}).as(a.dim, 1, a.groups))
	}
	return sums
}
