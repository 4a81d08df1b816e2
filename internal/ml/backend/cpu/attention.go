package cpu

import (
	"context"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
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

// packedKeys holds the blocks of as many heads of keys and values as are packed at once.
type packedKeys struct {
	data                 []byte
	heads                split
	blocks               int // of each head
	keyBytes, blockBytes int
}

// blockKeys returns the most keys in a block.
func (t tile) blockKeys() int { return attentionKeys * 4 / t.operand.Size() }

// roomForKeys takes the memory for k and its values, in so many blocks of at most a size.
func (e engine) roomForKeys(k tensor.Tensor, blocks, size int) packedKeys {
	t, dim := e.tile(), k.Shape[2]
	p := packedKeys{blocks: blocks, keyBytes: t.stripBytes(size, dim)}
	p.blockBytes = p.keyBytes + t.stripBytes(dim, size)
	p.heads = evenSplit(k.Shape[1], attentionBytes/(blocks*p.blockBytes), 1)
	p.data = e.shared.take(p.heads.size * blocks * p.blockBytes)
	return p
}

// block returns a head's block i, which has so many keys.
func (p packedKeys) block(head, i, count int) keyBlock {
	data := p.data[(head%p.heads.size*p.blocks+i)*p.blockBytes:][:p.blockBytes]
	return keyBlock{data[:p.keyBytes], data[p.keyBytes:], count}
}

func (e engine) attention(ctx context.Context, op graph.Attention, out, q, k, v, bias tensor.Tensor) error {
	if e.decoding && q.Shape[0] == 1 && bias.Data == nil {
		return e.thinAttention(ctx, op.Scale, out, q, k, v)
	}
	keys := split{k.Shape[0], min(k.Shape[0], e.tile().blockKeys())}
	packed, sharing := e.roomForKeys(k, keys.count(), keys.size), q.Shape[1]/k.Shape[1]
	queries := evenSplit(q.Shape[0], min(attentionQueries, e.share(q.Shape[0], packed.heads.size*sharing)), e.tile().cols)
	block := func(head, i int) keyBlock { return packed.block(head, i, keys.piece(i).len()) }
	seen := k.Shape[0] // by the first query; each next one sees one more
	if op.Mask == graph.Causal {
		seen -= q.Shape[0] - 1
	}

	for g := range packed.heads.count() {
		heads := packed.heads.piece(g)
		err := e.parallel(ctx, heads.len()*keys.count(), func(_ *worker, task int) {
			head, i := heads.from+task/keys.count(), task%keys.count()
			e.packBlock(block(head, i), headOf(k, head, keys.piece(i)), headOf(v, head, keys.piece(i)))
		})
		if err != nil {
			return err
		}

		err = e.parallel(ctx, heads.len()*sharing*queries.count(), func(wk *worker, task int) {
			head, rows := heads.from*sharing+task/queries.count(), queries.piece(task%queries.count())
			query, s := e.startSoftmax(wk, headOf(q, head, rows), keys.size)
			blocks := min(keys.count(), ceilDiv(seen+rows.to-1, keys.size))
			for i := 0; i < blocks && wk.mayGoOn(ctx); i++ {
				cols := keys.piece(i)
				e.attend(s, query, block(head/sharing, i), biasOf(bias, head).block(rows, cols), op.Scale, seen+rows.from-cols.from)
			}
			e.conclude(headOf(out, head, rows), s)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// tokensOf views x [tokens, heads, dim] with a row for each token.
func tokensOf(x tensor.Tensor) matrix {
	return dense(x.Data, x.DType, x.Shape[0], x.Shape[1]*x.Shape[2])
}

// headOf views some tokens of one head of x [tokens, heads, dim].
func headOf(x tensor.Tensor, head int, tokens span) matrix {
	dim := x.Shape[2]
	return tokensOf(x).block(tokens, span{head * dim, (head + 1) * dim})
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

// startSoftmax packs some queries, and returns their state before any block of up to so many keys.
func (e engine) startSoftmax(wk *worker, q matrix, keys int) (panels, softmax) {
	t := e.tile()
	queries := panels{wk.factor.take(t.panelBytes(q.cols, q.rows)), q.cols, q.rows}
	e.packTransposed(queries, q)
	lanes := roundUp(queries.cols, t.cols)
	state := tensor.Floats(wk.state.take(2 * 4 * lanes))
	s := softmax{state[:lanes], state[lanes:], t.sums(&wk.sums, queries.depth, queries.cols), wk.scores.take(4 * roundUp(keys, t.rows) * t.cols)}
	clear(s.sums.data)
	for i := range lanes {
		s.top[i], s.total[i] = -math.MaxFloat32, 0
	}
	return queries, s
}
