package usage

import (
	"fmt"
	"slices"
	"strings"
)

// longest is beyond any name, and keeps a pasted paragraph cheap.
const longest = 64

// Suggest asks whether a choice was meant, which it writes in format. If none is
// like the word, it returns other instead: a wild guess misleads.
func Suggest(word string, choices []string, format, other string) string {
	word = word[:min(len(word), longest)]
	alike := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
		overlap := strings.Contains(choice, word) || strings.HasPrefix(word, choice) || strings.HasSuffix(word, choice)
		return (!overlap || min(len(word), len(choice)) < 3) && distance(word, choice) > len(word) // over half of its letters differ
	})
	if len(alike) == 0 {
		return other
	}
	return fmt.Sprintf("did you mean "+format+"?", Nearest(word, alike))
}

// Nearest returns the choice that the fewest edits turn word into.
func Nearest(word string, choices []string) string {
	word = word[:min(len(word), longest)]
	best, fewest := "", -1
	for _, choice := range choices {
		if edits := distance(word, choice); fewest < 0 || edits < fewest {
			best, fewest = choice, edits
		}
	}
	return best
}

// distance is Levenshtein's, over bytes, except that appending to a costs half an
// edit: "guidance" is nearer to "guidance-scale" than to "device".
func distance(a, b string) int {
	const edit = 2
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = edit * j
	}
	for i := range len(a) {
		insert := edit
		if i == len(a)-1 {
			insert = edit / 2
		}
		diagonal := row[0]
		row[0] += edit
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace += edit
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j+1]+edit, row[j]+insert)
		}
	}
	return row[len(b)]
}
