package video

import (
	"cmp"
	"context"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A movie is a video file, read through ffmpeg.
//
// Headers miscount frames, so a movie lists them itself, in one of two ways. Where each
// packet is known to be one frame it lists packets, which is quick, and later finds a frame
// by seeking to its timestamp. Otherwise it decodes the frames, and later finds one by
// decoding from the same place and counting.
type movie struct {
	file
	probe
	stream

	upright   orientation
	ticks     []int64
	keyframes []int   // indices; nil if the frames were listed by decoding
	from      float64 // seconds into the file at which that decoding began
	cut       bool
	wrapped   bool // see [movie.listPackets]
	seekPast  int  // how many frames a seek must skip to be worth a new process
}

func openMovie(ctx context.Context, f file, enough func(*Clip) bool) (*Clip, error) {
	version, _ := os.Stat(f.path)
	if m := recent.find(f, version); m != nil && enough == nil { // the end alone has other indices
		return m.clip(), nil
	}
	info, err := f.probe(ctx)
	if err != nil {
		return nil, err
	}
	m := &movie{file: f, probe: info, stream: info.Streams[0], cut: f.shorterThanDeclared(info)}
	m.upright = m.orientation()
	w, h := m.size()
	if err := cmp.Or(f.checkSize(w, h), m.checkColours()); err != nil {
		return nil, err
	}
	m.seekPast = 50 * 1920 * 1080 / (w * h)

	// Frames have indices only if all are listed, which is quick for a short video.
	const short = 60 // seconds
	endOnly := enough != nil && !m.cut && (m.Format.Duration > short || m.plain)
	for span := 1.0; endOnly && span < m.Format.Duration; span *= 4 {
		// A failure may only mean that the seek found nothing to decode.
		if m.listFrames(ctx, m.Format.Duration-span) == nil && len(m.ticks) > 0 && enough(m.clip()) {
			return m.clip(), nil
		}
	}
	listed, err := m.listPackets(ctx)
	if err == nil && !listed {
		err = m.listFrames(ctx, 0)
	}
	if err != nil {
		return nil, err
	}
	if len(m.ticks) == 0 {
		return nil, damaged(f.name, "no frame can be decoded")
	}
	recent.add(*m, version)
	return m.clip(), nil
}

func (m *movie) clip() *Clip {
	c := &Clip{name: m.name, source: m, count: len(m.ticks), ticks: m.ticks, tick: fraction(m.TimeBase), cut: m.cut}
	if m.from > 0 {
		c.skipped = max(m.clock(0)-m.Start, 0)
	}
	c.rate = 25 // ffmpeg's own assumption
	stated := fraction(m.Rate)
	if stated != nil {
		c.rate, _ = stated.Float64()
	}
	// MP4's stated rate is a true average. Other containers state a nominal one, which is
	// more exact than their rounded timestamps if the video kept to it.
	if c.count > 1 && (stated == nil || !m.isMP4()) {
		measured := float64(c.count-1) / c.Time(c.count-1)
		if stated == nil || math.Abs(measured/c.rate-1) > 0.02 {
			c.rate = measured
		}
	}
	return c
}

// clock returns the time of frame i by the file's own timestamps, which need not start at 0.
func (m *movie) clock(i int) float64 {
	tick, _ := fraction(m.TimeBase).Float64()
	if m.keyframes != nil {
		return float64(m.ticks[i]) * tick
	}
	return m.Format.Start + m.from + float64(m.ticks[i])*tick
}

// onePacketAFrame lists the codecs that have no hidden or packed frames, unless interlaced.
var onePacketAFrame = []string{"h264", "hevc", "av1", "vp9", "mjpeg", "prores", "dnxhd", "ffv1"}

// listPackets lists the frames without decoding them, if it can be sure of them.
func (m *movie) listPackets(ctx context.Context) (listed bool, err error) {
	if !m.isMP4() && !m.isMatroska() || !slices.Contains(onePacketAFrame, m.Codec) || m.isInterlaced() {
		return false, nil
	}
	var all, shown, keys []int64
	lastDecoded, regular, inOrder := int64(math.MinInt64), true, true
	p := m.command(ctx, "ffprobe", append(m.input(), "-fflags", "+discardcorrupt",
		"-select_streams", firstVideo, "-show_entries", "packet=pts,dts,flags", "-of", "csv=p=0")...)
	err = p.lines(func(line string) error {
		fields := strings.Split(line, ",")
		if len(fields) < 3 {
			return nil
		}
		pts, err := strconv.ParseInt(fields[0], 10, 64)
		if dts, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			lastDecoded = dts
		}
		all, inOrder = append(all, pts), inOrder && pts == lastDecoded
		if strings.Contains(fields[2], "K") {
			keys = append(keys, pts)
		}
		if !strings.Contains(fields[2], "D") { // D: outside the edit list
			// A frame from before the first keyframe may or may not decode.
			regular = regular && err == nil && len(keys) > 0 && pts >= keys[0]
			shown = append(shown, pts)
		}
		if len(all) > MaxFrames {
			return tooLong(m.name)
		}
		return nil
	})
	slices.Sort(shown)
	if n := len(shown); err != nil || !regular || n == 0 || len(slices.Compact(shown)) < n {
		return false, err
	}
	if m.Reordered > 0 && len(all) > 2 && slices.IsSorted(all) && !m.cut {
		// A raw stream that was wrapped with -c copy has times in the order of decoding, so they label the wrong frames.
		// The muxer also starts them below 0, and adds an edit list that hides frames from the middle.
		m.wrapped = m.isMP4() && inOrder && len(all)-len(shown) <= m.Reordered && !m.plain
		if m.wrapped {
			m.ticks, m.from = all, 0
		}
		return m.wrapped, nil
	}
	m.cut = m.cut || p.endedEarly()
	if m.cut {
		// Frames are stored out of order. Past this time, some may be missing between those present.
		n, _ := slices.BinarySearch(shown, lastDecoded+1)
		shown = shown[:max(n, 1)]
	}
	m.ticks, m.from, m.keyframes = shown, 0, make([]int, len(keys))
	for i, key := range keys {
		m.keyframes[i], _ = slices.BinarySearch(shown, key)
	}
	slices.Sort(m.keyframes)
	return true, nil
}

// listFrames lists the frames by decoding, from a keyframe near a time to the end.
func (m *movie) listFrames(ctx context.Context, from float64) error {
	m.ticks, m.from = nil, from
	p := m.ffmpeg(ctx, from, []string{announce(1)}, "-f", "null", "-")
	var shift, step int64 = 0, 1
	err := p.lines(func(line string) error {
		tick, ok := announced(line)
		if !ok {
			return nil
		}
		if n := len(m.ticks); n == MaxFrames {
			return tooLong(m.name)
		} else if n > 0 {
			// Where the clock stops or goes back, as in joined files, carry on at the same pace.
			if tick+shift <= m.ticks[n-1] {
				shift = m.ticks[n-1] + step - tick
			}
			step = tick + shift - m.ticks[n-1]
		}
		m.ticks = append(m.ticks, tick+shift)
		return nil
	})
	m.cut = m.cut || p.endedEarly()
	if m.cut && len(m.ticks) > 0 {
		// The last frame may be partial, and the decoder flushes any that it was reordering.
		m.ticks = m.ticks[:max(len(m.ticks)-1-m.Reordered, 1)]
	}
	return err
}
