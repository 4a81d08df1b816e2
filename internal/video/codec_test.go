package video

import (
	"bytes"
	"image"
	"image/color"
	"io"
	"os"
	"slices"
	"testing"
)

func TestADecodersResultIsChecked(t *testing.T) {
	const faulty format = "FAULTY"
	defer delete(codecs, faulty)
	bounds := image.Rect(0, 0, 2, 2)
	decode := func(result func() image.Image) (image.Image, error) {
		codecs[faulty] = codec{
			func(io.Reader) (image.Config, error) { return image.Config{Width: 2, Height: 2}, nil },
			func(io.Reader) (image.Image, error) { return result(), nil },
		}
		return file{name: "a.img"}.decodeAs(faulty, nil)
	}
	for name, result := range map[string]func() image.Image{
		"a panic":        func() image.Image { panic("lost") },
		"nothing":        func() image.Image { return nil },
		"too few pixels": func() image.Image { return &image.Gray{Pix: []byte{1, 2, 3}, Stride: 2, Rect: bounds} },
		"another size":   func() image.Image { return image.NewGray(image.Rect(0, 0, 3, 3)) },
	} {
		if _, err := decode(result); err == nil {
			t.Errorf("%s passed", name)
		}
	}
	pastThePalette := &image.Paletted{Pix: []byte{9, 0, 0, 0}, Stride: 2, Rect: bounds, Palette: color.Palette{red}}
	expectColour(t, toNRGBA(must(decode(func() image.Image { return pastThePalette })), faulty), 0, 0, black, 0)
}

func TestLimitsComeBeforeDecoding(t *testing.T) {
	small := encodePNG(card(48, 32))
	header := pngChunk("IHDR", []byte("\x00\x00\x3e\x80\x00\x00\x3e\x80\x08\x00\x00\x00\x00"))
	_, err := tail(t, save(t, "wide.png", slices.Concat(small[:8], header, small[pngHeaderEnd:])), 1, 0)
	expectRefusal(t, err, "16000x16000", "134 megapixels")

	long := save(t, "long.png", small)
	check(t, os.Truncate(long, 3<<30))
	_, err = tail(t, long, 1, 0)
	expectRefusal(t, err, "1 GiB")

	for _, path := range []string{save(t, "a.png", small), "testdata/animated.webp", "testdata/planar.tiff", film(t, h264, "a.mp4", card(64, 64))} {
		_, err := Selection{Path: path, FPS: 1, MaxPixels: 500}.Size(t.Context())
		expectRefusal(t, err, path, "past the limit")
	}
}

// Metadata may claim any length, which must not be allocated.
func TestMetadataCannotClaimMemory(t *testing.T) {
	tiff, small := must(os.ReadFile("testdata/wide-gamut.tiff")), encodePNG(card(4, 4))
	const huge = "\x7f\xff\xff\xf0"
	overwritten := func(at int) []byte { return slices.Concat(tiff[:at], []byte(huge), tiff[at+len(huge):]) }
	tagTable := bytes.Index(tiff, []byte("acsp")) - 36 + 128
	for name, data := range map[string][]byte{
		"a profile's tags":  overwritten(tagTable),
		"a tag's size":      overwritten(tagTable + 12),
		"a curve's points":  bytes.ReplaceAll(overwritten(bytes.Index(tiff, []byte("para"))+8), []byte("para"), []byte("curv")),
		"a chunk of a PNG":  slices.Concat(small[:pngHeaderEnd], []byte(huge+"iCCP"), small[pngHeaderEnd:]),
		"a chunk of a WebP": bytes.Replace(must(os.ReadFile("testdata/wide-gamut.webp")), []byte("ICCP"), []byte("ICCP\xf0\xff\xff\x7f"), 1),
	} {
		t.Run(name, func(t *testing.T) { expectFramesOrRefusal(t, save(t, "picture", data)) })
	}
}
