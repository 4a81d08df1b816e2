package output

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	_ "image/png"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/sys/usage"
)

// scene is frame i of a clip with smooth colours and a white square that moves.
func scene(width, height, i int) *image.NRGBA {
	frame := image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			c := color.NRGBA{uint8(255 * x / width), uint8(255 * y / height), uint8(128 + 100*math.Sin(float64(x+y)/40)), 255}
			if x/8 == i && y < 8 {
				c = color.NRGBA{255, 255, 255, 255}
			}
			frame.SetNRGBA(x, y, c)
		}
	}
	return frame
}

func clip(width, height, frames int) (all []*image.NRGBA) {
	for i := range frames {
		all = append(all, scene(width, height, i))
	}
	return all
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, path string, opt Options, frames ...*image.NRGBA) Writer {
	t.Helper()
	w, err := Create(t.Context(), path, opt)
	check(t, err)
	t.Cleanup(w.Abort)
	for _, frame := range frames {
		check(t, w.Add(frame))
	}
	return w
}

func write(t testing.TB, path string, opt Options, frames ...*image.NRGBA) string {
	t.Helper()
	w := start(t, path, opt, frames...)
	path, err := w.Commit()
	check(t, err)
	w.Abort()
	return path
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func decode(t testing.TB, path string) image.Image {
	t.Helper()
	picture, _, err := image.Decode(bytes.NewReader(read(t, path)))
	check(t, err)
	return picture
}

// rmse is the root of the mean squared difference, in levels.
func rmse(a, b image.Image) float64 {
	if a.Bounds() != b.Bounds() {
		return math.Inf(1)
	}
	var sum float64
	for y := range a.Bounds().Dy() {
		for x := range a.Bounds().Dx() {
			p, q := color.NRGBAModel.Convert(a.At(x, y)).(color.NRGBA), color.NRGBAModel.Convert(b.At(x, y)).(color.NRGBA)
			for _, d := range []int{int(p.R) - int(q.R), int(p.G) - int(q.G), int(p.B) - int(q.B)} {
				sum += float64(d * d)
			}
		}
	}
	return math.Sqrt(sum / float64(3*a.Bounds().Dx()*a.Bounds().Dy()))
}

// wantTree compares all that lies under the working folder, hidden or not.
func wantTree(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	check(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		got = append(got, path)
		return err
	}))
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(slices.Values(got[1:])), want) {
		t.Errorf("the folder holds %q, want %q", got[1:], want)
	}
}

func wantUsage(t *testing.T, err error, words string) {
	t.Helper()
	if !usage.Is(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a usage error with %q", err, words)
	}
}

// eachFormat runs test in an empty working folder, with the end of a name in each format.
func eachFormat(t *testing.T, test func(t *testing.T, ext string)) {
	for _, ext := range []string{".png", ".JPG", ".jpeg", ".Gif", ".mp4", ".WebM", "/"} {
		t.Run(ext, func(t *testing.T) {
			if formats[strings.ToLower(ext)].installed != nil {
				needFFmpeg(t)
			}
			t.Chdir(t.TempDir())
			test(t, ext)
		})
	}
}

func TestSettingsComeBack(t *testing.T) {
	eachFormat(t, func(t *testing.T, ext string) {
		for _, settings := range []string{
			"prompt: \"雪 🙂 é; a=b # c \\n \\\\ %d $(x)\"\r\n[CHAPTER]\n\ttail \\\n\n",
			"ends: \\",
			strings.Repeat("prompt: 日本語\n", 20000), // past a JPEG segment, and the limit on one argument
			strings.Repeat("x", maxSegment-len(header)),
		} {
			got, err := Settings(write(t, "a"+ext, Options{FPS: 16, Settings: []byte(settings)}, scene(32, 16, 0)))
			if err != nil || string(got) != settings {
				t.Errorf("%d bytes %.60q came back as %d bytes %.60q, %v", len(settings), settings, len(got), got, err)
			}
		}
		if _, err := Settings(write(t, "a"+ext, Options{FPS: 16}, scene(32, 16, 0))); !errors.Is(err, ErrNoSettings) {
			t.Errorf("without settings: %v", err)
		}
	})
}

func TestSettingsOfOtherFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("text.png", []byte("hello"), 0o666))
	for _, path := range []string{"text.png", "."} {
		if _, err := Settings(path); !errors.Is(err, ErrNoSettings) {
			t.Errorf("%s: %v", path, err)
		}
	}
	_, err := Settings("missing.png")
	wantUsage(t, err, "missing.png: no such file")

	const settings = "prompt: a red kite\n"
	for _, name := range []string{"a.png", "a.jpg", "a.gif"} {
		data := read(t, write(t, name, Options{FPS: 16, Settings: []byte(settings)}, scene(8, 8, 0)))
		check(t, os.WriteFile("newer", bytes.Replace(data, []byte("version 1"), []byte("version 2"), 1), 0o666))
		_, err := Settings("newer")
		wantUsage(t, err, "newer format")
		for n := range bytes.Index(data, []byte(settings)) + len(settings) {
			check(t, os.WriteFile("cut", data[:n], 0o666))
			if got, err := Settings("cut"); !usage.Is(err) {
				t.Fatalf("%s cut to %d bytes: %q, %v", name, n, got, err)
			}
		}
	}
}

func TestNothingIsLeftWithoutCommit(t *testing.T) {
	eachFormat(t, func(t *testing.T, ext string) {
		path, opt := "new/er/a"+ext, Options{FPS: 16}
		check(t, Check(path, 1))
		wantTree(t)

		w := start(t, path, opt, scene(32, 16, 0))
		if _, err := os.Stat("new"); err == nil {
			t.Error("something is visible before Commit")
		}
		w.Abort()
		if _, err := w.Commit(); err == nil {
			t.Error("committed after Abort")
		}
		if _, err := start(t, path, opt).Commit(); err == nil {
			t.Error("committed no frames")
		}

		ctx, cancel := context.WithCancel(t.Context())
		w, err := Create(ctx, path, opt)
		check(t, err)
		check(t, w.Add(scene(32, 16, 0)))
		cancel()
		if _, err := w.Commit(); !errors.Is(err, context.Canceled) {
			t.Errorf("Commit after Ctrl-C: %v", err)
		}
		wantTree(t)
	})
}

func TestNoOverwrite(t *testing.T) {
	eachFormat(t, func(t *testing.T, ext string) {
		for _, stem := range []string{"a", "a-2", "a-3"} {
			if got := write(t, "a"+ext, Options{FPS: 16, NoOverwrite: true, Settings: []byte(stem)}, scene(32, 16, 0)); got != stem+ext {
				t.Errorf("wrote %s, want %s", got, stem+ext)
			}
		}
		if got, _ := Settings("a" + ext); string(got) != "a" {
			t.Errorf("the first output now has the settings %q", got)
		}
	})
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("file", nil, 0o666))
	for path, words := range map[string]string{
		"a.bmp":      ".jpg",
		"frames":     "/ for a folder",
		"":           "format",
		"a.PNG":      "one picture, not 5 frames",
		"file/":      "a file has that name",
		"file/a.gif": "file is not a folder",
		"file/a/":    "file is not a folder",
	} {
		wantUsage(t, Check(path, 5), words)
		_, err := Create(t.Context(), path, Options{FPS: 16, Frames: 5})
		wantUsage(t, err, words)
	}
	for _, fps := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		_, err := Create(t.Context(), "a.gif", Options{FPS: fps})
		wantUsage(t, err, "frames a second")
	}
	for path, second := range map[string]*image.NRGBA{"a.png": scene(8, 8, 1), "a.gif": scene(16, 8, 1)} {
		w := start(t, path, Options{FPS: 16}, scene(8, 8, 0))
		wantUsage(t, w.Add(second), "folder")
		_, err := w.Commit()
		wantUsage(t, err, "folder")
	}
	wantTree(t, "file")
}

func TestStills(t *testing.T) {
	t.Chdir(t.TempDir())
	want := scene(200, 120, 1)
	// JPEG halves the resolution of the colour; at quality 75 the error is above 2.5.
	for name, tolerance := range map[string]float64{"a.png": 0, "a.jpg": 2} {
		if off := rmse(decode(t, write(t, name, Options{Settings: bytes.Repeat([]byte("x"), 70000)}, want)), want); off > tolerance {
			t.Errorf("%s is off by %.2f levels", name, off)
		}
	}
}
