package tokenizer

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"strings"
)

// merges is byte-pair encoding (Sennrich et al. 2016) on bytes (Radford et al. 2019).
// Tokens stay as their file spells them, so that opening one builds a single map.
type merges struct {
	ids        map[string]int
	rules      [][]rule // by the id of the token that they make
	wholeWords bool     // ignore_merges: a word that is in the vocabulary is one token
}

// A rule joins two tokens, of which the first has so many bytes in its spelling. The lowest rank goes first.
type rule struct{ rank, left int32 }

// spelling has the character that stands for each byte in a vocabulary file, and spelt is its inverse.
// The printable bytes of Latin-1 stand for themselves, and the others follow from U+0100 on.
var spelling, spelt = func() (characters [256]string, bytes map[rune]byte) {
	bytes, next := map[rune]byte{}, rune(0x100)
	for b := range rune(256) {
		r := b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			r, next = next, next+1
		}
		characters[b], bytes[r] = string(r), byte(b)
	}
	return characters, bytes
}()

// newMerges takes a vocabulary whose ids are below size.
func newMerges(vocab map[string]int, size int, pairs []pair, wholeWords bool) (merges, error) {
	m := merges{vocab, make([][]rule, size), wholeWords}
	for rank, p := range pairs {
		id, ok := vocab[p[0]+p[1]]
		if !ok || p[0] == "" || p[1] == "" {
			return m, fmt.Errorf("has a merge, %.40q, of tokens that its vocabulary lacks; download it again", p)
		}
		m.rules[id] = append(m.rules[id], rule{int32(rank), int32(len(p[0]))})
	}
	return m, nil
}

func spell(bytes string) string {
	var token strings.Builder
	for _, b := range []byte(bytes) {
		token.WriteString(spelling[b])
	}
	return token.String()
}

// unspell returns a token's bytes. Only an added token may be spelt otherwise, and then it has none.
func unspell(token string) string {
	var bytes strings.Builder
	for _, r := range token {
		b, ok := spelt[r]
		if !ok {
			return ""
		}
		bytes.WriteByte(b)
	}
	return bytes.String()
}

// encode appends the ids of word. It applies the lowest rule at its leftmost place until
// none applies, in n log n steps. As in the reference, a byte without a token is dropped.
func (m *merges) encode(ids []int, word string) []int {
	if id, ok := m.ids[spell(word)]; ok && m.wholeWords {
		return append(ids, id)
	}
	const merged = -1
	type symbol struct{ id, from, to, previous, next int } // it spells text[from:to]
	symbols, text := make([]symbol, 0, len(word)), make([]byte, 0, 2*len(word))
	for _, b := range []byte(word) {
		if id, ok := m.ids[spelling[b]]; ok {
			from := len(text)
			text = append(text, spelling[b]...)
			symbols = append(symbols, symbol{id, from, len(text), len(symbols) - 1, len(symbols) + 1})
		}
	}
	candidateAt := func(i int) (c candidate, found bool) {
		if i < 0 || symbols[i].id == merged || symbols[i].next == len(symbols) {
			return c, false
		}
		left := symbols[i]
		if id, ok := m.ids[string(text[left.from:symbols[left.next].to])]; ok {
			for _, r := range slices.Backward(m.rules[id]) { // of a merge that is listed twice, the later counts
				if int(r.left) == left.to-left.from {
					return candidate{int(r.rank), id, i}, true
				}
			}
		}
		return c, false
	}
	var queue candidates
	offer := func(i int) {
		if c, ok := candidateAt(i); ok {
			heap.Push(&queue, c)
		}
	}
	for i := range symbols {
		offer(i)
	}
	for len(queue) > 0 {
		c := queue[0]
		heap.Pop(&queue)
		if now, ok := candidateAt(c.at); !ok || now.id != c.id {
			continue // one of its two symbols has been merged since
		}
		left := &symbols[c.at]
		right := &symbols[left.next]
		left.id, left.to, left.next, right.id = c.id, right.to, right.next, merged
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
type candidate struct{ rank, id, at int }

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
