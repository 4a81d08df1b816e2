package output

import (
	"path/filepath"
	"strings"
)

// IsStill reports whether a name ends like that of a single picture.
func IsStill(path string) bool { return formats[strings.ToLower(filepath.Ext(path))].still }

// CheckName is the part of [Check] that depends on nothing but the end of the name.
func CheckName(path string, frames int) error {
	if strings.HasSuffix(path, "/") {
		return nil
	}
	_, err := formatOf(path, frames)
	return err
}

// HasKnownEnding reports whether a name ends like that of an output that is one file.
func HasKnownEnding(path string) bool {
	_, known := formats[strings.ToLower(filepath.Ext(path))]
	return known
}
