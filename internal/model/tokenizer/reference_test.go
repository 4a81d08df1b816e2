package tokenizer

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// tiny is the tokenizer that tools/fixtures_tokenizer.py trains.
const tiny = "../../../testdata/tokenizer"

func TestMatchesTransformers(t *testing.T) {
	matchEachFile(t, tiny, "testdata/tokens.jsonl")
}

func TestMatchesTransformersOnOtherForms(t *testing.T) {
	for _, form := range []string{"early-4", "late-4", "no-charsmap", "added", "more-special", "spiece-added", "spiece-defaults"} {
		t.Run(form, func(t *testing.T) {
			match(t, filepath.Join("testdata", form), filepath.Join("testdata", form, "tokens.jsonl"))
		})
	}
}

func TestMatchesTransformersOnT5Small(t *testing.T) {
	dir := t5Small(t)
	matchEachFile(t, dir, filepath.Join(dir, "tokens.jsonl"))
}

func t5Small(tb testing.TB) string {
	dir := os.Getenv("COSMOS_T5_SMALL")
	if dir == "" {
		tb.Skip("set COSMOS_T5_SMALL to a folder that tools/t5_small.py has filled")
	}
	return dir
}

func matchEachFile(t *testing.T, dir, cases string) {
	for _, name := range []string{"tokenizer.json", "spiece.model"} {
		t.Run(name, func(t *testing.T) { match(t, filepath.Join(dir, name), cases) })
	}
}

// match checks the tokenizer at path against a file of texts and their ids.
func match(t *testing.T, path, cases string) {
	tok, lines, wrong := open(t, path), read(t, cases), 0
	if len(lines) == 0 {
		t.Fatalf("%s has no cases", cases)
	}
	for line := range bytes.Lines(lines) {
		var want struct {
			Text string
			IDs  []int
		}
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		if got := tok.Encode(want.Text); !slices.Equal(got, want.IDs) {
			t.Errorf("Encode(%+q)\n got %v\nwant %v", want.Text, got, want.IDs)
			wrong++
			if wrong == 5 {
				t.FailNow()
			}
		}
	}
}

func open(tb testing.TB, path string) *Tokenizer {
	tb.Helper()
	tok, err := Open(path)
	if err != nil {
		tb.Fatal(err)
	}
	return tok
}

func read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}
