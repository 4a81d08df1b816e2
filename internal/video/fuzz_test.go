package video

import (
	"errors"
	"image"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video/resize"
)

func fuzzReading(f *testing.F, name string) {
	path := filepath.Join(f.TempDir(), name)
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(path, data, 0o666))
		expectFramesOrRefusal(t, path)
	})
}

// expectFramesOrRefusal checks that a small file gives one or the other, in memory that the limit on pixels bounds.
func expectFramesOrRefusal(t *testing.T, path string) {
	before := allocated()
	ReadHeader(path)
	err := readSome(t, Selection{Path: path, FPS: 16, Resample: true, MaxPixels: 1 << 14})
	if err != nil && (!usage.Is(err) || errors.Is(err, errPanic)) {
		t.Error(err)
	}
	if used := allocated() - before; used > 256<<20 {
		t.Errorf("it took %d MiB", used>>20)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func readSome(t *testing.T, s Selection) error {
	q, err := s.Open(t.Context())
	if err != nil {
		return err
	}
	defer q.Close()
	indices := q.Indices(0, min(q.Len(), 4))
	if q.DeepGrey() {
		if err := q.ReadGrey(t.Context(), indices, func(int, *image.Gray16) error { return nil }); err != nil {
			return err
		}
	}
	return q.Read(t.Context(), indices, func(_ int, frame *image.NRGBA) error {
		for _, fit := range []func(*image.NRGBA, int, int) *image.NRGBA{resize.Stretch, resize.Crop, resize.Pad} {
			if fitted := fit(frame, 8, 4); fitted.Rect != image.Rect(0, 0, 8, 4) || !frame.Opaque() {
				t.Errorf("a frame of %v became %v, or is not opaque", frame.Rect, fitted.Rect)
			}
		}
		return nil
	})
}

// addFixtures seeds a target with the pictures of tools/fixtures_pictures.py whose names have one of the parts.
func addFixtures(f *testing.F, parts ...string) {
	for _, path := range must(filepath.Glob("testdata/*.*")) {
		for _, part := range parts {
			if strings.Contains(path, part) && !strings.HasSuffix(path, ".want.png") {
				f.Add(must(os.ReadFile(path)))
			}
		}
	}
}

// FuzzPicture covers the decoders that run inside cosmos. ffmpeg would take a thousand times as long for each input.
func FuzzPicture(f *testing.F) {
	f.Setenv("PATH", "")
	for _, format := range []imaging.Format{imaging.PNG, imaging.JPEG, imaging.BMP, imaging.TIFF} {
		f.Add(encode(card(6, 4), format))
		f.Add(encode(ramp(3000).SubImage(image.Rect(0, 0, 6, 4)), format))
	}
	for _, netpbm := range []string{
		"P1\n3 2\n001\n110", "P2 1 2 15 5 15", "P3 1 1 999 1 2 3", "P4\n9 1\n\x00\x80", "P5 1 1 4095 \x08\x00", "P6\n# c\n1 1\n255\nabc",
		"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\nabcd",
	} {
		f.Add([]byte(netpbm))
	}
	addFixtures(f, "exif", "xmp", "wide-gamut", ".tiff")
	fuzzReading(f, "picture.png")
}

func FuzzAnimation(f *testing.F) {
	f.Setenv("PATH", "")
	f.Add(encode(card(6, 4), imaging.GIF))
	addFixtures(f, "animated")
	fuzzReading(f, "animation")
}

// FuzzVideo covers what cosmos makes of ffmpeg's reports on damaged files.
func FuzzVideo(f *testing.F) {
	for name, options := range map[string]string{
		"a.mp4": h264, "a.ts": h264, "a.mkv": "-c:v ffv1 -pix_fmt gray16le", "a.avi": "-c:v mjpeg", "a.y4m": "-s 4x2 -pix_fmt yuv420p",
	} {
		f.Add(must(os.ReadFile(film(f, options, name, counting(0, 4)...))))
	}
	addFixtures(f, "exif.avif")
	fuzzReading(f, "video.mp4")
}

// FuzzHeaders covers the boxes and chunks that cosmos reads without ffmpeg.
func FuzzHeaders(f *testing.F) {
	for _, name := range []string{"a.mp4", "a.mov", "a.avi"} {
		f.Add(must(os.ReadFile(film(f, h264+"-vf setsar=2", name, counting(0, 2)...))))
	}
	input := file{path: filepath.Join(f.TempDir(), "video.mp4")}
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(input.path, data, 0o666))
		if g, _ := ReadHeader(input.path); g.Size.X < 0 || g.Size.Y < 0 || !(g.Seconds >= 0 && g.Rate >= 0) {
			t.Errorf("the header gives %+v", g)
		}
		for _, name := range []string{"mov,", "avi"} {
			var info probe
			info.Format.Name = name
			input.shorterThanDeclared(info)
		}
	})
}
