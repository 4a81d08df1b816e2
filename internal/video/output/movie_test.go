package output

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video/ffmpeg"
)

func needFFmpeg(t *testing.T) {
	t.Helper()
	if err := ffmpeg.Find("ffmpeg", "the test writes video"); err != nil {
		t.Skip(err)
	}
}

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	out, err := ffmpeg.Command(t.Context(), program, args...).Output()
	check(t, err)
	return out
}

func flat(width, height int, c color.NRGBA) *image.NRGBA {
	frame := image.NewNRGBA(image.Rect(0, 0, width, height))
	draw.Draw(frame, frame.Rect, image.NewUniform(c), image.Point{}, draw.Src)
	return frame
}

// A decoder that passes over the tag assumes BT.601, and one that heeds it must see the same.
func TestAMovieInBT601(t *testing.T) {
	needFFmpeg(t)
	t.Chdir(t.TempDir())
	write(t, "a.mp4", Options{FPS: 10, BT601: true}, flat(32, 16, color.NRGBA{255, 0, 0, 255}))
	if stream := string(run(t, "ffprobe", "-show_streams", "a.mp4")); !strings.Contains(stream, "color_space=smpte170m") {
		t.Errorf("it is not tagged BT.601:\n%s", stream)
	}
	if luma := int(run(t, "ffmpeg", "-i", "a.mp4", "-f", "rawvideo", "-")[0]); abs(luma-81) > 2 {
		t.Errorf("red has the luma %d, want 81", luma)
	}
}

func TestMoviesAreBT709(t *testing.T) {
	needFFmpeg(t)
	t.Chdir(t.TempDir())
	frames := []*image.NRGBA{
		flat(32, 16, color.NRGBA{255, 0, 0, 255}), flat(32, 16, color.NRGBA{0, 255, 0, 255}), flat(32, 16, color.NRGBA{0, 0, 255, 255}),
	}
	// BT.709's Y, Cb and Cr of the primaries. BT.601's Y are 81, 145 and 41.
	want := [][3]int{{63, 102, 240}, {173, 42, 26}, {32, 240, 118}}
	for path, name := range map[string]string{"a.mp4": "h264", "a.webm": "vp9"} {
		write(t, path, Options{FPS: 12.5}, frames...)
		stream := strings.Fields(string(run(t, "ffprobe", "-show_streams", path)))
		for _, line := range []string{
			"codec_name=" + name, "pix_fmt=yuv420p", "r_frame_rate=25/2",
			"color_space=bt709", "color_primaries=bt709", "color_transfer=bt709", "color_range=tv",
		} {
			if !slices.Contains(stream, line) {
				t.Errorf("%s lacks %s", path, line)
			}
		}
		const luma = 32 * 16
		yuv := run(t, "ffmpeg", "-i", path, "-f", "rawvideo", "-")
		if len(yuv) != len(frames)*luma*3/2 {
			t.Fatalf("%s decodes to %d bytes", path, len(yuv))
		}
		for i := range want {
			for plane, offset := range []int{0, luma, luma * 5 / 4} {
				if got := int(yuv[i*luma*3/2+offset]); abs(got-want[i][plane]) > 2 { // the codecs are lossy
					t.Errorf("%s: plane %d of frame %d is %d, want %d", path, plane, i, got, want[i][plane])
				}
			}
		}
		if !bytes.Equal(read(t, path), read(t, write(t, "again-"+path, Options{FPS: 12.5}, frames...))) {
			t.Errorf("%s differs from one run to the next", path)
		}
	}
	if data := read(t, "a.mp4"); bytes.Index(data, []byte("moov")) > bytes.Index(data, []byte("mdat")) {
		t.Error("the MP4's index comes after its frames")
	}
}

func TestMovieNamesAreOnlyNames(t *testing.T) {
	needFFmpeg(t)
	t.Chdir(t.TempDir())
	const dir = "take 12:30 100%d"
	check(t, os.Mkdir(dir, 0o777))
	want := []string{dir}
	for _, name := range []string{"-y.mp4", "scene:1.mp4", dir + "/it's $HOME *雪.webm"} {
		got, err := Settings(write(t, name, Options{FPS: 16, Settings: []byte(name)}, scene(16, 16, 0)))
		if err != nil || string(got) != name {
			t.Errorf("%s: %q, %v", name, got, err)
		}
		want = append(want, name)
	}
	wantUsage(t, start(t, "odd.mp4", Options{FPS: 16}).Add(scene(15, 16, 0)), "even")
	for _, name := range want {
		if _, err := os.Stat(name); err != nil {
			t.Error(err)
		}
	}
}

func TestFFmpegMissingOrFailing(t *testing.T) {
	shell, err := exec.LookPath("sh")
	check(t, err)
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Chdir(t.TempDir())
	wantUsage(t, Check("a.mp4", 5), "apt install ffmpeg")
	check(t, Check("a.gif", 5))

	fake := "#!" + shell + "\nif [ $3 = -encoders ]; then echo ' V libx264 H.264'; else echo 'No space left' >&2; exit 1; fi\n"
	check(t, os.WriteFile(filepath.Join(bin, "ffmpeg"), []byte(fake), 0o755))
	wantUsage(t, Check("a.webm", 5), "libvpx-vp9")
	for _, side := range []int{2, 512} { // a frame that the pipe holds, and one that it does not
		w := start(t, "a.mp4", Options{FPS: 16})
		_ = w.Add(scene(side, side, 0)) // Commit repeats the error
		if _, err := w.Commit(); err == nil || usage.Is(err) || !strings.Contains(err.Error(), "No space left") {
			t.Errorf("got %v, want ffmpeg's message", err)
		}
	}
	wantTree(t)
}

// x264 writes its options into the stream.
func TestMovieObeysThreads(t *testing.T) {
	needFFmpeg(t)
	t.Chdir(t.TempDir())
	for threads, want := range map[int]string{1: " threads=1 ", 5: " threads=5 "} {
		if !bytes.Contains(read(t, write(t, "a.mp4", Options{FPS: 16, Threads: threads}, clip(32, 192, 2)...)), []byte(want)) {
			t.Errorf("the encoder did not run with%s", want)
		}
	}
}
