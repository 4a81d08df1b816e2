package tokenizer

import (
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is matched whole, before the model sees the text.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // not next to a letter or digit
	LStrip     bool   `json:"lstrip"`      // takes the white space on its left
	RStrip     bool   `json:"rstrip"`      // and on its right
	Normalized bool   `json:"normalized"`  // matched after normalisation
	Special    bool   `json:"special"`     // is no part of a text, as the end of a turn is not
}

// UnmarshalJSON reads an object, or a string that is just the content.
func (a *addedToken) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*a = addedToken{}
		return json.Unmarshal(data, &a.Content)
	}
	type fields addedToken
	return json.Unmarshal(data, (*fields)(a))
}

type addedTokens struct{ lexicon[addedToken] }

// encode appends the ids of the tokens in text, leftmost and longest first, and leaves
// what lies between them to the next stage.
func (a *addedTokens) encode(ids []int, text string, next func([]int, string) []int) []int {
	done := 0
	for end := 0; end < len(text); {
		start, token := end, addedToken{}
		for length, match := range a.prefixes(text[start:]) {
			end, token = start+length, match
		}
		if end == start {
			end++
			continue
		}
		if token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		before := text[done:start]
		if token.LStrip {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		ids = append(next(ids, before), token.ID)
		done = end
	}
	return next(ids, text[done:])
}

// touchesWord reports whether before ends, or after starts, with Unicode's \w.
func touchesWord(before, after string) bool {
	word := []*unicode.RangeTable{
		unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control,
	}
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	return unicode.In(last, word...) || unicode.In(first, word...)
}
