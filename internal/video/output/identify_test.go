package output

import (
	"bytes"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/video"
)

func TestEveryFormatIsIdentifiedAndCopiedWithNoProcess(t *testing.T) {
	old := strings.Repeat("secret: /home/me\n", 5000) // longer than a JPEG's segment
	for ending := range formats {
		t.Run(ending, func(t *testing.T) {
			path, copied := filepath.Join(t.TempDir(), "a"+ending), filepath.Join(t.TempDir(), "b"+ending)
			w, err := Create(t.Context(), path, Options{Frames: 1, Settings: []byte(old)})
			if err != nil {
				t.Skip(err) // ffmpeg is missing
			}
			_ = w.Add(imaging.New(16, 16, color.White))
			if _, err := w.Commit(); err != nil {
				t.Fatal(err)
			}
			programs := os.Getenv("PATH")
			t.Setenv("PATH", "")
			if id, err := Identify(path); err != nil || string(id.Settings) != old || id.CutShort {
				t.Fatalf("%d bytes of settings, cut short: %t (%v)", len(id.Settings), id.CutShort, err)
			}
			var data bytes.Buffer
			err = Copy(&data, path, func([]byte) ([]byte, error) { return []byte("new: 1\n"), nil })
			if err != nil || bytes.Contains(data.Bytes(), []byte("secret")) || os.WriteFile(copied, data.Bytes(), 0o666) != nil {
				t.Fatal("the copy failed, or has the old settings:", err)
			}
			if id, err := Identify(copied); err != nil || string(bytes.TrimSpace(id.Settings)) != "new: 1" {
				t.Errorf("the copy has %.40q (%v)", id.Settings, err)
			}
			t.Setenv("PATH", programs)
			if err := video.Tail(t.Context(), copied, 1, 0, func(*image.NRGBA) error { return nil }); err != nil {
				t.Error(err)
			}
			_ = os.Truncate(copied, int64(data.Len()-3))
			if id, _ := Identify(copied); !id.CutShort && ending != ".webm" { // a WebM's stamp alone tells
				t.Error("a copy that was cut short passes for whole")
			}
		})
	}
}
