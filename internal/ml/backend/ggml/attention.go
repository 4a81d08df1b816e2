//go:build cgo

package ggml

import (
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
)

// An attention is the operands of a node, and how it is computed.
type attention struct {
	*lowering
	flash                             bool
	scale                             float32
	q, k, v                           array
	last                              []array // the bias or the count, if there is one
	queries, keys, heads, groups, dim int
}

func (l *lowering) attention(node *graph.Value, in []array, scale float32, method safety.Method, attend func(attention) array) array {
	q, k := node.Args[0].Shape, node.Args[1].Shape
	a := attention{
		lowering: l, flash: method == flash, scale: scale, q: in[0], k: in[1], v: in[2], last: in[3:],
		queries: q[0], keys: k[0], heads: q[1], groups: k[1], dim: q[2],
	}
	if !a.flash {
		return attend(a)
	}
	return a.withinFP16(attend)
}

// denseAttention takes the keys in parts of whole groups, and the queries in tiles.
func (l *lowering) denseAttention(a attention) array {
	room := l.tile
	if a.flash {
		room = f16.elements(l.largest)
	}
	parts, sharing := spans(a.groups, min(fit(room, a.keys*a.dim), a.groups)), a.heads/a.groups
	keys, values := make([]view, len(parts)), make([]view, len(parts))
	for i, groups := range parts {
		keys[i], values[i] = a.allocKeys(groups.n, a.keys, 1)
		a.collect(keys[i], a.k, groups)
		a.collect(values[i], a.v, groups)
	}

	t, masks := l.byRows(a.heads*a.dim), map[int]view{}
	t.most = min(t.most, a.mostQueries(a.keys, parts[0].n*sharing))
	return l.each(t, func(q view, queries span) view {
		results := make([]view, len(parts))
		for i, groups := range parts {
			heads := span{groups.from * sharing, groups.n * sharing}
			results[i] = a.attend(q.as(a.dim, a.heads, queries.n).part(1, heads), keys[i], values[i], a.mask(heads, queries, masks))
		}
		return l.join(1, results)
	}, a.q)
}

// mostQueries returns how many one operator takes, for so many keys and heads.
func (a attention) mostQueries(keys, heads int) int {
	most := a.affordable(2 * keys * heads * a.dim)
	switch {
	case !a.flash:
		return min(most, a.rowsOf(keys*heads))
	case len(a.last) > 0:
		return min(most, a.rowsOf(keys))
	}
	return most
}

func (a attention) keyFormat() format {
	if a.flash {
		return f16
	}
	return formatOf(a.precision)
}

// allocKeys returns room for keys and values, as [dim, groups, keys, batch]. In memory they lie as attend reads them.
func (a attention) allocKeys(groups, keys, batch int) (k, v view) {
	k = a.alloc(a.keyFormat(), a.dim, keys, groups, batch).swap(1, 2)
	if a.flash {
		return k, a.alloc(f16, a.dim, keys, groups, batch).swap(1, 2)
	}
	return k, a.alloc(k.format, keys, a.dim, groups, batch).swap(0, 1).swap(1, 2)
}

// collect fills dst [dim, groups, tokens] with some groups of all the tokens of x.
func (a attention) collect(dst view, x array, groups span) {
	width := a.groups * a.dim
	for _, tokens := range a.byRows(width).cut(x) {
		src := a.stored(x, tokens, width)
		if src.format != dst.format {
			src = a.widen(src)
		}
		a.copy(dst.part(2, tokens), src.as(a.dim, a.groups, tokens.n).part(1, groups))
	}
}

// attend maps q [dim, heads, queries, batch] to the same shape. The mask may be absent.
func (a attention) attend(q, k, v, mask view) view {
	k, v = k.swap(1, 2), v.swap(1, 2)
	if a.flash {
		apply := func(c lib.Context, in []lib.Tensor) lib.Tensor {
			return c.FlashAttention(in[0], in[1], in[2], optional(in, 3))
		}
		in := present(a.dense(q).swap(1, 2), k, v, mask)
		return a.emit(&op{name: "flash_attn_ext", in: in, out: a.alloc(f32, q.shape[:]...), apply: apply, flops: 4 * float64(q.len()) * float64(k.shape[1])})
	}
	scores, scale := a.product(k, a.dense(q.swap(1, 2))), a.scale
	apply := func(c lib.Context, in []lib.Tensor) lib.Tensor { return c.Softmax(in[0], optional(in, 1), scale) }
	weights := a.emit(&op{name: "soft_max_ext", in: present(scores, mask), out: a.alloc(f32, scores.shape[:]...), apply: apply})
	return a.dense(a.product(v.swap(0, 1), weights).swap(1, 2))
}

// mask returns what is added to the scores of some heads and queries, as [keys, queries, heads or 1], if anything is.
// Padding is alike for all of them, so its masks are kept by their number of queries.
func (a attention) mask(heads, queries span, kept map[int]view) view {
	// hide gives no weight to the keys from some position on.
	hide := func(from view) view {
		beyond := a.binary("sub", a.repeat(a.sequence(0.5, a.keys), a.keys, queries.n), from)
		return a.withNumber("scale", a.unary("step", beyond), -1e30)
	}
	switch mask := a.node.Op.(graph.Attention).Mask; {
	case mask == graph.Causal:
		return hide(a.sequence(float32(a.keys-a.queries+queries.from+1), queries.n).as(1, queries.n))
	case mask == graph.Padded:
		if _, ok := kept[queries.n]; !ok {
			kept[queries.n] = hide(a.floats(a.last[0], span{0, 1}, 1))
			if a.flash {
				kept[queries.n] = a.converted(kept[queries.n], f16)
			}
		}
		return kept[queries.n]
	case len(a.last) == 0:
		return view{}
	}

	shape, rows := a.node.Args[3].Shape, queries
	if shape[0] == 1 {
		heads = span{0, 1}
	}
	if shape[1] == 1 {
		rows = span{0, 1}
	}
	var bias array
	if rows.n == shape[1] {
		bias = a.last[0].rows(heads, rows.n*a.keys)
	} else {
		for head := heads.from; head < heads.end(); head++ {
			bias.add(a.last[0].rows(span{head*shape[1] + rows.from, rows.n}, a.keys).pieces...)
		}
	}
	return a.repeat(a.floats(bias, span{0, 1}, bias.len()).as(a.keys, rows.n, heads.n), a.keys, queries.n, heads.n)
}
