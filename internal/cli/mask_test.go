package cli

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/model/weights"
	"cosmos/internal/video"
)

// inScratch moves to an empty folder, in which tiny/ is the repository's testdata.
func inScratch(t *testing.T) {
	testdata, _ := filepath.Abs("../../testdata")
	t.Setenv("COSMOS_CACHE_DIR", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Chdir(t.TempDir())
	if err := os.Symlink(testdata, "tiny"); err != nil {
		t.Fatal(err)
	}
}

// runWords runs cosmos in this process, with some words and then some whole arguments.
func runWords(t *testing.T, words string, more ...string) error {
	root := newRootCommand()
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	root.SetArgs(slices.Concat(strings.Fields(words), more, []string{"--quiet"}))
	return root.ExecuteContext(t.Context())
}

// framesOf runs cosmos, and returns the frames of its output.
func framesOf(t *testing.T, output, words string, more ...string) (frames []*image.NRGBA) {
	t.Helper()
	err := runWords(t, words+" -o "+output, more...)
	if err == nil {
		err = video.Tail(t.Context(), output, 100, 0, func(frame *image.NRGBA) error {
			frames = append(frames, frame)
			return nil
		})
	}
	if err != nil {
		t.Fatal(words, ": ", err)
	}
	return frames
}

// saveClip writes the frames that paint returns to a folder.
func saveClip(t *testing.T, folder string, n int, paint func(i int) *image.NRGBA) (frames []*image.NRGBA) {
	_ = os.Mkdir(folder, 0o777)
	for i := range n {
		frames = append(frames, paint(i))
		if err := imaging.Save(frames[i], fmt.Sprintf("%s/%d.png", folder, i)); err != nil {
			t.Fatal(err)
		}
	}
	return frames
}

func withBox(frame *image.NRGBA, box image.Rectangle, c color.Color) *image.NRGBA {
	draw.Draw(frame, box, image.NewUniform(c), image.Point{}, draw.Src)
	return frame
}

func TestAMaskKeepsTheSourcesPixels(t *testing.T) {
	inScratch(t)
	source := saveClip(t, "source", 7, func(i int) *image.NRGBA {
		frame := imaging.New(35, 33, color.White)
		for at := range frame.Pix {
			if at%4 != 3 {
				frame.Pix[at] = uint8(at*at/7 + 31*i)
			}
		}
		return frame
	})
	mask := saveClip(t, "mask", 7, func(i int) *image.NRGBA {
		return withBox(imaging.New(35, 33, color.Black), image.Rect(3+2*i, 5, 14+2*i, 30), color.White)
	})
	const picture, clip = " --init-image source/0.png --mask mask/0.png", " --mask mask --chunk-frames 5 --cond-frames 1"
	for i, job := range []string{
		"txt2img --model tiny/models" + picture,
		"txt2img --model tiny/models/anima" + picture,
		"txt2img --model tiny/cosmos3/nano" + picture,
		"text2world --model tiny/models --init-video source" + clip,
		"video2world --model tiny/models/predict25 --init-video source" + clip,
		"text2world --model tiny/cosmos3/nano --init-video source" + clip,
		"transfer --model tiny/cosmos3/nano --control edge --video source" + clip,
	} {
		frames, ending := len(source), ".apng"
		if strings.HasSuffix(job, picture) {
			frames, ending = 1, ".png"
		}
		made := framesOf(t, fmt.Sprint(i, ending), "gen "+job+" rain --width 32 --height 32 --source-size --steps 2 --save-latents "+fmt.Sprint(i, ".safetensors"))
		if len(made) != frames || made[0].Rect != source[0].Rect {
			t.Fatalf("%s gives %d frames of %v", job, len(made), made[0].Rect)
		}
		for k, frame := range made {
			for at := 0; at < len(frame.Pix); at += 4 {
				if same, kept := slices.Equal(frame.Pix[at:at+4], source[k].Pix[at:at+4]), mask[k].Pix[at] == 0; same != kept {
					t.Fatalf("%s: pixel %d of frame %d is the source's: %v", job, at/4, k, same)
				}
			}
		}
		if decoded := framesOf(t, "decoded"+ending, fmt.Sprint("decode ", i, ".safetensors")); !reflect.DeepEqual(decoded, made) {
			t.Errorf("%s: its latents decode to other pixels", job)
		}
	}

	if again := framesOf(t, "again.apng", "gen transfer --config 6.apng"); !reflect.DeepEqual(again, framesOf(t, "decoded.apng", "decode 6.safetensors")) {
		t.Error("the record replays to other pixels")
	}
	saveClip(t, "mask", 1, func(int) *image.NRGBA { return mask[1] })
	for _, command := range []string{"decode 6.safetensors", "gen transfer --config 6.apng"} {
		if err := runWords(t, command+" -o changed.apng"); err == nil || !strings.Contains(err.Error(), "or another") {
			t.Errorf("%s with a changed mask: %v", command, err)
		}
	}
}

// The model must see what is kept, and not only have it pasted over its result.
func TestKeptLatentsDoNotDependOnTheSeed(t *testing.T) {
	inScratch(t)
	saveClip(t, "mask", 1, func(int) *image.NRGBA {
		return withBox(imaging.New(48, 32, color.Black), image.Rect(15, 0, 17, 8), color.White)
	})
	var latents [2][]float32
	for seed := range latents {
		framesOf(t, "a.png", fmt.Sprint("gen txt2img rain --model tiny/models/anima --init-image tiny/frames/f4.png --mask mask/0.png ",
			"--width 48 --height 32 --steps 2 --save-latents a.safetensors --seed ", seed))
		file, err := weights.Open("a.safetensors")
		if err != nil {
			t.Fatal(err)
		}
		all, _ := file.Tensor("latents")
		latents[seed] = slices.Clone(all.Floats()[:6*4]) // one channel
		file.Close()
	}
	for i := range latents[0] {
		if d := latents[0][i] - latents[1][i]; (max(d, -d) > 1e-4) != (i == 1 || i == 2) {
			t.Errorf("latent %d differs by %g", i, d)
		}
	}
}

// The demo model redraws a red square, which moves a pixel a frame, beside a green one that a mask keeps.
func TestTheDemoRedrawsFrameForFrame(t *testing.T) {
	inScratch(t)
	const frames = 22 // which is not 4k+1, and takes two chunks
	kept := image.Rect(42, 42, 58, 58)
	source := saveClip(t, "source", frames, func(i int) *image.NRGBA {
		frame := withBox(imaging.New(64, 64, color.Gray{20}), image.Rect(6+i, 8, 24+i, 26), color.NRGBA{230, 40, 40, 255})
		return withBox(frame, kept, color.NRGBA{40, 200, 60, 255})
	})
	saveClip(t, "mask", 1, func(int) *image.NRGBA { return withBox(imaging.New(64, 64, color.White), kept.Inset(-2), color.Black) })
	made := framesOf(t, "a.apng", "gen text2world --model demo --init-video source --mask mask/0.png --steps 8 --strength 0.4", "a red square moving right")
	if len(made) != frames {
		t.Fatalf("%d frames", len(made))
	}
	for i, frame := range made {
		sum, n := 0, 0
		for y := range 36 {
			for x := range 64 {
				if frame.NRGBAAt(x, y).R > 128 {
					sum, n = sum+x, n+1
				}
			}
		}
		if off := float64(sum)/float64(n) - (14.5 + float64(i)); !(max(off, -off) < 1) {
			t.Errorf("in frame %d the square is %.1f pixels from the source's", i, off)
		}
		if reflect.DeepEqual(frame, source[i]) || !reflect.DeepEqual(imaging.Crop(frame, kept), imaging.Crop(source[i], kept)) {
			t.Errorf("frame %d was not redrawn, or its green square was", i)
		}
	}
}
