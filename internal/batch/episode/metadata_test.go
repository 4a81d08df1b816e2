package episode

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// tables all give day/a.mp4 one caption.
var tables = [][2]string{
	{"metadata.jsonl", `{"file_name": "day/a.mp4", "text": "A car, red", "seed": 1}` + "\n"},
	{"metadata.jsonl", "\uFEFF\r\n" + `{"Video File Name": "./day\\a.mp4", "Caption": ["A car, red", "A van"]}` + "\r\n"},
	{"day/metadata.jsonl", `[{"file_name": "b.mp4"}, {"file_name": "a.mp4", "prompt": "A car, red"}]`},
	{"metadata.csv", "file_name,text\nday/a.mp4,\"A car, red\"\n"},
	{"day/Metadata.CSV", "\uFEFFMy captions\r\n\r\nCaption; File Name;\r\n;;\r\nA car, red; a.mp4;\r\n"},
	{"metadata.csv", "\tvideo\tprompt\r0\tday/a.mp4\tA car, red"},
}

func TestCaptionsInATable(t *testing.T) {
	for _, table := range tables {
		root := t.TempDir()
		for name, text := range map[string]string{table[0]: table[1], "day/a.mp4": "", "day/a.txt": " \n", "day/b.mp4": "", "day/b.txt": "Its own", "day/c.mp4": ""} {
			write(t, root, name, text)
		}
		var got []string
		for _, e := range walk(t, root, Options{}) {
			got = append(got, e.Caption)
		}
		if strings.Join(got, "|") != "A car, red|Its own|" {
			t.Errorf("%q gives %q", table, got)
		}
	}
}

func TestATableThatCannotBeTrusted(t *testing.T) {
	for _, c := range [][3]string{
		{"metadata.csv", "file_name,text\na.mp4,A car, red\n", "more cells at line 2"},
		{"metadata.csv", "file_name,text\na.mp4,A car\na.mp4,A van\n", "different captions"},
		{"metadata.csv", "file_name,text\na.mp4,Caf\xe9\n", "not UTF-8"},
		{"metadata.jsonl", "{}\n{'file_name': 'a.mp4'}\n", "not JSON at line 2"},
		{"metadata.jsonl", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
	} {
		root := t.TempDir()
		write(t, root, c[0], c[1])
		write(t, root, "a.mp4", "")
		if e := walk(t, root, Options{})[0]; e.CaptionErr == nil || !strings.Contains(e.CaptionErr.Error(), c[2]) {
			t.Errorf("%q gives %q (%v)", c[1], e.Caption, e.CaptionErr)
		}
	}
}

func FuzzMetadata(f *testing.F) {
	for _, table := range tables {
		f.Add([]byte(table[1]))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, name := range []string{"metadata.jsonl", "metadata.csv"} {
			m := &metadata{path: name, captions: map[string]string{}, conflicts: map[string]bool{}}
			if m.parse(text) != nil {
				continue
			}
			for _, caption := range m.captions {
				if caption == "" || !utf8.ValidString(caption) || strings.Contains(caption, "\x00") {
					t.Errorf("%s has the caption %q", name, caption)
				}
			}
		}
	})
}
