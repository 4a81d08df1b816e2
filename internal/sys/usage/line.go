package usage

import (
	"fmt"
	"strings"
	"unicode"
)

// OneLine makes another program's words fit for a terminal or a log.
func OneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.300s", strings.Join(words, " "))
}
