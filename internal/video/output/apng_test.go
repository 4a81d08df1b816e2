package output

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPNGIsLossless(t *testing.T) {
	needFFmpeg(t)
	frames := clip(33, 17, 3)
	path := write(t, filepath.Join(t.TempDir(), "a.apng"), Options{FPS: 12.5, Settings: []byte("seed: 1\n")}, frames...)
	var want []byte
	for _, frame := range frames {
		want = appendRGB(want, frame)
	}
	if !bytes.Equal(run(t, "ffmpeg", "-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), want) {
		t.Error("ffmpeg decodes other pixels")
	}
	if stream := string(run(t, "ffprobe", "-show_streams", path)); !strings.Contains(stream, "r_frame_rate=25/2") {
		t.Errorf("the stream is %s", stream)
	}
	if id, err := Identify(path); err != nil || id.CutShort || string(id.Settings) != "seed: 1\n" {
		t.Errorf("%+v, %v", id, err)
	}
}
