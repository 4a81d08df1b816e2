package video

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/sys/usage"
)

var (
	red    = color.NRGBA{200, 40, 30, 255}
	green  = color.NRGBA{40, 180, 60, 255}
	blue   = color.NRGBA{30, 50, 210, 255}
	yellow = color.NRGBA{220, 210, 40, 255}
	white  = color.NRGBA{255, 255, 255, 255}
	black  = color.NRGBA{0, 0, 0, 255}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fill(img draw.Image, r image.Rectangle, c color.Color) {
	draw.Draw(img, r, image.NewUniform(c), image.Point{}, draw.Src)
}

// card returns a picture whose quarters are red, green, blue and yellow, in reading order.
func card(w, h int) *image.NRGBA {
	img := imaging.New(w, h, red)
	fill(img, image.Rect(w/2, 0, w, h/2), green)
	fill(img, image.Rect(0, h/2, w/2, h), blue)
	fill(img, image.Rect(w/2, h/2, w, h), yellow)
	return img
}

// numbered returns a 96x32 picture with the bits of n as 12 stripes.
func numbered(n int) *image.NRGBA {
	img := imaging.New(96, 32, black)
	for bit := range 12 {
		if n>>bit&1 == 1 {
			fill(img, image.Rect(8*bit, 0, 8*bit+8, 32), white)
		}
	}
	return img
}

func numberOf(img *image.NRGBA) (n int) {
	for bit := range 12 {
		n |= int(img.NRGBAAt((2*bit+1)*img.Rect.Dx()/24, img.Rect.Dy()/2).G) / 128 << bit
	}
	return n
}

func numbers(frames []*image.NRGBA) (list []int) {
	for _, frame := range frames {
		list = append(list, numberOf(frame))
	}
	return list
}

func sequence(from, to int) (list []int) {
	for i := from; i < to; i++ {
		list = append(list, i)
	}
	return list
}

func encodePNG(img image.Image) []byte {
	var data bytes.Buffer
	must(0, png.Encode(&data, img))
	return data.Bytes()
}

func save(t testing.TB, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, data, 0o666))
	return path
}

func tail(t testing.TB, path string, n int, fps float64) (frames []*image.NRGBA, err error) {
	err = Tail(t.Context(), path, n, fps, func(frame *image.NRGBA) error {
		if !frame.Opaque() || frame.Rect.Min != (image.Point{}) {
			t.Errorf("a frame of %s is not opaque or not at 0,0", path)
		}
		frames = append(frames, frame)
		return nil
	})
	return frames, err
}

func lastFrame(t *testing.T, path string) *image.NRGBA {
	t.Helper()
	frames, err := tail(t, path, 1, 0)
	check(t, err)
	return frames[0]
}

func read(t *testing.T, clip *Clip, indices ...int) []*image.NRGBA {
	t.Helper()
	frames := make([]*image.NRGBA, len(indices))
	check(t, clip.Read(t.Context(), indices, func(position int, frame *image.NRGBA) error {
		frames[position] = frame
		return nil
	}))
	return frames
}

func expectNumbers(t *testing.T, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("frames %v, want %v", got, want)
	}
}

func expectColour(t *testing.T, img *image.NRGBA, x, y int, want color.NRGBA, tolerance int) {
	t.Helper()
	got := img.NRGBAAt(x, y)
	for _, d := range []int{int(got.R) - int(want.R), int(got.G) - int(want.G), int(got.B) - int(want.B)} {
		if max(d, -d) > tolerance {
			t.Errorf("pixel %d,%d is %v, want %v within %d", x, y, got, want, tolerance)
			return
		}
	}
}

// expectCard compares the sizes, and the middle of each quarter.
func expectCard(t *testing.T, got, want *image.NRGBA, tolerance int) {
	t.Helper()
	if got.Rect != want.Rect {
		t.Fatalf("size %v, want %v", got.Rect.Max, want.Rect.Max)
	}
	for quarter := range 4 {
		x, y := (1+quarter%2*2)*got.Rect.Dx()/4, (1+quarter/2*2)*got.Rect.Dy()/4
		expectColour(t, got, x, y, want.NRGBAAt(x, y), tolerance)
	}
}

func expectRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !usage.Is(err) {
		t.Fatalf("got %v, want a usage error", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}
