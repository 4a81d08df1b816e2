package video

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A decoder paints over a lost frame, and carries on. It says so only in its log, and sound files put errors there
// too. So decoding watches the log for signs of loss, and after one, ffprobe works out which frames are spoilt.
var (
	// A part of a frame is lost.
	partLost = regexp.MustCompile(`concealing \d+ DC|error while decoding MB|Error parsing NAL unit|overread|mjpeg_decode_dc|error count|error y=|invalid plane data size`)
	// A frame is missing. A stream that starts at an open GOP gives these too.
	referenceLost = regexp.MustCompile(`Frame num gap|Could not find ref with POC`)
	// A packet was rejected.
	packetLost = regexp.MustCompile(`Error while decoding stream|Decoding error|Error submitting packet to decoder|Invalid NAL unit`)
	// MPEG-TS has skipped something after this packet, as it also does where files are joined.
	streamBroke = regexp.MustCompile(`Packet corrupt \(stream = \d+, dts = (\d+)\)`)
)

// A watch reads a log in which each line names its level. It counts the signs of loss, and passes on the errors.
type watch struct {
	errors       func([]byte)
	line         []byte
	signs, parts int
	breaks       map[int64]bool // by decoding time
}

var errorLevel = regexp.MustCompile(`\[(error|fatal|panic)\] `)

func (w *watch) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.line = append(w.line, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) {
			continue
		}
		if partLost.Match(w.line) {
			w.parts++
		}
		if match := streamBroke.FindSubmatch(w.line); match != nil {
			dts, _ := strconv.ParseInt(string(match[1]), 10, 64)
			w.breaks[dts] = true
		}
		if w.parts > 0 || len(w.breaks) > 0 || referenceLost.Match(w.line) || packetLost.Match(w.line) {
			w.signs++
		}
		if errorLevel.Match(w.line) {
			w.errors(errorLevel.ReplaceAll(w.line, nil))
		}
		w.line = w.line[:0]
	}
	return len(data), nil
}

// watched makes a process log all that it can, since H.264's decoder tells of a missing frame only at the level of debugging.
func (p *process) watched() *watch {
	w := &watch{errors: func(line []byte) { _, _ = p.Log.Write(line) }, breaks: map[int64]bool{}}
	p.Args[slices.Index(p.Args, "-v")+1], p.Stderr = "repeat+level+debug", w
	return w
}

// A trace is ffprobe's account of decoding a part of a video.
type trace struct {
	packets []tracedPacket // as stored
	frames  []tracedFrame  // as shown
	parts   int            // the signs of a lost part that it tied to a frame
}

type tracedPacket struct {
	pts, dts                                int64
	key, hidden, decoded, lost, lacksParent bool
}

type tracedFrame struct {
	packet  int
	key     bool
	seconds float64
}

// checkIntact refuses the frames at indices if one follows a lost frame, with no keyframe between them.
func (m *movie) checkIntact(ctx context.Context, indices []int) error {
	t, err := m.trace(ctx, indices[0], indices[len(indices)-1])
	if err != nil {
		return err
	}
	spoilt := t.spoilt()
	for _, i := range indices {
		at := i
		if m.keyframes != nil || m.from > 0 {
			at = slices.IndexFunc(t.frames, func(f tracedFrame) bool { return math.Abs(f.seconds-m.clock(i)) < 0.0015 })
		}
		if at >= 0 && at < len(spoilt) && spoilt[at] {
			c := m.clip()
			return damaged(m.name, fmt.Sprintf("the frame at %.6g s depends on one that is lost", c.skipped+c.Time(i)))
		}
	}
	return nil
}

// trace decodes frames first to last, from early enough that the complaints of a fresh start are over.
func (m *movie) trace(ctx context.Context, first, last int) (*trace, error) {
	var start, end string
	if m.from > 0 {
		start = fmt.Sprintf("%f", max(m.clock(0)-1, 0))
	}
	if m.keyframes != nil {
		if after, _ := slices.BinarySearch(m.keyframes, first+1); after > 2 {
			start = fmt.Sprintf("%f", m.clock(m.keyframes[after-2]))
		}
		end = fmt.Sprintf("%f", m.clock(last)+1)
	}
	p := m.command(ctx, "ffprobe", append(m.input(), "-select_streams", firstVideo, "-read_intervals", start+"%"+end, "-show_log", "48",
		"-show_entries", "packet=pts,dts,pos,flags:frame=key_frame,best_effort_timestamp_time,pkt_pos:log=message", "-of", "default")...)
	w, t := p.watched(), new(trace)
	fields, places := map[string]string{}, map[string]int{}
	err := p.lines(func(line string) error {
		key, value, _ := strings.Cut(line, "=")
		fields[key] = value
		switch {
		case key == "[/PACKET]":
			pts, _ := strconv.ParseInt(fields["pts"], 10, 64)
			dts, _ := strconv.ParseInt(fields["dts"], 10, 64)
			places[fields["pos"]] = len(t.packets)
			t.packets = append(t.packets, tracedPacket{pts: pts, dts: dts, key: strings.Contains(fields["flags"], "K"), hidden: strings.Contains(fields["flags"], "D")})
		case len(t.packets) == 0:
		case key == "message": // of the packet that was just read, which need not be the frame's own
			packet := &t.packets[len(t.packets)-1]
			if partLost.MatchString(value) {
				packet.lost = true
				t.parts++
			}
			packet.lacksParent = packet.lacksParent || referenceLost.MatchString(value)
		case key == "[/FRAME]":
			seconds, _ := strconv.ParseFloat(fields["best_effort_timestamp_time"], 64)
			frame := tracedFrame{places[fields["pkt_pos"]], fields["key_frame"] == "1", seconds}
			t.frames, t.packets[frame.packet].decoded = append(t.frames, frame), true
		}
		return nil
	})
	if err != nil || len(t.frames) == 0 {
		return t, err
	}
	if w.parts > t.parts && start == "" { // ffprobe ties nothing to the packets that it reads before the first frame comes out
		t.packets[0].lost = true
	}
	t.markBreaks(w.breaks)
	if m.keyframes != nil || !m.isInterlaced() && slices.Contains(onePacketAFrame, m.Codec) {
		t.markUndecoded()
	}
	return t, nil
}

// markBreaks finds the packets that follow a break in the stream, and come late enough for a frame to be missing.
func (t *trace) markBreaks(breaks map[int64]bool) {
	for i := 2; i < len(t.packets); i++ {
		gap, usual := t.packets[i].dts-t.packets[i-1].dts, t.packets[i-1].dts-t.packets[i-2].dts
		if (breaks[t.packets[i-1].dts] || breaks[t.packets[i-2].dts]) && usual > 0 && 2*gap > 3*usual {
			t.packets[i].lacksParent = true
		}
	}
}

// markUndecoded takes a packet that gave no frame for lost, unless it is hidden or from before the first frame.
func (t *trace) markUndecoded() {
	first := t.packets[t.frames[0].packet]
	for i, p := range t.packets {
		if !p.decoded && !p.hidden && p.pts > first.pts {
			t.packets[i].lost = true
		}
	}
}

// spoilt reports for each frame whether a packet was lost between its keyframe's and its own.
func (t *trace) spoilt() []bool {
	lostBefore := make([]int, len(t.packets)+1)
	for i, p := range t.packets {
		lostBefore[i+1] = lostBefore[i]
		if p.lost || p.lacksParent && !p.key {
			lostBefore[i+1]++
		}
	}
	spoilt, key := make([]bool, len(t.frames)), 0
	for i, frame := range t.frames {
		if frame.key && t.packets[frame.packet].key { // AV1 may show a keyframe again
			key = frame.packet
		}
		spoilt[i] = lostBefore[frame.packet+1] > lostBefore[key]
	}
	return spoilt
}
