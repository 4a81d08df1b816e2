package tokenizer

import (
	"iter"
	"unicode/utf8"
)

// A lexicon maps strings to values, and finds those that a text starts with.
// The zero lexicon is empty.
type lexicon[V any] struct {
	values  map[string]V
	longest [256]int // by first byte, the length of the longest key
}

func (l *lexicon[V]) add(key string, value V) {
	if key == "" {
		return
	}
	if l.values == nil {
		l.values = map[string]V{}
	}
	l.values[key] = value
	l.longest[key[0]] = max(l.longest[key[0]], len(key))
}

// prefixes yields the length and value of each key that starts text, shortest first.
// The text is not empty.
func (l *lexicon[V]) prefixes(text string) iter.Seq2[int, V] {
	return func(yield func(int, V) bool) {
		for n := 1; n <= min(len(text), l.longest[text[0]]); n++ {
			if n < len(text) && !utf8.RuneStart(text[n]) {
				continue
			}
			if value, ok := l.values[text[:n]]; ok && !yield(n, value) {
				return
			}
		}
	}
}

// starts reports whether any key starts text.
func (l *lexicon[V]) starts(text string) bool {
	for range l.prefixes(text) {
		return true
	}
	return false
}
