package usage

// Nearest returns the choice that the fewest edits turn word into.
func Nearest(word string, choices []string) string {
	const longest = 64 // beyond any name; keeps a pasted paragraph cheap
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
