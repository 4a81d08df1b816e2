package output

import (
	"image"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
)

func noise(width, height int) *image.NRGBA {
	frame := image.NewNRGBA(image.Rect(0, 0, width, height))
	random := rand.New(rand.NewPCG(1, 2))
	for i := range frame.Pix {
		// Few levels, so that the PNG filter meets ties; the extremes, so that it wraps.
		frame.Pix[i] = uint8(random.IntN(8) - 4)
		if i%4 == 3 {
			frame.Pix[i] = 255
		}
	}
	return frame
}

func TestFolderKeepsEveryPixel(t *testing.T) {
	t.Chdir(t.TempDir())
	want := append(clip(40, 24, 9), noise(1, 1), noise(1, 7), noise(37, 29), noise(50, 50).SubImage(image.Rect(0, 0, 9, 9)).(*image.NRGBA))
	w := start(t, "out/", Options{})
	for _, frame := range want {
		reused := *frame
		reused.Pix = append([]byte(nil), frame.Pix...)
		check(t, w.Add(&reused))
		clear(reused.Pix)
	}
	_, err := w.Commit()
	check(t, err)
	for i, frame := range want {
		if off := rmse(decode(t, "out/"+frameName(i)), frame); off != 0 {
			t.Errorf("frame %d is off by %g", i, off)
		}
	}
}

func TestShorterRunReplacesLonger(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "out/", Options{}, clip(40, 8, 4)...)
	for _, name := range []string{"notes.txt", "1.png", "000003.jpg", "0000003.png"} {
		check(t, os.WriteFile("out/"+name, nil, 0o666))
	}
	others := []string{"out", "out/notes.txt", "out/1.png", "out/000003.jpg", "out/0000003.png"}

	start(t, "out", Options{}, scene(8, 8, 0)).Abort()
	wantTree(t, append(others, "out/000000.png", "out/000001.png", "out/000002.png", "out/000003.png")...)

	write(t, "out", Options{}, clip(16, 8, 2)...)
	wantTree(t, append(others, "out/000000.png", "out/000001.png")...)
	if rmse(decode(t, "out/000001.png"), scene(16, 8, 1)) != 0 {
		t.Error("frame 1 is not the new one")
	}
}

func TestUsersNumberedPicturesAreSafe(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "out/000007.png", Options{Settings: []byte("seed: 7")}, scene(8, 8, 0))
	wantUsage(t, Check("out", 1), "out/000007.png is not a frame")
	wantTree(t, "out", "out/000007.png")
}

func TestFolderMadeDuringTheRun(t *testing.T) {
	t.Chdir(t.TempDir())
	w := start(t, "out/", Options{}, scene(8, 8, 0))
	check(t, os.Mkdir("out", 0o777))
	check(t, os.WriteFile("out/latents", nil, 0o666))
	_, err := w.Commit()
	check(t, err)
	wantTree(t, "out", "out/000000.png", "out/latents")
}

func TestRunsIntoOneFolderDoNotMix(t *testing.T) {
	t.Chdir(t.TempDir())
	var writers []Writer
	for n := 1; n <= 6; n++ {
		writers = append(writers, start(t, "out/", Options{}, clip(n, 1, n)...))
	}
	var all sync.WaitGroup
	for _, w := range writers {
		all.Go(func() {
			if _, err := w.Commit(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	entries, err := os.ReadDir("out")
	check(t, err)
	for i := range entries {
		if n := decode(t, "out/"+frameName(i)).Bounds().Dx(); n != len(entries) {
			t.Errorf("frame %d of %d is from the run of %d", i, len(entries), n)
		}
	}
}

func BenchmarkFolder1080p(b *testing.B) {
	frame := scene(1920, 1080, 0)
	for i, grain := range noise(1920, 1080).Pix {
		if i%4 != 3 {
			frame.Pix[i] += grain
		}
	}
	frames := []*image.NRGBA{frame, frame, frame, frame, frame, frame, frame, frame}
	b.SetBytes(int64(len(frames) * 1920 * 1080 * 3))
	for dir := b.TempDir(); b.Loop(); {
		write(b, dir, Options{}, frames...)
	}
}

func TestFolderObeysThreads(t *testing.T) {
	t.Chdir(t.TempDir())
	w := start(t, "out/", Options{Threads: 1}, clip(40, 24, 3)...)
	defer w.Abort()
	if atOnce := cap(w.(*writer).enc.(*folder).idle); atOnce != 1 {
		t.Errorf("%d frames are compressed at once", atOnce)
	}
}
