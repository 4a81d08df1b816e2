package video

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"
)

// runFFmpeg runs ffmpeg with options split at spaces, and returns the path of the file that it writes.
func runFFmpeg(t testing.TB, stdin []byte, options, name string) string {
	t.Helper()
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip("ffmpeg is not installed")
	}
	path := filepath.Join(t.TempDir(), name)
	cmd := exec.CommandContext(t.Context(), "ffmpeg", append(strings.Fields("-v error "+options), path)...)
	cmd.Stdin = bytes.NewReader(stdin)
	if log, err := cmd.CombinedOutput(); bytes.Contains(log, []byte("Unknown encoder")) {
		t.Skipf("this ffmpeg lacks an encoder: %s", log)
	} else if err != nil {
		t.Fatalf("ffmpeg %s: %v\n%s", options, err, log)
	}
	return path
}

var everyCase = flag.Bool("every-case", false, "try every container and codec, at about ten processes each")

// rare skips a case that repeats others with another codec or container. make test-codecs runs them all.
func rare(t *testing.T, isRare bool) {
	if isRare && !*everyCase {
		t.Skip("needs -every-case")
	}
}

// film encodes frames at 25 a second.
func film(t testing.TB, options, name string, frames ...*image.NRGBA) string {
	t.Helper()
	var pixels []byte
	for _, frame := range frames {
		pixels = append(pixels, frame.Pix...)
	}
	size := frames[0].Rect.Size()
	return runFFmpeg(t, pixels, fmt.Sprintf("-f rawvideo -pix_fmt rgba -s %dx%d -r 25 -i - %s", size.X, size.Y, options), name)
}

func counting(from, to int) (frames []*image.NRGBA) {
	for n := from; n < to; n++ {
		frames = append(frames, numbered(n))
	}
	return frames
}

const h264 = "-c:v libx264 -pix_fmt yuv420p -g 12 -sc_threshold 0 -b_strategy 0 -bf 3 "

// expectCounting checks every way of reading a video that shows the given numbers at 25 a second.
func expectCounting(t *testing.T, path string, want []int) {
	t.Helper()
	clip, err := Open(t.Context(), path)
	check(t, err)
	n := len(want)
	expectNumbers(t, numbers(read(t, clip, must(clip.All())...)), want)
	if math.Abs(clip.Rate()-25) > 0.01 || math.Abs(clip.Time(n-1)-float64(n-1)/25) > 0.001 {
		t.Errorf("%v frames a second, the last at %v s", clip.Rate(), clip.Time(n-1))
	}
	if m, ok := clip.source.(*movie); ok {
		m.seekPast = 0
	}
	// 23 is just before a keyframe, where an open GOP needs the one before.
	expectNumbers(t, numbers(read(t, clip, n-1, 23, 0, 23, n-5)), []int{want[n-1], want[23], want[0], want[23], want[n-5]})
}

func TestContainersAndCodecs(t *testing.T) {
	for name, options := range map[string]string{
		"b-frames.mp4":      h264,
		"late.mp4":          h264 + "-output_ts_offset 7",
		"late.mkv":          h264 + "-output_ts_offset 7",
		"fragments.mp4":     h264 + "-movflags frag_keyframe+empty_moov",
		"open-gop.mp4":      h264 + "-x264-params open-gop=1",
		"intra-refresh.mp4": h264 + "-x264-params intra-refresh=1",
		"interlaced.mp4":    h264 + "-flags +ildct",
		"broadcast.ts":      h264,
		"raw.h264":          h264,
		"b-frames.avi":      "-c:v mpeg4 -q:v 2 -bf 2",
		"dvd.mpg":           "-c:v mpeg2video -q:v 2 -bf 2",
		"hevc.mkv":          "-c:v libx265 -pix_fmt yuv420p10le -x265-params keyint=12:log-level=error",
		"hevc.ts":           "-c:v libx265 -pix_fmt yuv420p -x265-params keyint=12:log-level=error",
		"no-index.webm":     "-c:v libvpx-vp9 -pix_fmt yuv420p -g 12 -cpu-used 8 -live 1",
		"animated.apng":     "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rare(t, name != "open-gop.mp4" && name != "broadcast.ts")
			expectCounting(t, film(t, options, name, counting(0, 70)...), sequence(0, 70))
		})
	}
}

func TestEditedVideos(t *testing.T) {
	t.Parallel()
	source := film(t, h264+"-x264-params open-gop=1", "source.mp4", counting(0, 70)...)
	t.Run("edit list", func(t *testing.T) {
		expectCounting(t, runFFmpeg(t, nil, "-ss 0.6 -i "+source+" -c copy", "a.mp4"), sequence(15, 70))
	})
	t.Run("starts inside an open GOP", func(t *testing.T) {
		rare(t, true)
		path := film(t, "-c:v libx265 -pix_fmt yuv420p -x265-params keyint=12:min-keyint=12:scenecut=0:b-adapt=0:log-level=error", "a.mkv", counting(0, 70)...)
		// Both keep frame 11, which cannot be decoded: one with a timestamp, one without.
		expectCounting(t, runFFmpeg(t, nil, "-i "+path+" -ss 0.2 -c copy", "b.mkv"), sequence(12, 70))
		expectCounting(t, runFFmpeg(t, nil, "-ss 0.8 -i "+path+" -c copy", "c.mkv"), sequence(12, 70))
	})
	t.Run("sound outlasts the picture", func(t *testing.T) {
		rare(t, true)
		path := runFFmpeg(t, nil, "-f lavfi -i anullsrc=r=8000:d=9 -i "+source+" -map 0 -map 1 -c:v copy", "a.mp4")
		expectCounting(t, path, sequence(0, 70))
	})
	t.Run("joined, with a change of size", func(t *testing.T) {
		rare(t, true)
		first := must(os.ReadFile(film(t, h264, "a.ts", counting(0, 150)...)))
		second := must(os.ReadFile(film(t, h264+"-s 192x48", "b.ts", counting(150, 220)...)))
		expectCounting(t, save(t, "joined.ts", append(first, second...)), sequence(0, 220))
	})
}

func TestManyScatteredFrames(t *testing.T) {
	t.Parallel()
	clip := must(Open(t.Context(), film(t, h264+"-preset ultrafast", "a.mp4", counting(0, 2400)...)))
	var indices []int
	for i := 2399; i >= 0; i -= 2 { // more ranges than one expression holds
		indices = append(indices, i)
	}
	expectNumbers(t, numbers(read(t, clip, indices...)), indices)
}

func TestTailOfVideo(t *testing.T) {
	t.Parallel()
	path := film(t, h264, "a.mp4", counting(0, 500)...)
	expectNumbers(t, numbers(must(tail(t, path, 4, 10))), []int{491, 494, 496, 499})
	expectNumbers(t, numbers(must(tail(t, path, 60, 0))), sequence(440, 500))
	expectNumbers(t, numbers(must(tail(t, path, 9, 0.125))), []int{99, 299, 499})

	long := film(t, h264+"-preset ultrafast -output_ts_offset 3", "long.mkv", counting(0, 1600)...)
	end := must(Selection{Path: long}.OpenEnd(t.Context(), 5))
	if end.Len() > 50 {
		t.Errorf("listed %d frames to find the last 5", end.Len())
	}
	if index, seconds := end.Place(end.Len() - 2); index != -2 || math.Abs(seconds-1598.0/25) > 0.001 {
		t.Errorf("the last frame but one is frame %d, at %v s", index, seconds)
	}
}

func TestVideoColour(t *testing.T) {
	tagged := func(matrix, tag, levels string) string {
		return fmt.Sprintf("%s -vf scale=out_color_matrix=%s:out_range=%s:flags=accurate_rnd -qp 0 -colorspace %s -color_range %[3]s", h264, matrix, levels, tag)
	}
	small, hd := card(96, 64), card(1280, 64)
	for name, c := range map[string]struct {
		options string
		frame   *image.NRGBA
	}{
		"BT.709":      {tagged("bt709", "bt709", "tv"), small},
		"BT.709 full": {tagged("bt709", "bt709", "pc"), small},
		"BT.2020":     {tagged("bt2020", "bt2020nc", "tv") + " -pix_fmt yuv420p10le", small},
		"BT.601 HD":   {tagged("bt601", "smpte170m", "tv"), hd},
		"untagged SD": {h264 + "-qp 0", small},
		"untagged HD": {tagged("bt709", "bt709", "tv") + " -bsf:v h264_metadata=matrix_coefficients=2 -f h264", hd},
		"RGB HD":      {"-c:v png", hd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rare(t, name != "BT.709 full" && name != "untagged HD")
			// Two levels: rounding to limited-range YCbCr and back.
			expectCard(t, lastFrame(t, film(t, c.options, "a.mov", c.frame)), c.frame, 2)
		})
	}
}

func TestHDRIsToneMapped(t *testing.T) {
	t.Parallel()
	// Signal levels of an 18% grey card and of diffuse white, from ITU-R BT.2408.
	for transfer, signal := range map[string][2]float64{"smpte2084": {0.38, 0.58}, "arib-std-b67": {0.38, 0.75}} {
		frame := imaging.New(64, 16, color.Gray{uint8(255*signal[0] + 0.5)})
		fill(frame, image.Rect(32, 0, 64, 16), color.Gray{uint8(255*signal[1] + 0.5)})
		path := film(t, h264+"-qp 0 -vf setparams=color_primaries=bt2020:colorspace=bt2020nc:color_trc="+transfer, "a.mp4", frame)
		if !must(file{path: path}.probe(t.Context())).built("libzimg") {
			t.Skip("this ffmpeg lacks libzimg")
		}
		got := lastFrame(t, path)
		// 26 of 203 cd/m² is level 108 at gamma 2.4. White gives up some room to the highlights.
		expectColour(t, got, 16, 8, color.NRGBA{108, 108, 108, 255}, 3)
		expectColour(t, got, 48, 8, color.NRGBA{220, 220, 220, 255}, 15)
	}
}

func TestTransparentVideo(t *testing.T) {
	t.Parallel()
	frame := imaging.New(64, 16, color.NRGBA{0, 100, 255, 51})
	for name, options := range map[string]string{"a.mov": "-c:v qtrle", "a.webm": "-c:v libvpx-vp9 -pix_fmt yuva420p -lossless 1"} {
		expectColour(t, lastFrame(t, film(t, options, name, frame)), 8, 8, color.NRGBA{204, 224, 255, 255}, 1)
	}
}

func TestDisplayMatrixAndPixelAspect(t *testing.T) {
	t.Parallel()
	wide := card(96, 32)
	data := must(os.ReadFile(film(t, h264+"-qp 0 -vf scale=48:32,setsar=2", "a.mp4", wide)))
	matrix := data[bytes.Index(data, []byte("tkhd"))+44:]
	for entries, upright := range map[[4]int16]func(image.Image) *image.NRGBA{
		{1, 0, 0, 1}: imaging.Clone, {-1, 0, 0, 1}: imaging.FlipH, {1, 0, 0, -1}: imaging.FlipV, {-1, 0, 0, -1}: imaging.Rotate180,
		{0, 1, -1, 0}: imaging.Rotate270, {0, -1, 1, 0}: imaging.Rotate90, {0, 1, 1, 0}: imaging.Transpose, {0, -1, -1, 0}: imaging.Transverse,
	} {
		for i, offset := range []int{0, 4, 12, 16} {
			matrix[offset], matrix[offset+1] = byte(entries[i]>>8), byte(entries[i])
		}
		t.Run(fmt.Sprint(entries), func(t *testing.T) {
			rare(t, entries != [4]int16{0, 1, -1, 0})
			expectCard(t, lastFrame(t, save(t, "a.mp4", data)), upright(wide), 3)
		})
	}
}

func TestLossyWebPHasVideoRange(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"yuv420p", "yuva420p"} {
		frame := card(64, 64)
		if format == "yuva420p" {
			fill(frame, image.Rect(0, 0, 32, 32), color.Transparent)
		}
		path := film(t, "-c:v libwebp -quality 100 -pix_fmt "+format, "a.webp", frame)
		expectCard(t, lastFrame(t, path), overWhite(frame), 3)
	}
}

func TestRareStillGoesThroughFFmpeg(t *testing.T) {
	t.Parallel()
	path := film(t, "-pix_fmt rgb555le", "a.bmp", card(64, 32))
	expectCard(t, lastFrame(t, path), card(64, 32), 8) // 5 bits a channel

	data := must(os.ReadFile(path))
	_, err := tail(t, save(t, "cut.bmp", data[:len(data)/2]), 1, 0)
	expectRefusal(t, err, "cut.bmp")
}

func TestCutVideoGivesOnlyWhatItHas(t *testing.T) {
	for name, options := range map[string]string{"a.mp4": h264 + "-movflags faststart", "a.mkv": h264, "a.avi": "-c:v mpeg4 -q:v 2 -bf 2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rare(t, name != "a.mp4")
			data := must(os.ReadFile(film(t, options, name, counting(0, 200)...)))
			for extra := range 3 {
				path := save(t, name, data[:len(data)*3/4+extra*40])
				clip := must(Open(t.Context(), path))
				expectNumbers(t, numbers(read(t, clip, sequence(0, clip.Len())...)), sequence(0, max(clip.Len(), 50)))
				expectRefusal(t, clip.Check([]int{199}), name, "cut short")
				if extra == 0 {
					_, err := tail(t, path, 5, 0)
					expectRefusal(t, err, name, "cut short")
				}
			}
		})
	}
}

func TestNamesAreOnlyNames(t *testing.T) {
	data := must(os.ReadFile(film(t, h264, "a.mp4", numbered(5))))
	t.Chdir(t.TempDir())
	for _, name := range []string{"-i", "-", "pipe:0", "concat:a|b", "take%03d.mp4", "it's [a],b;$c\n.MP4"} {
		check(t, os.WriteFile(name, data, 0o666))
		t.Run(name, func(t *testing.T) {
			rare(t, name != "-i" && name != "concat:a|b")
			expectNumbers(t, numbers(must(tail(t, name, 9, 0))), []int{5})
		})
	}
}

func TestPlaylistsAreRefused(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(film(t, h264, "other.ts", numbered(5)))
	for name, text := range map[string]string{
		"concat.mp4": "ffconcat version 1.0\nfile other.ts\n",
		"hls.m3u8":   "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
	} {
		path := filepath.Join(dir, name)
		check(t, os.WriteFile(path, []byte(text), 0o666))
		_, err := Open(t.Context(), path)
		expectRefusal(t, err, name, "not a video or picture format")
	}
}

func TestBadVideosAreRefused(t *testing.T) {
	t.Parallel()
	_, err := Open(t.Context(), runFFmpeg(t, nil, "-f lavfi -i anullsrc=d=0.1", "sound.mp4"))
	expectRefusal(t, err, "sound.mp4", "no video")
	_, err = Open(t.Context(), save(t, "text.mp4", []byte("404 Not Found")))
	expectRefusal(t, err, "text.mp4", "not a video")
	_, err = Open(t.Context(), film(t, h264+"-vf setsar=30", "wide.mp4", card(4000, 64)))
	expectRefusal(t, err, "wide.mp4", "120000x64", "limit")
}

// A frame that is listed but does not decode must not be replaced by the next.
func TestMissingFrameIsRefused(t *testing.T) {
	t.Parallel()
	clip := must(Open(t.Context(), film(t, h264, "a.mp4", counting(0, 40)...)))
	clip.ticks[30]--
	var got []int
	err := clip.Read(t.Context(), []int{29, 30, 31}, func(_ int, frame *image.NRGBA) error {
		got = append(got, numberOf(frame))
		return nil
	})
	expectRefusal(t, err, "a.mp4", "does not decode")
	expectNumbers(t, got, []int{29})
}

func TestReadingStops(t *testing.T) {
	t.Parallel()
	clip := must(Open(t.Context(), film(t, h264, "a.mp4", slices.Repeat(counting(0, 1), 100)...)))
	full := errors.New("the disk is full")
	if err := clip.Read(t.Context(), sequence(0, 100), func(int, *image.NRGBA) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v, want the callback's error", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	err := clip.Read(ctx, sequence(0, 100), func(int, *image.NRGBA) error { calls++; cancel(); return nil })
	if !errors.Is(err, context.Canceled) || calls != 1 {
		t.Errorf("got %v after %d frames", err, calls)
	}
}

func TestAVideoIsListedOnceUntilItChanges(t *testing.T) {
	path, longer := film(t, h264, "a.mp4", counting(0, 5)...), film(t, h264, "b.mp4", counting(0, 9)...)
	must(Open(t.Context(), path))
	programs := os.Getenv("PATH")
	t.Setenv("PATH", "")
	if size := must(must(Selection{Path: path}.Open(t.Context())).Size(t.Context())); size != image.Pt(96, 32) {
		t.Errorf("the size is %v", size)
	}
	t.Setenv("PATH", programs)
	check(t, os.WriteFile(path, must(os.ReadFile(longer)), 0o666))
	if n := must(Open(t.Context(), path)).Len(); n != 9 {
		t.Errorf("the new file has %d frames", n)
	}
}

func TestWithoutFFmpeg(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Open(t.Context(), save(t, "a.mp4", []byte("\x00\x00\x00\x18ftypisom")))
	expectRefusal(t, err, "a.mp4", "apt install ffmpeg")
	expectNumbers(t, numbers(must(tail(t, save(t, "a.png", encodePNG(numbered(3))), 5, 0))), []int{3})
}

// BenchmarkTail reads the last 5 frames of 1080p H.264 files, which should take as long
// whatever their length.
func BenchmarkTail(b *testing.B) {
	piece := runFFmpeg(b, nil, "-f lavfi -i testsrc2=s=1920x1080:r=30:d=2 -c:v libx264 -preset veryfast -pix_fmt yuv420p", "piece.mp4")
	for _, seconds := range []int{10, 600} {
		b.Run(fmt.Sprintf("%ds", seconds), func(b *testing.B) {
			path := runFFmpeg(b, nil, fmt.Sprintf("-stream_loop %d -i %s -c copy", seconds/2-1, piece), "a.mp4")
			b.ReportAllocs()
			for b.Loop() {
				must(tail(b, path, 5, 0))
			}
		})
	}
}
