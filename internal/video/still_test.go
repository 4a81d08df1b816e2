package video

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/sys/usage"
)

func encode(img image.Image, format imaging.Format) []byte {
	var data bytes.Buffer
	must(0, imaging.Encode(&data, img, format))
	return data.Bytes()
}

const pngHeaderEnd = 33

func TestFormatComesFromContent(t *testing.T) {
	for format, tolerance := range map[imaging.Format]int{imaging.PNG: 0, imaging.BMP: 0, imaging.TIFF: 0, imaging.JPEG: 2} {
		expectCard(t, lastFrame(t, save(t, "misnamed.mp4", encode(card(48, 32), format))), card(48, 32), tolerance)
	}
}

func TestEXIFOrientation(t *testing.T) {
	// The quarters of a card once upright, from the EXIF standard's table of where row 0 and column 0 go.
	want := [][4]color.NRGBA{
		{red, green, blue, yellow}, {green, red, yellow, blue}, {yellow, blue, green, red}, {blue, yellow, red, green},
		{red, blue, green, yellow}, {blue, red, yellow, green}, {yellow, green, blue, red}, {green, yellow, red, blue},
	}
	segment := func(data string) []byte { return append([]byte{0xff, 0xe1, 0, byte(len(data) + 2)}, data...) }
	for i, quarters := range want {
		code := string(rune(i + 1))
		big := "MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + code + "\x00\x00"
		little := "II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00" + code + "\x00\x00\x00"
		for name, data := range map[string][]byte{
			"JPEG with XMP first": slices.Insert(encode(card(64, 32), imaging.JPEG), 2, append(segment("XMP"), segment("Exif\x00\x00"+big)...)...),
			"PNG":                 slices.Insert(encodePNG(card(64, 32)), pngHeaderEnd, pngChunk("eXIf", []byte(little))...),
		} {
			t.Run(fmt.Sprint(name, i+1), func(t *testing.T) {
				frame := lastFrame(t, save(t, "photo", data))
				w, h := frame.Rect.Dx(), frame.Rect.Dy()
				if (h > w) != (i >= 4) {
					t.Errorf("size %dx%d", w, h)
				}
				for q, colour := range quarters {
					expectColour(t, frame, q%2*(w-1), q/2*(h-1), colour, 3)
				}
			})
		}
	}
}

func TestPixelFormats(t *testing.T) {
	deep := image.NewGray16(image.Rect(0, 0, 1, 1))
	deep.SetGray16(0, 0, color.Gray16{100 * 257})
	for name, c := range map[string]struct {
		img  image.Image
		want color.NRGBA
	}{
		"16 bits":    {deep, color.NRGBA{100, 100, 100, 255}},
		"clear":      {imaging.New(1, 1, color.NRGBA{10, 20, 30, 0}), white},
		"part clear": {imaging.New(1, 1, color.NRGBA{0, 100, 255, 51}), color.NRGBA{204, 224, 255, 255}},
	} {
		t.Run(name, func(t *testing.T) { expectColour(t, overWhite(toNRGBA(c.img, formatTIFF)), 0, 0, c.want, 0) })
	}
}

func TestChromaIsInterpolated(t *testing.T) {
	img := image.NewYCbCr(image.Rect(0, 0, 4, 4), image.YCbCrSubsampleRatio420)
	img.Y, img.Cb, img.Cr = bytes.Repeat([]byte{100}, 16), bytes.Repeat([]byte{128}, 4), []byte{128, 128, 128, 192}
	frame := toNRGBA(img, formatJPEG)
	// Along the diagonal the last sample weighs 0, 1/16, 9/16 and 1.
	for i, cr := range []uint8{128, 132, 164, 192} {
		expectColour(t, frame, i, i, color.NRGBAModel.Convert(color.YCbCr{100, 128, cr}).(color.NRGBA), 1)
	}
}

func TestBadStillsAreRefused(t *testing.T) {
	good := encodePNG(card(48, 32))
	huge := pngChunk("IHDR", []byte("\x00\x00\xea\x60\x00\x00\xea\x60\x08\x02\x00\x00\x00"))
	for cause, data := range map[string][]byte{
		"empty":       nil,
		"cut short":   good[:len(good)/2],
		"60000x60000": slices.Concat(good[:8], huge, good[pngHeaderEnd:]),
		"HEIC":        []byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00"),
	} {
		_, err := tail(t, save(t, "bad.png", data), 1, 0)
		expectRefusal(t, err, "bad.png", cause)
	}
	_, err := tail(t, filepath.Join(t.TempDir(), "gone.png"), 1, 0)
	expectRefusal(t, err, "gone.png", "no such file")
}

// Whatever byte is wrong, the result is a frame or a refusal.
func TestDamageNeverPanics(t *testing.T) {
	t.Setenv("PATH", "") // Asking ffmpeg about each would take minutes.
	for _, format := range []imaging.Format{imaging.PNG, imaging.JPEG, imaging.GIF, imaging.BMP, imaging.TIFF} {
		good := encode(card(4, 2), format)
		path := save(t, "picture", good)
		for i := range good {
			if i > 64 && i%7 != 0 && !*everyCase {
				continue
			}
			flipped := slices.Clone(good)
			flipped[i] ^= 0x11
			for _, data := range [][]byte{good[:i], flipped} {
				check(t, os.WriteFile(path, data, 0o666))
				if _, err := tail(t, path, 1, 0); err != nil && !usage.Is(err) {
					t.Errorf("%v, byte %d: %v", format, i, err)
				}
			}
		}
	}
}

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, data []byte) { check(t, os.WriteFile(filepath.Join(dir, name), data, 0o666)) }
	names := []string{"f.png", "f 2.png", "f1.png", "F2.PNG", "f003.jpg", "f10", "f10_9.png", "f10_10.png", "f99999999999999999999.png"}
	for i, name := range names {
		write(name, encodePNG(numbered(i)))
	}
	write("._f1.png", []byte("a resource fork"))
	write("notes.txt", []byte("BMW on the left"))
	check(t, os.Mkdir(filepath.Join(dir, "thumbnails.png"), 0o777))
	expectNumbers(t, numbers(must(tail(t, dir, 99, 16))), sequence(0, len(names)))

	write("a.png", []byte("not a picture"))
	expectNumbers(t, numbers(must(tail(t, dir, 2, 0))), []int{7, 8})
	_, err := tail(t, dir, 99, 0)
	expectRefusal(t, err, "a.png", "cannot decode")

	_, err = Open(t.Context(), t.TempDir())
	expectRefusal(t, err, "no pictures")
}

func TestStreamLeavesNoFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	clip := must(OpenStream(t.Context(), "input", bytes.NewReader(encodePNG(numbered(7)))))
	expectNumbers(t, numbers(read(t, clip, 0, 0)), []int{7, 7})
	check(t, clip.Close())

	_, err := OpenStream(t.Context(), "input", bytes.NewReader(nil))
	expectRefusal(t, err, "input is empty")

	ctx, cancel := context.WithCancel(t.Context())
	stalled, w := io.Pipe()
	defer w.Close()
	cancel()
	if _, err := OpenStream(ctx, "input", stalled); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled read returned %v", err)
	}
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
