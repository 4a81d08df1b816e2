package video

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"math"
	"math/big"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// A probe is what ffprobe says of a file's headers, and of itself.
type probe struct {
	Streams []stream
	Format  struct {
		Name     string  `json:"format_name"`
		Duration float64 `json:",string"` // 0 if unknown
		Start    float64 `json:"start_time,string"`
	}
	Program   struct{ Configuration string } `json:"program_version"`
	Libraries []library                      `json:"library_versions"`
}

type library struct {
	Name  string
	Major int
}

type stream struct {
	Codec         string `json:"codec_name"`
	Width, Height int
	PixelAspect   string  `json:"sample_aspect_ratio"`
	Matrix        string  `json:"color_space"`
	Transfer      string  `json:"color_transfer"`
	Primaries     string  `json:"color_primaries"`
	FieldOrder    string  `json:"field_order"`
	Reordered     int     `json:"has_b_frames"` // frames that the decoder holds back
	Rate          string  `json:"avg_frame_rate"`
	TimeBase      string  `json:"time_base"`
	Start         float64 `json:"start_time,string"`
	PixelFormat   string  `json:"pix_fmt"`
	Tags          struct {
		Alpha string `json:"alpha_mode"`
	}
	SideData []struct{ DisplayMatrix string } `json:"side_data_list"`
}

// firstVideo selects the first video stream that is not cover art.
const firstVideo = "V:0"

func (f file) probe(ctx context.Context) (probe, error) {
	var (
		info probe
		out  bytes.Buffer
	)
	p := f.command(ctx, "ffprobe", append(f.input(), "-select_streams", firstVideo, "-of", "json", "-show_entries",
		"stream:format=format_name,duration,start_time:program_version=configuration:library_version=name,major")...)
	p.Stdout = &out
	if err := p.explain(p.Run()); err != nil {
		return info, err
	}
	if err := json.Unmarshal(out.Bytes(), &info); err != nil {
		return info, fmt.Errorf("reading ffprobe's report on %s: %w", f.name, err)
	}
	if len(info.Streams) == 0 {
		return info, usage.Errorf("%s has no video stream; give a video or a picture", f.name)
	}
	if s := info.Streams[0]; s.Width == 0 || s.Height == 0 || fraction(s.TimeBase) == nil {
		return info, damaged(f.name, "its video has no size")
	}
	return info, nil
}

func (p probe) isMP4() bool      { return strings.HasPrefix(p.Format.Name, "mov,") }
func (p probe) isMatroska() bool { return strings.HasPrefix(p.Format.Name, "matroska,") }

// built reports whether ffmpeg has an optional library.
func (p probe) built(library string) bool {
	return strings.Contains(p.Program.Configuration, "--enable-"+library)
}

// syncOption is the option that keeps ffmpeg from repeating and dropping frames. It was
// renamed in ffmpeg 5.1, the last to have libavformat 59.
func (p probe) syncOption() string {
	if slices.ContainsFunc(p.Libraries, func(l library) bool { return l.Name == "libavformat" && l.Major <= 59 }) {
		return "-vsync"
	}
	return "-fps_mode"
}

// isInterlaced reports whether the stream is tagged as interlaced. DV has that tag on its frames alone.
func (s stream) isInterlaced() bool {
	return !slices.Contains([]string{"", "unknown", "progressive"}, s.FieldOrder) || s.Codec == "dvvideo"
}

// fraction parses "4/3" or "4:3". It returns nil for ffprobe's unknowns, "0/0" and "0:1".
func fraction(text string) *big.Rat {
	r, ok := new(big.Rat).SetString(strings.Replace(text, ":", "/", 1))
	if !ok || r.Sign() <= 0 {
		return nil
	}
	return r
}

// size returns the size with square pixels, before any turn. It stretches one side, so no detail is lost.
func (s stream) size() (w, h int) {
	aspect := 1.0
	if r := fraction(s.PixelAspect); r != nil {
		aspect, _ = r.Float64()
	}
	return int(math.Round(float64(s.Width) * max(aspect, 1))), int(math.Round(float64(s.Height) / min(aspect, 1)))
}

// shownSize is the size after any turn.
func (s stream) shownSize() image.Point {
	w, h := s.size()
	if s.orientation().swapsSides() {
		return image.Pt(h, w)
	}
	return image.Pt(w, h)
}

// orientation returns the quarter turn or flip nearest to the display matrix, which
// shows the pixel x,y at ax+cy, bx+dy (libavutil/display.h).
func (s stream) orientation() orientation {
	for _, data := range s.SideData {
		var row string
		var a, b, c, d, u float64
		if _, err := fmt.Sscan(data.DisplayMatrix, &row, &a, &b, &u, &row, &c, &d); err != nil {
			continue
		}
		type signs struct{ x, y bool }
		if math.Abs(a) >= math.Abs(b) {
			return map[signs]orientation{{true, false}: 2, {true, true}: 3, {false, true}: 4}[signs{a < 0, d < 0}]
		}
		return map[signs]orientation{{false, false}: 5, {true, false}: 6, {true, true}: 7, {false, true}: 8}[signs{c < 0, b < 0}]
	}
	return 0
}
