package settings

import (
	"os"
	"path/filepath"
	"strings"
)

// Caption returns the path of the text file that has an input's name, such as road.txt for road.jpg, or "" if there is none.
func Caption(input string) string {
	input = filepath.Clean(input)
	for _, stem := range []string{strings.TrimSuffix(input, filepath.Ext(input)), input} {
		for _, extension := range []string{".txt", ".TXT", ".Txt"} {
			if info, err := os.Stat(stem + extension); err == nil && info.Mode().IsRegular() && stem+extension != input {
				return stem + extension
			}
		}
	}
	return ""
}
