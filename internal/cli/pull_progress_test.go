package cli

import (
	"strings"
	"testing"
	"time"
)

func TestDownloadMeterWritesSparseLines(t *testing.T) {
	var out strings.Builder
	var now time.Time
	m := newDownloadMeter(&out)
	m.now = func() time.Time { return now }
	m.Begin("a/b", 2e9)
	for range 2000 {
		now = now.Add(10 * time.Millisecond)
		m.Advance(1e6)
	}
	m.End()
	want := "downloading 2.0 GB of a/b\n500 MB of 2.0 GB, 15s left\n1.0 GB of 2.0 GB, 10s left\n1.5 GB of 2.0 GB, 5s left\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestDownloadMeterClearsItsBar(t *testing.T) {
	var out strings.Builder
	m := newDownloadMeter(&out)
	m.terminal = true
	m.Begin("a/b", 1000)
	m.Advance(400)
	m.Note("waiting")
	m.End()
	if got := out.String(); !strings.Contains(got, "40%") || !strings.Contains(got, " \rwaiting\n") || !strings.HasSuffix(got, "\r") {
		t.Errorf("got %q", got)
	}
}
