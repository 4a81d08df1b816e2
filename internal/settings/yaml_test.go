package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestYAMLDropsNoText(t *testing.T) {
	for text, want := range map[string]string{
		"prompt: Press the # key":            "would lose",
		"prompt: Bus #42 turns left":         `a:1: prompt would lose "#42 turns left"`,
		"prompt: Bus # 42 turns left":        "would lose",
		"prompt: #1 bus\nseed: 1":            "would lose",
		"negative_prompt: a #ff0000 car":     "would lose",
		"prompt:\n- A car\n- Bus #42":        "would lose",
		"prompt: A long\n  bus #42\nseed: 1": "would lose",
		"output-dir: take #2":                "would lose",
		"prompt: !fast car":                  `would lose "!fast"`,

		"prompt: 'Bus #42' #43":      "=Bus #42",
		"prompt: Bus#42 # a comment": "=Bus#42",
		"prompt: >- #1\n  Bus #42":   "=Bus #42",
		"prompt: A car\n#seed: 1":    "=A car",
		"steps: 3 #35":               "=3",
		"image: a.png #old":          "=a.png",
	} {
		layer, err := ParseYAML("a", []byte(text))
		if value, ok := strings.CutPrefix(want, "="); ok && (err != nil || layer[0].Values[0] != value) || !ok && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v and %v, want %q", text, layer, err, want)
		}
	}
}

func TestWholeNumbersAsSpreadsheetsWriteThem(t *testing.T) {
	for text, want := range map[string]int{
		"1E+3": 1000, "1.20e2": 120, "7.00": 7, "9007199254740993.0": 9007199254740993,
		"1.5": -1, "1E-1": -1, "1.23457E+11": -1, "inf": -1, "NaN": -1, "1,000": -1, "1.000": -1, "0x1p4": -1,
	} {
		if got, err := ParseWhole(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d and %v, want %d", text, got, err, want)
		}
	}
}

func TestLongestPromptsCanBeReadBack(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	write := func(data string) {
		if err := os.WriteFile(name, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	resolve := func(key, value string) (Settings, error) {
		return Request{Task: Text2World, Layers: []Layer{{{Key: "prompt", Values: []string{"p"}}}, {{Key: key, Values: []string{value}}}}}.Resolve()
	}
	longest := strings.Repeat("\x01", MaxPromptBytes)
	write(longest + "a")
	for key, value := range map[string]string{"prompt": longest + "a", "negative-prompt": longest + "a", "prompt-file": name} {
		if _, err := resolve(key, value); err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") {
			t.Errorf("%s: got %v", key, err)
		}
	}
	s, err := resolve("negative-prompt", longest)
	s.Prompts = []string{longest}
	record, recordErr := s.Record(Provenance{})
	write(string(record))
	if _, readErr := ReadFile(name); err != nil || recordErr != nil || readErr != nil {
		t.Error(err, recordErr, readErr)
	}
}
