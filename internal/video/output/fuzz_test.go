package output

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video/ffmpeg"
)

// FuzzRecord covers the readers of the settings inside a file, which any file in an output's place goes through.
func FuzzRecord(f *testing.F) {
	dir := f.TempDir()
	names := []string{"a.png", "a.jpg", "a.gif", "a.apng"}
	if ffmpeg.Find("ffmpeg", "") == nil {
		names = append(names, "a.mp4", "a.webm")
	}
	for _, name := range names {
		f.Add(read(f, write(f, filepath.Join(dir, name), Options{FPS: 1, Settings: []byte("seed: 1\n")}, scene(2, 2, 0))))
	}
	f.Setenv("PATH", "")
	path := filepath.Join(dir, "000000.png")
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(path, data, 0o666))
		settings, err := Settings(path)
		if err != nil && !usage.Is(err) {
			t.Error(err)
		}
		if id, unknown := Identify(path); err == nil && (unknown != nil || !bytes.Equal(id.Settings, settings) || !IsOurs(path)) {
			t.Errorf("the settings are %q, but the identity has %q (%v)", settings, id.Settings, unknown)
		}
		HasFrames(dir, 1)
		_ = Copy(io.Discard, path, func(settings []byte) ([]byte, error) { return settings, nil })
	})
}
