package settings

import (
	"os"
	"strings"
	"testing"
)

// Each line has a request, and the start of its [Settings.Key] in the second release.
// If this test fails after a default has changed, add a row to changedDefaults.
func TestDefaultsOfVersion2(t *testing.T) {
	all, err := os.ReadFile("../../testdata/released/defaults2.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(all)) {
		parts := strings.SplitN(strings.TrimSpace(line), " ", 3)
		key, task, request := parts[0], Task(parts[1]), parts[2]
		if s := mustResolve(t, task, request).WithDefaults(2); !strings.HasPrefix(s.Key(), key) {
			t.Errorf("an upgrade would redo %s %s", task, request)
		}
	}
}

func TestRecordsHaveTheVersionOfTheirDefaults(t *testing.T) {
	now, _ := Defaults(Txt2Img).Record(Provenance{})
	resumed, _ := Defaults(Txt2Img).PublicRecord(Provenance{Defaults: 1})
	for text, want := range map[string]int{
		"{provenance: {}}": 1, "{format: 2, provenance: {}}": 2, string(now): DefaultsVersion, string(resumed): 1,
	} {
		if got := mustParse(t, text).DefaultsVersion(); got != want {
			t.Errorf("version %d, not %d, for %s", got, want, text)
		}
	}
}

func TestChangedDefaultsAreUndoneNewestFirst(t *testing.T) {
	newest := DefaultsVersion
	for i, changed := range changedDefaults {
		if changed.since > newest {
			t.Errorf("row %d, of version %d, is out of order", i, changed.since)
		}
		newest = changed.since
	}
}
