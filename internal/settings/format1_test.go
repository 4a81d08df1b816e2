package settings

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) File {
	t.Helper()
	f, err := Parse("record", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Each of these records was written by the first release, for the request in the comment above it.
// If this test fails after a default has changed, add a row to changedDefaults.
func TestRecordsOfFormat1(t *testing.T) {
	all, err := os.ReadFile("../../testdata/released/records.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(all), "---\n") {
		request, text, _ := strings.Cut(strings.TrimPrefix(document, "# "), "\n")
		file := mustParse(t, text)
		stored, err := file.Settings()
		if err != nil {
			t.Fatal(err)
		}
		if keys := mustResolve(t, file.Task, text).Differences(stored); len(keys) > 0 {
			t.Errorf("%s %s replays with another %v", file.Task, request, keys)
		}
		again := mustResolve(t, file.Task, request).WithDefaults(1)
		if keys := again.Differences(stored); len(keys) > 0 {
			t.Errorf("%s %s would be redone for its %v", file.Task, request, keys)
		}
		if got, _ := again.Format1Record(""); string(got) != text {
			t.Errorf("%s %s would not find its saved state, with:\n%s", file.Task, request, got)
		}
	}
}

func TestASettingThatARecordLacksIsZero(t *testing.T) {
	const stored = "{task: video2world, provenance: {}}"
	if s := mustResolve(t, Video2World, "resample: true", stored); s.Resample || s.Steps == 0 {
		t.Errorf("resample is %v, and steps %d", s.Resample, s.Steps)
	}
	if s := mustResolve(t, Video2World, "resample: true", "{task: video2world, format: 1}"); !s.Resample {
		t.Error("a config file was read as a record")
	}
}

func TestKeyAndDifferences(t *testing.T) {
	s := Settings{Task: Txt2Img, Prompts: []string{"a"}, Steps: 3, Guidance: 0.5, Model: "here"}
	if key := s.Key(); key != "24c582dccf19e816f7b1fe30c2b82cf439fb5e9296c3ce36e250268ecfd2b55c" {
		t.Errorf("the key is %s, so no saved state would be found", key)
	}
	other := s
	other.Threads, other.LoRAs = 3, []string{}
	if other.Key() != s.Key() {
		t.Error("the key depends on the machine or an empty list")
	}
	other.Steps, other.Guidance, other.Seed = 4, 0, 1
	if keys := s.Differences(other); other.Key() == s.Key() || !slices.Equal(keys, []string{"guidance-scale", "seed", "steps"}) {
		t.Errorf("the differences are %v", keys)
	}
}
