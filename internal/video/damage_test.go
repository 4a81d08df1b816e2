package video

import (
	"encoding/json"
	"image"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// moving encodes 75 frames, each of which builds on the one before.
func moving(t *testing.T, options, name string) string {
	return runFFmpeg(t, nil, "-f lavfi -i testsrc2=s=96x64:r=25:d=3 -pix_fmt yuv420p "+options, name)
}

// spoil returns a copy of a video in which change has been at the bytes of the n-th packet.
func spoil(t *testing.T, path, name string, n int, change func(packet []byte) []byte) string {
	var listing struct {
		Packets []struct {
			Pos, Size int `json:",string"`
		}
	}
	check(t, json.Unmarshal(must(exec.CommandContext(t.Context(), "ffprobe", "-show_entries", "packet=pos,size", "-of", "json", path).Output()), &listing))
	data, p := must(os.ReadFile(path)), listing.Packets[n]
	if strings.HasSuffix(name, ".ts") { // which cuts a packet into pieces
		p.Size = listing.Packets[n+1].Pos - p.Pos
	}
	return save(t, name, slices.Concat(data[:p.Pos], change(data[p.Pos:][:p.Size]), data[p.Pos+p.Size:]))
}

func TestFramesThatDependOnALostOneAreRefused(t *testing.T) {
	blank := func(packet []byte) []byte { return make([]byte, len(packet)) }
	blankEnd := func(packet []byte) []byte { clear(packet[len(packet)/2:]); return packet }
	drop := func([]byte) []byte { return nil }
	const x264 = "-c:v libx264 -g 25 -sc_threshold 0 -bf 0"
	const x265 = "-c:v libx265 -x265-params keyint=25:scenecut=0:bframes=0:log-level=error"
	for name, c := range map[string]struct {
		options string
		packet  int
		change  func([]byte) []byte
	}{
		"blank.mp4":    {x264, 30, blank},
		"keyframe.mp4": {x264 + " -bf 2", 25, blankEnd},
		"dropped.h264": {x264, 30, drop},
		"dropped.hevc": {x265, 30, drop},
		"dropped.ts":   {"-c:v mpeg2video -g 25", 30, drop},
		"half.avi":     {"-c:v mpeg4 -g 25", 30, blankEnd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rare(t, name != "blank.mp4" && name != "dropped.hevc")
			path := spoil(t, moving(t, c.options, name), name, c.packet, c.change)
			clip := must(Open(t.Context(), path))
			expectRefusal(t, clip.Read(t.Context(), []int{40}, func(int, *image.NRGBA) error { return nil }), name, "lost")
			read(t, clip, 23, 55) // before the loss, and after the next keyframe
		})
	}
}

func TestLossAtTheEndOfALongVideo(t *testing.T) {
	t.Parallel()
	whole := runFFmpeg(t, nil, "-f lavfi -i testsrc2=s=96x64:r=2:d=80 -pix_fmt yuv420p -g 20 -sc_threshold 0 -bf 0 -output_ts_offset 3", "a.mp4")
	path := spoil(t, whole, "long.mp4", 145, func(packet []byte) []byte { return make([]byte, len(packet)) })
	_, err := tail(t, path, 5, 0)
	expectRefusal(t, err, "long.mp4", "lost")
}

func TestRawStreamWrappedWithoutTimes(t *testing.T) {
	t.Parallel()
	raw := film(t, h264, "a.h264", counting(0, 70)...)
	expectCounting(t, runFFmpeg(t, nil, "-i "+raw+" -c copy", "a.mp4"), sequence(0, 70))
}

func TestInterlacedVideoLosesItsCombs(t *testing.T) {
	t.Parallel()
	// Each field shows another number, and a frame keeps that of its first.
	path := film(t, "-vf tinterlace=interleave_top,setfield=tff -c:v libx264 -qp 1 -pix_fmt yuv420p -flags +ildct", "a.mp4",
		slices.Repeat([]*image.NRGBA{numbered(1), numbered(2), numbered(4), numbered(8), numbered(16), numbered(32)}, 3)...)
	for _, plain := range []bool{false, true} {
		frame := read(t, must(Selection{Path: path, Plain: plain}.Open(t.Context())).Clip, 4)[0]
		rows := []int{numberOf(frame), numberOf(frame.SubImage(image.Rect(0, 0, 96, 30)).(*image.NRGBA))}
		expectNumbers(t, rows, map[bool][]int{false: {4, 4}, true: {4, 8}}[plain])
	}
}

func TestOddColourTags(t *testing.T) {
	t.Parallel()
	tagged := func(tags string) string {
		return film(t, h264+"-qp 0 -bsf:v h264_metadata="+tags, "a.mp4", card(96, 64))
	}
	expectCard(t, lastFrame(t, tagged("colour_primaries=3:transfer_characteristics=9:matrix_coefficients=3")), card(96, 64), 2)
	_, err := tail(t, tagged("matrix_coefficients=8"), 1, 0)
	expectRefusal(t, err, "ycgco")
	if strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
	if path := tagged("colour_primaries=9:transfer_characteristics=1:matrix_coefficients=6"); must(file{path: path}.probe(t.Context())).built("libzimg") {
		// By ITU-R BT.2087's matrix at gamma 2.4. The red falls outside BT.709.
		if got := lastFrame(t, path).NRGBAAt(8, 8); got.R < 240 || got.G > 5 {
			t.Errorf("BT.2020's red became %v", got)
		}
	}
}
