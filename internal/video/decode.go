package video

import (
	"bufio"
	"context"
	"fmt"
	"image"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

func (m *movie) read(ctx context.Context, indices []int, each func(*image.NRGBA) error) error {
	for lead := 0; len(indices) > 0; {
		run, from := indices[:m.runLength(indices)], m.seekFor(indices[0]-lead)
		done, suspect, err := m.decode(ctx, from, run, each)
		if err == nil && suspect && done > 0 && !m.plain {
			err = m.checkIntact(ctx, run[:done])
		}
		indices = indices[done:]
		switch {
		case err != nil:
			return err
		case done == len(run):
		case m.keyframes != nil && from > 0 && done == 0:
			// Not every keyframe is a clean start (open GOPs, intra refresh). Go further back.
			lead = max(8*lead, 32)
		default:
			return damaged(m.name, fmt.Sprintf("the frame at %.6g s does not decode", m.clip().skipped+m.clip().Time(indices[0])))
		}
	}
	return nil
}

// runLength returns how many of indices to decode in one go, before seeking again.
func (m *movie) runLength(indices []int) int {
	for n := 1; n < len(indices); n++ {
		after, _ := slices.BinarySearch(m.keyframes, indices[n]+1)
		if after > 0 && m.keyframes[after-1]-indices[n-1] > max(m.seekPast, 1) {
			return n
		}
	}
	return len(indices)
}

// seekFor returns the time from which to decode to reach frame i, or 0 for the start.
func (m *movie) seekFor(i int) float64 {
	if len(m.keyframes) < 2 || i < m.keyframes[1] {
		return m.from
	}
	return m.clock(i)
}

// label returns the timestamp that frame i has in [movie.decode]'s filters.
func (m *movie) label(i int) int64 {
	if m.keyframes == nil {
		return int64(i)
	}
	return m.ticks[i]
}

// decode runs ffmpeg once, and passes on the frames at indices until one fails to appear.
// Pixels come on one pipe and each frame's label on another, so none is taken for its neighbour.
// The frames are suspect if the log had a sign of loss.
func (m *movie) decode(ctx context.Context, from float64, indices []int, each func(*image.NRGBA) error) (done int, suspect bool, err error) {
	filters := m.deinterlace()
	if m.keyframes == nil {
		filters = append(filters, "setpts=N")
	}
	// Letting later frames through shows at once if the last was missed.
	filters = append(filters, fmt.Sprintf("select='%s+gt(pts,%d)'", m.selection(indices, 10), m.label(indices[len(indices)-1])))
	filters = append(filters, m.toRGBA(), announce(3))
	p := m.ffmpeg(ctx, from, filters, "-threads", "1", "-flush_packets", "1", "-f", "rawvideo", "pipe:1")
	log := p.watched()

	labels, labelWriter, err := os.Pipe()
	if err != nil {
		return 0, false, err
	}
	defer labels.Close()
	p.ExtraFiles = []*os.File{labelWriter}
	pixels, err := p.StdoutPipe()
	if err == nil {
		err = p.Start()
	}
	labelWriter.Close()
	if err != nil {
		return 0, false, p.explain(err)
	}
	defer func() {
		p.Stop()
		suspect = log.signs > 0
	}()
	// Killing a wrapper script would leave ffmpeg holding the pipes.
	defer context.AfterFunc(ctx, func() { labels.Close(); pixels.Close() })()

	for lines := bufio.NewScanner(labels); lines.Scan(); {
		label, ok := announced(lines.Text())
		if !ok {
			continue
		}
		if label > m.label(indices[done]) {
			return done, false, nil
		}
		frame, err := m.readFrame(pixels)
		if err != nil {
			break
		}
		if label < m.label(indices[done]) {
			continue
		}
		if err := each(m.upright.apply(overWhite(frame))); err != nil {
			return done, false, err
		}
		done++
		if done == len(indices) {
			return done, false, nil
		}
	}
	return done, false, p.explain(p.Wait())
}

func (m *movie) readFrame(pixels io.Reader) (*image.NRGBA, error) {
	w, h := m.size()
	if m.packGrey {
		grey := image.NewGray16(image.Rect(0, 0, w, h))
		_, err := io.ReadFull(pixels, grey.Pix)
		return pack(grey), err
	}
	frame := image.NewNRGBA(image.Rect(0, 0, w, h))
	_, err := io.ReadFull(pixels, frame.Pix)
	return frame, err
}

// deinterlace returns the filters that make one whole frame of each pair of fields, if there are such.
func (m *movie) deinterlace() []string {
	if m.plain || !m.isInterlaced() {
		return nil
	}
	frames := "all"
	if m.Codec == "mpeg2video" || m.Codec == "dvvideo" { // these mark the frames that are whole already
		frames = "interlaced"
	}
	// bwdif cannot follow a change of size.
	return []string{fmt.Sprintf("scale=%d:%d:interl=1", m.Width, m.Height), "bwdif=send_frame:deint=" + frames}
}

// selection returns an expression that is true for the frames at indices: a binary search
// of at most depth levels, so that it fits in an argument. Past that it admits others too.
func (m *movie) selection(indices []int, depth int) string {
	first, last, half := indices[0], indices[len(indices)-1], len(indices)/2
	if depth == 0 || last-first == len(indices)-1 {
		return fmt.Sprintf("between(pts,%d,%d)", m.label(first), m.label(last))
	}
	return fmt.Sprintf("if(lt(pts,%d),%s,%s)",
		m.label(indices[half]), m.selection(indices[:half], depth-1), m.selection(indices[half:], depth-1))
}

// ffmpeg prepares to decode from a keyframe near a time, through filters, to output.
func (m *movie) ffmpeg(ctx context.Context, from float64, filters []string, output ...string) *process {
	// Rebuilding the filters when the size changes would restart their counts.
	args := []string{"-nostdin", "-noautorotate", "-reinit_filter", "0"}
	if m.keyframes != nil {
		args = append(args, "-copyts", "-seek_timestamp", "1")
	}
	first := []string{"settb=" + m.TimeBase}
	if from > 0 {
		args = append(args, "-noaccurate_seek", "-ss", strconv.FormatFloat(from, 'f', 6, 64))
		// Frames before the first keyframe lack their references.
		first = append(first, "select='st(0,ld(0)+key)'")
	}
	return m.command(ctx, "ffmpeg", slices.Concat(args, m.decoder(), m.input(),
		[]string{"-map", "0:" + firstVideo, m.syncOption(), "passthrough", "-vf", strings.Join(append(first, filters...), ",")},
		output)...)
}

// input returns the arguments that open the file, so that every run sees the same frames.
func (m *movie) input() (args []string) {
	if m.wrapped {
		args = append(args, "-ignore_editlist", "1")
	}
	if m.Codec == "hevc" && m.keyframes == nil && !m.plain {
		// Newer decoders leave out what follows a lost frame, and later frames would take those indices.
		args = append(args, "-flags", "+output_corrupt")
	}
	return append(args, m.file.input()...)
}

// announce returns filters that write a line to a file descriptor as each frame passes.
// The metadata filter prints only frames that have some.
func announce(descriptor int) string {
	return fmt.Sprintf(`metadata=add:cosmos:1,metadata=print:cosmos:direct=1:file=pipe\\:%d`, descriptor)
}

// announced returns the timestamp in "frame:0    pts:19200   pts_time:1.5", or 0 for NOPTS.
func announced(line string) (pts int64, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 2 || !strings.HasPrefix(fields[0], "frame:") {
		return 0, false
	}
	pts, _ = strconv.ParseInt(strings.TrimPrefix(fields[1], "pts:"), 10, 64)
	return pts, true
}
