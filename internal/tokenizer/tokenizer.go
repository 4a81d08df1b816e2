// Package tokenizer turns text into T5's token ids.
//
// The reference is T5Tokenizer in transformers 5. It takes a vocabulary, a character
// map and added tokens from the files, and always runs the same stages:
//
//  1. Cut out added tokens such as </s> and <extra_id_0> (added.go).
//  2. Normalise what lies between them (charsmap.go), and cut out the added tokens
//     that ask to be matched after that.
//  3. Split at white space, and start each word with ▁.
//  4. Cut each word into its likeliest pieces (unigram.go).
package tokenizer

import (
	"strings"
)

// wordStart stands for the space before a word.
const wordStart = "▁"

// A Tokenizer encodes and decodes text. It is safe for concurrent use.
type Tokenizer struct {
	charsmap        charsmap
	model           unigram
	raw, normalized addedTokens // matched before and after the charsmap
	texts           []string    // by id: the model's pieces, then added tokens
	end             int         // the id of </s>
}

// Encode returns the ids of text, however many, followed by that of </s>.
// Bytes that are not UTF-8 count as U+FFFD.
func (t *Tokenizer) Encode(text string) []int {
	words := func(ids []int, text string) []int {
		for word := range strings.FieldsSeq(text) {
			// A ▁ in the text starts a word as well.
			for part := range strings.SplitSeq(strings.TrimPrefix(word, wordStart), wordStart) {
				ids = t.model.encode(ids, wordStart+part)
			}
		}
		return ids
	}
	ids := t.raw.encode(nil, strings.ToValidUTF8(text, "\uFFFD"), func(ids []int, text string) []int {
		return t.normalized.encode(ids, t.charsmap.normalize(text), words)
	})
	return append(ids, t.end)
}

// Decode returns the text that ids stand for, less a final </s>. What normalisation
// or <unk> lost stays lost, and ids outside the vocabulary are skipped.
func (t *Tokenizer) Decode(ids []int) string {
	if n := len(ids); n > 0 && ids[n-1] == t.end {
		ids = ids[:n-1]
	}
	var text strings.Builder
	for _, id := range ids {
		if 0 <= id && id < len(t.texts) {
			text.WriteString(t.texts[id])
		}
	}
	return strings.ReplaceAll(strings.TrimPrefix(text.String(), wordStart), wordStart, " ")
}

// Size returns the highest id plus one.
func (t *Tokenizer) Size() int { return len(t.texts) }

// Unknown returns the id of <unk>, which stands for a run of characters that the
// vocabulary lacks.
func (t *Tokenizer) Unknown() int { return t.model.unknown }
