package video

import (
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/disintegration/imaging"
)

// tools/fixtures_pictures.py writes each picture beside what a viewer shows of it, with the frames one below another.
func TestPicturesComeOutAsAViewerShowsThem(t *testing.T) {
	wanted := must(filepath.Glob("testdata/*.want.png"))
	if len(wanted) == 0 {
		t.Fatal("no fixtures")
	}
	for _, wantPath := range wanted {
		path := strings.TrimSuffix(wantPath, ".want.png")
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			clip, err := Open(t.Context(), path)
			var frames []*image.NRGBA
			if err == nil {
				err = clip.Read(t.Context(), must(clip.All()), func(_ int, frame *image.NRGBA) error {
					frames = append(frames, frame)
					return nil
				})
			}
			if err != nil && strings.Contains(err.Error(), "install ffmpeg") {
				t.Skip(err)
			}
			check(t, err)
			want, size := must(imaging.Open(wantPath)), frames[0].Rect.Size()
			if want.Bounds().Size() != image.Pt(size.X, size.Y*len(frames)) {
				t.Fatalf("%d frames of %v", len(frames), size)
			}
			for i, frame := range frames {
				// Two levels: the libraries round YCbCr and colour profiles differently.
				expectCard(t, frame, imaging.Crop(want, frame.Rect.Add(image.Pt(0, i*size.Y))), 2)
			}
		})
	}
}

func TestPlainReadingAppliesOnlyEXIF(t *testing.T) {
	for _, name := range []string{"wide-gamut.png", "xmp.png", "xmp.jpg", "exif-as-text.png"} {
		clip := must(Selection{Path: "testdata/" + name, Plain: true}.Open(t.Context())).Clip
		expectCard(t, read(t, clip, 0)[0], card(32, 16), 2)
	}
}

func TestAnimatedWebPHasTimes(t *testing.T) {
	clip := must(Open(t.Context(), "testdata/animated.webp"))
	if clip.Time(2) != 0.1 || clip.Rate() != 20 {
		t.Errorf("frame 2 is at %v s, at %v a second", clip.Time(2), clip.Rate())
	}
	data := must(os.ReadFile("testdata/animated.webp"))
	_, err := tail(t, save(t, "cut.webp", data[:len(data)-20]), 1, 0)
	expectRefusal(t, err, "cut.webp")
}

func TestWhatCannotBeShownIsRefusedByName(t *testing.T) {
	for name, kind := range map[string]string{"clear.avif": "AVIF", "jpeg.tiff": "TIFF with JPEG compression", "cmyk.tiff": "CMYK"} {
		_, err := tail(t, "testdata/"+name, 1, 0)
		expectRefusal(t, err, name, kind)
	}
}
