package tokenizer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/sys/usage"
)

// folder makes a folder of files, given as name, content, name, content, ...
func folder(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func tinyFile(tb testing.TB, name string) string { return string(read(tb, filepath.Join(tiny, name))) }

func wantRefusal(t *testing.T, path string, parts ...string) {
	t.Helper()
	_, err := Open(path)
	if !usage.Is(err) {
		t.Fatalf("got %v, want a usage error with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not say %q", err, part)
		}
	}
}

func TestOpenGoesByContent(t *testing.T) {
	dir := folder(t,
		"a.model", "\uFEFF\r\n"+tinyFile(t, "tokenizer.json"),
		"b.json", tinyFile(t, "spiece.model"),
		"tokenizer_config.json", "\uFEFF"+tinyFile(t, "tokenizer_config.json"))
	match(t, filepath.Join(dir, "a.model"), "testdata/tokens.jsonl")
	match(t, filepath.Join(dir, "b.json"), "testdata/tokens.jsonl")
}

func TestTokenizerJSONNeedsNoConfig(t *testing.T) {
	match(t, folder(t, "tokenizer.json", tinyFile(t, "tokenizer.json"), "spiece.model", "unread"), "testdata/tokens.jsonl")
}

func TestBadVocabularyIsNamed(t *testing.T) {
	const model = `"model": {"unk_id": 0, "vocab": [["<unk>", 0]]}`
	spiece := tinyFile(t, "spiece.model")
	for _, c := range []struct{ content, want string }{
		{"", "is empty"},
		{"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"},
		{"<!DOCTYPE html>", "is not a tokenizer"},
		{strings.Repeat("\x00", maxFileBytes+1), "too large"},
		{`{"model": x}`, "is damaged"},
		{`{"extra_ids": 100}`, "holds no vocabulary"},
		{`{"model": {"type": "BPE", "vocab": {"a": 0}}}`, `"BPE" model`},
		{`{"model": {"vocab": {"a": 0}}}`, "Vocab"},
		{`{"model": {"byte_fallback": true}}`, "byte_fallback"},
		{`{"model": {"unk_id": 0, "vocab": [[0, "a"]]}}`, "entry 0"},
		{`{"model": {"unk_id": null, "vocab": [["a", 0]]}}`, "no <unk>"},
		{`{"model": {"unk_id": 1, "vocab": [["a", 0]]}}`, "no <unk>"},
		{`{"added_tokens": ["` + strings.Repeat("a", maxTokenBytes+1) + `"], ` + model + `}`, "over 512 bytes"},
		{`{"normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}]}, ` + model + `}`, `"Lowercase"`},
		{`{"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": " "}, ` + model + `}`, `"Replace"`},
		{`{"pre_tokenizer": {"type": "ByteLevel"}, ` + model + `}`, `"ByteLevel"`},
		{`{"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/P///w=="}, ` + model + `}`, "character map"},
		// A second trainer_spec overrides the fields of the first.
		{spiece + "\x12\x02\x18\x02", `"BPE" model`},
		{spiece + "\x12\x03\x98\x02\x01", "byte_fallback"},
		{spiece + "\x00", "damaged SentencePiece model"},
	} {
		t.Run(c.want, func(t *testing.T) {
			dir := folder(t, "tokenizer.json", c.content)
			wantRefusal(t, dir, filepath.Join(dir, "tokenizer.json")+" ", c.want)
		})
	}
}

func TestBadConfigIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		``:                               "is empty",
		`{"extra_ids": 1`:                "cut short",
		`{"extra_ids": 2000000000}`:      "2000000000 extra_ids",
		`{"extra_ids": -1}`:              "-1 extra_ids",
		`{"extra_ids": "many"}`:          "extra_ids",
		`{"eos_token": ""}`:              "eos_token",
		`{"split_special_tokens": true}`: "split_special_tokens",
	} {
		dir := folder(t, "spiece.model", tinyFile(t, "spiece.model"), "tokenizer_config.json", content)
		wantRefusal(t, dir, "tokenizer_config.json ", want)
	}
}

func TestMissingFilesAreNamed(t *testing.T) {
	dir := folder(t)
	wantRefusal(t, dir, dir, "neither tokenizer.json nor spiece.model")
	wantRefusal(t, filepath.Join(dir, "gone"), "gone: no such file")
}

func TestEveryCutIsNamed(t *testing.T) {
	for name, stride := range map[string]int{"spiece.model": 1, "tokenizer.json": 13} {
		data := read(t, filepath.Join(tiny, name))
		for n := 3; n < len(data)-1; n += stride {
			if _, err := parseVocabulary(data[:n]); err == nil || !strings.Contains(err.Error(), "cut short") {
				t.Fatalf("%d bytes of %s: got %v", n, name, err)
			}
		}
	}
}
