package tokenizer

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func openBPE(t *testing.T, path string) *BPE {
	t.Helper()
	b, err := OpenBPE(path)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// UnmarshalJSON reads a part as the files of cases have it.
func (p *Part) UnmarshalJSON(data []byte) error {
	p.Type = "text"
	return json.Unmarshal(data, &p.Text)
}

// matchBPE checks a tokenizer against a file of texts or chats, and what transformers made of them.
func matchBPE(t *testing.T, b *BPE, cases string) {
	lines, wrong := read(t, cases), 0
	if len(lines) == 0 {
		t.Fatalf("%s has no cases", cases)
	}
	for line := range bytes.Lines(lines) {
		var want struct {
			Messages  []Message
			Variables map[string]any
			Text      string
			IDs       []int
		}
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		got := b.Encode(want.Text)
		if want.Messages == nil {
			got = b.AddSpecial(got)
		} else if text, err := b.Chat(want.Messages, want.Variables); err != nil || text != want.Text {
			t.Errorf("Chat(%+q): %v\n got %+q\nwant %+q", want.Messages, err, text, want.Text)
		}
		if !slices.Equal(got, want.IDs) {
			t.Errorf("Encode(%+q)\n got %v\nwant %v", want.Text, got, want.IDs)
			wrong++
			if wrong == 5 {
				t.FailNow()
			}
		}
	}
}

func TestBPEMatchesTransformers(t *testing.T) {
	for _, form := range []string{"qwen2", "bare", "tekken", "digits"} {
		t.Run(form, func(t *testing.T) {
			folder := filepath.Join("testdata/bpe", form)
			matchBPE(t, openBPE(t, folder), filepath.Join(folder, "tokens.jsonl"))
		})
	}
}

func TestBPEMatchesTransformersOnSmolLM(t *testing.T) {
	folder := os.Getenv("COSMOS_SMOLLM")
	if folder == "" {
		t.Skip("set COSMOS_SMOLLM to a folder with HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	matchBPE(t, openBPE(t, folder), "testdata/bpe/smollm2.jsonl")
}

// edited returns a copy of a fixture in which edit has rewritten each file.
func edited(t *testing.T, form string, edit func(name, content string) string) string {
	folder := t.TempDir()
	paths, _ := filepath.Glob(filepath.Join("testdata/bpe", form, "*"))
	for _, path := range paths {
		if content := edit(filepath.Base(path), string(read(t, path))); content != "" {
			if err := os.WriteFile(filepath.Join(folder, filepath.Base(path)), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	return folder
}

func TestBPEFilesSavedOnWindows(t *testing.T) {
	for _, form := range []string{"qwen2", "bare"} {
		folder := edited(t, form, func(_, content string) string { return "\uFEFF" + strings.ReplaceAll(content, "\n", "\r\n") })
		matchBPE(t, openBPE(t, folder), filepath.Join("testdata/bpe", form, "tokens.jsonl"))
	}
}

func TestBPESpecialTokensAndDecode(t *testing.T) {
	b := openBPE(t, "testdata/bpe/qwen2/tokenizer.json")
	if id, ok := b.ID("<|im_end|>"); !ok || id != b.EOS || b.Decode([]int{-1, b.Pad, b.Size()}) != "<|endoftext|>" {
		t.Errorf("<|im_end|> is %d, with EOS %d and Pad %d", id, b.EOS, b.Pad)
	}
	if _, ok := b.ID("<|vision_start|>"); ok {
		t.Error("found a token that is not there")
	}
	const text = " A robot\r\n東京 🚗\x00\u00ad<|im_end|>"
	if got := b.Decode(b.Encode(text + "\xff")); got != text+"\uFFFD" {
		t.Errorf("came back as %q", got)
	}
}

// Work that grew with the square of these would not finish.
func TestBPELongTexts(t *testing.T) {
	for _, form := range []string{"qwen2", "tekken", "digits"} {
		b := openBPE(t, filepath.Join("testdata/bpe", form))
		for _, unit := range []string{"robot", "A", "東", " ", " \n", "1", "a ", "<|im_end|>"} {
			text := strings.Repeat(unit, 100_000/len(unit)) + "x"
			if b.Decode(b.Encode(text)) != text {
				t.Errorf("%s: a run of %q did not come back", form, unit)
			}
		}
	}
}

func TestBPERefusals(t *testing.T) {
	for _, c := range []struct{ form, file, old, new, want string }{
		{"qwen2", "tokenizer.json", "", "", "neither tokenizer.json nor vocab.json"},
		{"qwen2", "tokenizer.json", `"BPE"`, `"Unigram"`, `a "Unigram" model`},
		{"qwen2", "tokenizer.json", `"NFC"`, `"Lowercase"`, `a "Lowercase" normaliser`},
		{"qwen2", "tokenizer.json", `"Isolated"`, `"Removed"`, `"Split" pre-tokenizer`},
		{"qwen2", "tokenizer.json", `(?i:`, `((`, "the pattern"},
		{"qwen2", "tokenizer.json", `"byte_fallback":false`, `"byte_fallback":true`, "byte_fallback"},
		{"qwen2", "tokenizer.json", `"merges":[`, `"merges":["q q",`, "tokens that its vocabulary lacks"},
		{"qwen2", "tokenizer.json", `"!":`, `"!":-1`, "outside its vocabulary"},
		{"qwen2", "tokenizer.json", `}`, ``, "tokenizer.json is damaged"},
		{"qwen2", "chat_template.jinja", "", "", "chat_template.jinja is missing"},
		{"qwen2", "chat_template.jinja", "endfor", "endif", "cannot be read"},
		{"qwen2", "chat_template.jinja", "{%", "{{ raise_exception('no system') }}{%", "no system"},
		{"bare", "merges.txt", "", "", "merges.txt"},
		{"bare", "tokenizer_config.json", "", "", "tokenizer_class"},
	} {
		b, err := OpenBPE(edited(t, c.form, func(name, content string) string {
			if name == c.file && c.old == "" {
				return ""
			} else if name == c.file {
				return strings.Replace(content, c.old, c.new, 1)
			}
			return content
		}))
		if err == nil {
			_, err = b.Chat([]Message{{Role: "user"}}, nil)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
