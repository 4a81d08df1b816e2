package tokenizer

import (
	"cmp"
	"container/heap"
	"fmt"
	"strings"
)

// merges is byte-pair encoding (Sennrich et al. 2016) on bytes (Radford et al. 2019).
type merges struct {
	ids        map[string]int // by the token's bytes
	rules      map[[2]int]rule
	wholeWords bool // ignore_merges: a word that is in the vocabulary is one token
}

// A rule joins two tokens into a third. The lowest rank goes first.
type rule struct{ rank, id int }

// spelling maps the characters of a vocabulary file to bytes. The printable
// bytes of Latin-1 stand for themselves, and the others follow from U+0100 on.
var spelling = func() map[rune]byte {
	bytes, next := map[rune]byte{}, rune(0x100)
	for b := range rune(256) {
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			bytes[next] = byte(b)
			next++
		} else {
			bytes[b] = byte(b)
		}
	}
	return bytes
}()

func newMerges(vocab map[string]int, pairs []pair, wholeWords bool) (merges, error) {
	m := merges{make(map[string]int, len(vocab)), make(map[[2]int]rule, len(pairs)), wholeWords}
	for token, id := range vocab {
		if bytes, ok := unspell(token); ok { // only an added token may be spelt otherwise
			m.ids[bytes] = id
		}
	}
	for rank, p := range pairs {
		left, hasLeft := vocab[p[0]]
		right, hasRight := vocab[p[1]]
		both, hasBoth := vocab[p[0]+p[1]]
		if !hasLeft || !hasRight || !hasBoth {
			return m, fmt.Errorf("has a merge, %.40q, of tokens that its vocabulary lacks; download it again", p)
		}
		m.rules[[2]int{left, right}] = rule{rank, both}
	}
	return m, nil
}

func unspell(token string) (string, bool) {
	var bytes strings.Builder
	for _, r := range token {
		b, ok := spelling[r]
		if !ok {
			return "", false
		}
		bytes.WriteByte(b)
	}
	return bytes.String(), true
}

// encode appends the ids of word. It applies the lowest rule at its leftmost place until
// none applies, in n log n steps. As in the reference, a byte without a token is dropped.
func (m *merges) encode(ids []int, word string) []int {
	if id, ok := m.ids[word]; ok && m.wholeWords {
		return append(ids, id)
	}
	const merged = -1
	type symbol struct{ id, previous, next int }
	symbols := make([]symbol, 0, len(word))
	for i := range len(word) {
		if id, ok := m.ids[word[i:i+1]]; ok {
			symbols = append(symbols, symbol{id, len(symbols) - 1, len(symbols) + 1})
		}
	}
	ruleAt := func(i int) (r rule, ok bool) {
		if i >= 0 && symbols[i].next < len(symbols) {
			r, ok = m.rules[[2]int{symbols[i].id, symbols[symbols[i].next].id}]
		}
		return r, ok
	}
	var queue candidates
	offer := func(i int) {
		if r, ok := ruleAt(i); ok {
			heap.Push(&queue, candidate{r, i})
		}
	}
	for i := range symbols {
		offer(i)
	}
	for len(queue) > 0 {
		c := queue[0]
		heap.Pop(&queue)
		if r, ok := ruleAt(c.at); !ok || r.id != c.id {
			continue // one of its two symbols has been merged since
		}
		left := &symbols[c.at]
		right := &symbols[left.next]
		left.id, left.next, right.id = c.id, right.next, merged
		if left.next < len(symbols) {
			symbols[left.next].previous = c.at
		}
		offer(left.previous)
		offer(c.at)
	}
	for i := 0; i < len(symbols); i = symbols[i].next {
		ids = append(ids, symbols[i].id)
	}
	return ids
}

// A candidate is a rule that applied at a symbol when it was queued.
type candidate struct {
	rule
	at int
}

// candidates is a [heap.Interface].
type candidates []candidate

func (q *candidates) Len() int      { return len(*q) }
func (q *candidates) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *candidates) Push(c any)    { *q = append(*q, c.(candidate)) }

func (q *candidates) Less(i, j int) bool {
	return cmp.Or((*q)[i].rank-(*q)[j].rank, (*q)[i].at-(*q)[j].at) < 0
}

func (q *candidates) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil // encode has read it already
}
