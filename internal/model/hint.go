package model

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Hint returns a warning if the model has a small world and the prompt has words from outside it.
func (m *Model) Hint(prompt string) string {
	if m.world == "" {
		return ""
	}
	words := strings.FieldsFunc(prompt, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number, unicode.Symbol) })
	words = slices.DeleteFunc(words, func(word string) bool { return !slices.Contains(m.Tokenizer.Encode(word), m.Tokenizer.Unknown()) })
	if len(words) == 0 {
		return ""
	}
	return fmt.Sprintf("this model does not know %.200q; its world is %s", strings.Join(words, ", "), m.world)
}
