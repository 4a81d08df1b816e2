package tokenizer

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSizeAndUnknown(t *testing.T) {
	// 189 pieces, then extra ids and added tokens.
	for path, want := range map[string]int{tiny: 197, "testdata/added": 203, "testdata/spiece-defaults": 289} {
		if tok := open(t, path); tok.Size() != want || tok.Unknown() != 2 {
			t.Errorf("%s: size %d and <unk> %d, want %d and 2", path, tok.Size(), tok.Unknown(), want)
		}
	}
}

func TestDecode(t *testing.T) {
	tok := open(t, tiny)
	for text, want := range map[string]string{
		"":                          "",
		"A robot drives in the fog": "A robot drives in the fog",
		" ﬁne\r\nrain ":             "fine rain",
		"a 東京 car</s>":              "a <unk> car</s>",
	} {
		if got := tok.Decode(tok.Encode(text)); got != want {
			t.Errorf("%q came back as %q, want %q", text, got, want)
		}
	}
	if got := tok.Decode([]int{-1, 0, tok.Size()}); got != "<pad>" {
		t.Errorf("ids outside the vocabulary gave %q", got)
	}
}

func TestLost(t *testing.T) {
	tok := open(t, tiny)
	for text, want := range map[string]struct {
		characters string
		share      float64
	}{
		"":            {"", 0},
		"A ﬁne <unk>": {"", 0},
		"東京東。":        {"東京。", 1},
		"a 東car京 東\n": {"東京", 3.0 / 7},
	} {
		if characters, share := tok.Lost(text); strings.Join(characters, "") != want.characters || share != want.share {
			t.Errorf("%q loses %q, a share of %v; want %v", text, characters, share, want)
		}
	}
}

func TestInvalidUTF8IsTheReplacementCharacter(t *testing.T) {
	tok := open(t, tiny)
	if got, want := tok.Encode("a\xffcar\xe2\x96"), tok.Encode("a\uFFFDcar\uFFFD"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Work that grew with the square of these would not finish.
func TestLongTexts(t *testing.T) {
	const n = 200_000
	tok := open(t, "testdata/added")
	for unit, want := range map[string]int{"東": 3, "\u0301": 3, "🇩": 3, " ": 1, "<pad>": n + 1, "<left> <right> ": 2*n + 1} {
		if got := len(tok.Encode(strings.Repeat(unit, n))); got != want {
			t.Errorf("%d times %q gave %d ids, want %d", n, unit, got, want)
		}
	}
}

func TestUnigramTakesTheBestSum(t *testing.T) {
	u := newUnigram([]piece{{"?", 0}, {"a", -1}, {"b", -1}, {"c", -5}, {"ab", -2}, {"bc", -3}}, 0)
	for word, want := range map[string][]int{
		"abc":  {1, 5}, // not the greedy ab, c
		"ab":   {4},    // ties with a, b
		"xyaz": {0, 1, 0},
	} {
		if got := u.encode(nil, word, func(string) {}); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", word, got, want)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	dir := t5Small(b)
	for _, name := range []string{"tokenizer.json", "spiece.model"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				open(b, filepath.Join(dir, name))
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	tok, text := open(b, t5Small(b)), strings.Repeat("A robot arm lifts a cup while rain falls on parked cars. ", 30)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		tok.Encode(text)
	}
}
