package tokenizer

import (
	"math"
	"slices"
	"unicode/utf8"
)

// A piece is an entry of the vocabulary. Its score is a log probability.
type piece struct {
	text  string
	score float64
}

// A unigram model cuts a word into the pieces whose scores have the highest sum
// (Kudo 2018, section 3.2).
type unigram struct {
	pieces       []piece // by id
	ids          lexicon[int]
	unknown      int
	unknownScore float64
}

func newUnigram(pieces []piece, unknown int) unigram {
	const unknownPenalty = 10 // SentencePiece's
	u := unigram{pieces: pieces, unknown: unknown}
	lowest := math.Inf(1)
	for id, p := range pieces {
		u.ids.add(p.text, id)
		lowest = min(lowest, p.score)
	}
	u.unknownScore = lowest - unknownPenalty
	return u
}

// encode appends the ids of word, found by Viterbi's algorithm. As in the reference,
// sums are float64 and a tie goes to the longer last piece. It calls lost with each
// character that becomes <unk>, from the last to the first.
func (u *unigram) encode(ids []int, word string, lost func(character string)) []int {
	type path struct {
		score      float64
		id, length int // of its last piece
	}
	best := make([]path, len(word)+1) // best[i] spells word[:i]
	extend := func(start, length, id int, score float64) {
		score += best[start].score
		if end := &best[start+length]; end.length == 0 || score > end.score {
			*end = path{score, id, length}
		}
	}
	for start := range word {
		_, char := utf8.DecodeRuneInString(word[start:])
		known := false
		for length, id := range u.ids.prefixes(word[start:]) {
			extend(start, length, id, u.pieces[id].score)
			known = known || length == char
		}
		if !known {
			extend(start, char, u.unknown, u.unknownScore)
		}
	}

	first, following := len(ids), -1
	for end := len(word); end > 0; end -= best[end].length {
		id := best[end].id
		if id == u.unknown {
			lost(word[end-best[end].length : end])
		}
		if id != u.unknown || following != u.unknown { // one <unk> serves a whole run
			ids = append(ids, id)
		}
		following = id
	}
	slices.Reverse(ids[first:])
	return ids
}
