package cpu

import (
	"context"
	"math"

	"cosmos/internal/tensor"
)

// Attention takes one block of keys at a time (Dao et al. 2022), sized to stay in the L2 cache
// beside a task's queries. It works on transposes, with a query in each lane of a vector. The softmax
// then never sums across lanes, and its weights come out in the order in which the next product reads them.
const (
	attentionQueries = 256
	attentionKeys    = 192
	attentionBytes   = 16 << 20 // of packed keys and values, unless one head needs more
)

// A keyBlock is some keys of a head, and the transpose of their values, as left-hand factors.
type keyBlock struct {
	keys, values []byte
	count        int
}

// A softmax is the running state of some queries (Milakov and Gimelshein 2018).
type softmax struct {
	top    []float32 // each query's highest score so far
	total  []float32 // its sum of weights, relative to that score
	sums   matrix    // [dim, queries]: its sum of values by those weights
	scores []byte    // room for one block's scores with a panel of queries
}

func (e engine) attention(ctx context.Context, scale float32, out, q, k, v, bias tensor.Tensor) error {
	t, dim := e.tile(), q.Shape[2]
	keys := split{k.Shape[0], min(k.Shape[0], attentionKeys*4/t.operand.Size())}
	keyBytes := t.stripBytes(keys.size, dim)
	blockBytes := keyBytes + t.stripBytes(dim, keys.size)
	groups := evenSplit(q.Shape[1], attentionBytes/(keys.count()*blockBytes), 1)
	queries := evenSplit(q.Shape[0], min(attentionQueries, e.share(q.Shape[0], groups.size)), t.cols)

	packed := e.shared.take(groups.size * keys.count() * blockBytes)
	block := func(head, i int) keyBlock {
		data := packed[(head%groups.size*keys.count()+i)*blockBytes:][:blockBytes]
		return keyBlock{data[:keyBytes], data[keyBytes:], keys.piece(i).len()}
	}

	for g := range groups.count() {
		heads := groups.piece(g)
		err := e.parallel(ctx, heads.len()*keys.count(), func(_ *worker, task int) {
			head, i := heads.from+task/keys.count(), task%keys.count()
			e.packBlock(block(head, i), headOf(k, head, keys.piece(i)), headOf(v, head, keys.piece(i)))
		})
		if err != nil {
			return err
		}

		err = e.parallel(ctx, heads.len()*queries.count(), func(wk *worker, task int) {
			head, rows := heads.from+task/queries.count(), queries.piece(task%queries.count())
			query := panels{wk.factor.take(t.panelBytes(dim, rows.len())), dim, rows.len()}
			e.packTransposed(query, headOf(q, head, rows))
			s := startSoftmax(wk, t, query, keys.size)
			for i := 0; i < keys.count() && wk.mayGoOn(ctx); i++ {
				e.attend(s, query, block(head, i), biasOf(bias, head).block(rows, keys.piece(i)), scale)
			}
			e.conclude(headOf(out, head, rows), s)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// headOf views some tokens of one head of x [tokens, heads, dim].
func headOf(x tensor.Tensor, head int, tokens span) matrix {
	dim := x.Shape[2]
	return dense(x.Data, x.DType, x.Shape[0], x.Shape[1]*dim).block(tokens, span{head * dim, (head + 1) * dim})
}

// biasOf views one head's [queries, keys] of a bias that may broadcast, or be absent.
func biasOf(bias tensor.Tensor, head int) matrix {
	if bias.Data == nil {
		return matrix{}
	}
	head %= bias.Shape[0]
	m := rowsOf(bias.Slice(head, head+1))
	if m.rows == 1 {
		return m.repeat(0)
	}
	return m
}

// startSoftmax returns the state of some queries before any key.
func startSoftmax(wk *worker, t tile, queries panels, keys int) softmax {
	lanes := roundUp(queries.cols, t.cols)
	state := tensor.Floats(wk.state.take(2 * 4 * lanes))
	s := softmax{state[:lanes], state[lanes:], t.sums(&wk.sums, queries.depth, queries.cols), wk.scores.take(4 * roundUp(keys, t.rows) * t.cols)}
	clear(s.sums.data)
	for i := range lanes {
		s.top[i], s.total[i] = -math.MaxFloat32, 0
	}
	return s
}
