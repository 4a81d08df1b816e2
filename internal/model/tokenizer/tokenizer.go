// Package tokenizer turns text into token ids. A [BPE] does so for the language models, and
// renders their chats. A [Tokenizer] does so for T5.
//
// The reference for T5 is T5Tokenizer in transformers 5. It takes a vocabulary, a character
// map and added tokens from the files, and always runs the same stages:
//
//  1. Cut out added tokens such as </s> and <extra_id_0> (added.go).
//  2. Normalise what lies between them (charsmap.go), and cut out the added tokens
//     that ask to be matched after that.
//  3. Split at white space, and start each word with ▁.
//  4. Cut each word into its likeliest pieces (unigram.go).
package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// wordStart stands for the space before a word.
const wordStart = "▁"

// A Tokenizer encodes and decodes text for T5. It is safe for concurrent use.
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
	return append(t.words(text, func(ids []int, word string) []int { return t.model.encode(ids, word, func(string) {}) }), t.end)
}

// Lost returns the characters of text that become <unk>, each once and in order, and the share of the
// text's characters that are lost. Both are taken after normalisation, without white space and added tokens.
func (t *Tokenizer) Lost(text string) (characters []string, share float64) {
	var lost, all int
	seen := map[string]bool{}
	t.words(text, func(_ []int, word string) []int {
		var unknown []string
		t.model.encode(nil, word, func(character string) { unknown = append(unknown, character) })
		for _, character := range slices.Backward(unknown) {
			if !seen[character] {
				seen[character], characters = true, append(characters, character)
			}
		}
		lost, all = lost+len(unknown), all+utf8.RuneCountInString(word)-1
		return nil
	})
	return characters, float64(lost) / float64(max(all, 1))
}

// words runs the first three stages, and leaves each word to encode.
func (t *Tokenizer) words(text string, encode func(ids []int, word string) []int) []int {
	split := func(ids []int, text string) []int {
		for word := range strings.FieldsSeq(text) {
			// A ▁ in the text starts a word as well.
			for part := range strings.SplitSeq(strings.TrimPrefix(word, wordStart), wordStart) {
				ids = encode(ids, wordStart+part)
			}
		}
		return ids
	}
	return t.raw.encode(nil, strings.ToValidUTF8(text, "\uFFFD"), func(ids []int, text string) []int {
		return t.normalized.encode(ids, t.charsmap.normalize(text), split)
	})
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
