package list

import (
	"bytes"
	"testing"
)

func TestLongYAMLIsCut(t *testing.T) {
	for _, item := range []string{"- prompt: p\n", "  - prompt: p\n"} {
		if _, added := inPieces(bytes.Repeat([]byte(item), pieceBytes/4)); len(added) < 2 {
			t.Errorf("a list of %q is not cut", item)
		}
	}
}
