package video

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAHeaderAgreesWithTheDecoder(t *testing.T) {
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip(err)
	}
	folder := t.TempDir()
	for _, c := range []struct{ name, args string }{
		{"plain.mp4", "-f lavfi -i sine -f lavfi -i testsrc=64x32:rate=10 -map 0 -map 1 -t 2 -pix_fmt yuv420p"},
		{"wide.MOV", "-f lavfi -i testsrc=64x32:rate=10 -t 2 -vf setsar=2 -movflags +faststart"},
		{"a.png", "-f lavfi -i testsrc=64x32 -frames:v 1"},
		{"a.jpg", "-f lavfi -i testsrc=32x64 -frames:v 1"},
	} {
		path := filepath.Join(folder, c.name)
		if log, err := exec.Command("ffmpeg", append(strings.Fields("-v error "+c.args), path)...).CombinedOutput(); err != nil {
			t.Fatal(string(log), err)
		}
		want, err := Selection{Path: path, FPS: 10}.Size(t.Context())
		if got, ok := ReadHeader(path); err != nil || !ok || got.Size != want || NamesMovie(path) && (got.Seconds != 2 || got.Rate != 10) {
			t.Errorf("%s: got %+v, want %v (%v)", c.name, got, want, err)
		}
	}
}
