package tokenizer

import (
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"
	"golang.org/x/text/unicode/norm"
)

// A BPE is a byte-level byte-pair tokenizer, such as Qwen2's, Tekken or SmolLM2's. It is safe for concurrent use.
//
// The reference is the tokenizers library, which runs the stages that tokenizer.json lists:
//
//  1. Cut out added tokens such as <|im_end|> (added.go).
//  2. Normalise what lies between them, and cut out the added tokens that ask to be matched after that.
//  3. Split into words with each of the file's patterns in turn.
//  4. Merge each word's bytes into tokens (merges.go).
type BPE struct {
	EOS, Pad int  // the ids of the config's eos_token and pad_token, or -1
	PadLeft  bool // the config's padding_side

	raw, normalized addedTokens
	forms           []norm.Form
	patterns        []*regexp2.Regexp
	model           merges
	tokens          []string // by id, as the vocabulary spells them
	added           map[int]addedToken
	size            int
	before, after   []int // what the post-processor adds
	chat            chatTemplate
}

// Encode returns the ids of text and no others, as transformers does for a chat or with add_special_tokens=False.
// An added token that is spelt out in the text becomes that token. Bytes that are not UTF-8 count as U+FFFD.
func (b *BPE) Encode(text string) []int { return b.encode(text, strings.NewReplacer()) }

// joint parts the letters of an added token. Unicode keeps it for a program's own use.
const joint = "\uFDD0"

// Escape returns a text in which [BPE.EncodeEscaped] finds no added token: it spells them as it would any other words.
func (b *BPE) Escape(text string) string {
	text = b.normalize(strings.ToValidUTF8(text, "\uFFFD"))
	var escaped strings.Builder
	for i, letter := range text {
		escaped.WriteRune(letter)
		if b.raw.starts(text[i:]) || b.normalized.starts(text[i:]) {
			escaped.WriteString(joint)
		}
	}
	return escaped.String()
}

// EncodeEscaped is Encode for a text, such as a chat, of which some parts come from [BPE.Escape].
func (b *BPE) EncodeEscaped(text string) []int { return b.encode(text, strings.NewReplacer(joint, "")) }

func (b *BPE) encode(text string, unescape *strings.Replacer) []int {
	split := func(ids []int, text string) []int { return b.split(ids, unescape.Replace(text), b.patterns) }
	return b.raw.encode(nil, strings.ToValidUTF8(text, "\uFFFD"), func(ids []int, text string) []int {
		return b.normalized.encode(ids, b.normalize(text), split)
	})
}

// AddSpecial returns ids between the tokens that the file's post-processor puts around a text.
func (b *BPE) AddSpecial(ids []int) []int { return slices.Concat(b.before, ids, b.after) }

func (b *BPE) normalize(text string) string {
	for _, form := range b.forms {
		text = form.String(text)
	}
	return text
}

// split hands the first pattern's matches, and the text between them, to the other patterns.
func (b *BPE) split(ids []int, text string, patterns []*regexp2.Regexp) []int {
	if text == "" {
		return ids
	}
	if len(patterns) == 0 {
		return b.model.encode(ids, text)
	}
	matches, _ := patterns[0].FindAllStringIndex(text, -1) // only limits could fail it, and it has none
	done := 0
	for _, m := range matches {
		ids = b.split(ids, text[done:m[0]], patterns[1:])
		ids = b.split(ids, text[m[0]:m[1]], patterns[1:])
		done = m[1]
	}
	return b.split(ids, text[done:], patterns[1:])
}

// Decode returns the bytes that ids stand for, which may start or end within a character.
// Ids outside the vocabulary are skipped.
func (b *BPE) Decode(ids []int) string {
	var text strings.Builder
	for _, id := range ids {
		if token, ok := b.added[id]; ok {
			text.WriteString(token.Content)
		} else if 0 <= id && id < len(b.tokens) {
			text.WriteString(unspell(b.tokens[id]))
		}
	}
	return text.String()
}

// IsAdded reports whether a token is one that is matched whole, such as <think>.
func (b *BPE) IsAdded(id int) bool { return b.added[id].Content != "" }

// IsSpecial reports whether a token is one of those that transformers can leave out of a decoded text.
func (b *BPE) IsSpecial(id int) bool { return b.added[id].Special }

// ID returns the id of the one token that spells text, such as <|vision_start|>.
func (b *BPE) ID(text string) (id int, ok bool) {
	if token, ok := b.raw.values[text]; ok {
		return token.ID, true
	}
	if token, ok := b.normalized.values[b.normalize(text)]; ok {
		return token.ID, true
	}
	id, ok = b.model.ids[spell(text)]
	return id, ok
}

// Size returns the highest id plus one.
func (b *BPE) Size() int { return b.size }
