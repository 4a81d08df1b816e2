package output

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/at-wat/ebml-go"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/ffmpeg"
)

// A codec is how ffmpeg writes one kind of video file.
type codec struct {
	encoder, muxer string
	options        []string
}

var (
	h264 = codec{"libx264", "mp4", []string{"-crf", "17", "-preset", "medium", "-movflags", "+faststart"}}
	vp9  = codec{"libvpx-vp9", "webm", []string{"-crf", "20", "-b:v", "0", "-cpu-used", "3", "-row-mt", "1"}}
)

// queryTimeout bounds a run that only reads a header or lists what ffmpeg can do.
const queryTimeout = time.Minute

func (c codec) format() format { return format{open: c.open, installed: c.installed} }

// foundEncoders saves starting ffmpeg for each output of a batch. Its keys are a program and an encoder that it has.
var foundEncoders sync.Map

// installed checks for the encoder too, as some distributions build ffmpeg without it.
func (c codec) installed(path string) error {
	if err := ffmpeg.Find("ffmpeg", path+" is not a PNG, JPEG, GIF or folder"); err != nil {
		return err
	}
	program, _ := exec.LookPath("ffmpeg")
	key := [2]string{program, c.encoder}
	if _, found := foundEncoders.Load(key); found {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	p := ffmpeg.Command(ctx, "ffmpeg", "-encoders")
	list, err := p.Output()
	if err != nil {
		return usage.Errorf("%s needs ffmpeg, which does not run (%w: %.200q); install it again, or write a GIF", path, err, p.Log.Cause(path))
	}
	if !slices.Contains(strings.Fields(string(list)), c.encoder) {
		return usage.Errorf("%s needs the %s encoder, which this ffmpeg lacks; install a full build, or choose another format", path, c.encoder)
	}
	foundEncoders.Store(key, true)
	return nil
}

// movie streams frames to ffmpeg, which starts with the first.
type movie struct {
	codec
	ctx   context.Context
	draft *atomicfile.Draft
	opt   Options

	process *ffmpeg.Process
	stdin   io.WriteCloser
	rgb     []byte
}

func (c codec) open(ctx context.Context, draft *atomicfile.Draft, opt Options) (encoder, error) {
	return &movie{codec: c, ctx: ctx, draft: draft, opt: opt}, nil
}

func (m *movie) add(frame *image.NRGBA) error {
	if m.process == nil {
		if err := m.start(frame.Rect.Size()); err != nil {
			return err
		}
	}
	m.rgb = appendRGB(m.rgb[:0], frame)
	if _, err := m.stdin.Write(m.rgb); err != nil {
		return m.explain(cmp.Or(m.wait(), err))
	}
	return nil
}

// start gives ffmpeg none of the user's text: it writes to the draft, and reads the settings from a file.
func (m *movie) start(size image.Point) error {
	if size.X%2 != 0 || size.Y%2 != 0 {
		return usage.Errorf("a video's sides must be even, not %dx%d; resize the frames, or write a GIF or a folder", size.X, size.Y)
	}
	tags := m.draft.Scratch("tags")
	if err := os.WriteFile(tags, ffmetadata(comment(m.opt.Settings)), 0o600); err != nil {
		return err
	}
	threads := strconv.Itoa(m.opt.Threads) // to ffmpeg too, 0 means all
	p := ffmpeg.Command(m.ctx, "ffmpeg", slices.Concat(
		[]string{"-xerror", "-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", fmt.Sprintf("%dx%d", size.X, size.Y)},
		[]string{"-framerate", strconv.FormatFloat(m.opt.FPS, 'f', -1, 64), "-i", "pipe:0"},
		[]string{"-f", "ffmetadata", "-i", ffmpeg.File(tags), "-map", "0:v", "-map_metadata", "1"},
		[]string{"-vf", ffmpeg.ToYUV("yuv420p", m.opt.BT601), "-filter_threads", threads, "-c:v", m.encoder, "-threads", threads}, m.options,
		// Without bitexact, a WebM has random identifiers and no two runs give the same file.
		[]string{"-fflags", "+bitexact", "-f", m.muxer, ffmpeg.File(m.draft.Path())},
	)...)
	stdin, err := p.StdinPipe()
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return err
	}
	m.process, m.stdin = p, stdin
	return nil
}

func (m *movie) wait() error {
	m.stdin.Close()
	return m.process.Wait()
}

func (m *movie) finish() error { return m.explain(m.wait()) }

func (m *movie) explain(err error) error {
	if err == nil || m.ctx.Err() != nil {
		return m.ctx.Err()
	}
	return fmt.Errorf("ffmpeg could not write the %s file (%w): %.200q", m.muxer, err, m.process.Log.Cause(m.draft.Path()))
}

func (m *movie) close() {
	if m.process != nil {
		m.process.Stop()
	}
}

// ffmetadata returns a file of ffmpeg's tags that sets the comment. It has no last
// newline, which ffmpeg would take as escaped if the text ended in a backslash.
func ffmetadata(comment []byte) []byte {
	out := []byte(";FFMETADATA1\n")
	if len(comment) > 0 {
		out = append(out, "comment="...)
	}
	for _, b := range comment {
		if strings.IndexByte("=;#\\\n\r", b) >= 0 {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	return out
}

const webmSignature = "\x1a\x45\xdf\xa3"

// readWebMComment returns the comment tag of a WebM that has our header near its start, or nil.
func readWebMComment(r io.Reader) []byte {
	head, _ := io.ReadAll(io.LimitReader(r, 16<<10))
	if !bytes.Contains(head, []byte(headerPrefix)) {
		return nil
	}
	var file struct {
		Segment struct {
			Tags struct {
				Tag []struct {
					SimpleTag []struct{ TagName, TagString string }
				}
			} `ebml:",stop"`
		}
	}
	err := ebml.Unmarshal(io.MultiReader(bytes.NewReader(head), r), &file, ebml.WithMaxLeafElementSize(maxComments))
	for _, tag := range file.Segment.Tags.Tag {
		for _, simple := range tag.SimpleTag {
			if errors.Is(err, ebml.ErrReadStopped) && strings.EqualFold(simple.TagName, "comment") {
				return []byte(simple.TagString)
			}
		}
	}
	return nil
}

func probeMovieComment(path string) ([]byte, error) {
	if err := ffmpeg.Find("ffprobe", "it is a video"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	p := ffmpeg.Command(ctx, "ffprobe", append(ffmpeg.Input(path, "mov,matroska"), "-show_entries", "format_tags=comment", "-of", "json")...)
	text, err := p.Output()
	if err != nil {
		return nil, fmt.Errorf("the video is damaged or cut short (ffprobe: %.200q); copy it again", p.Log.Cause(path))
	}
	var probe struct {
		Format struct {
			Tags struct{ Comment string } // in either letter case
		}
	}
	err = json.Unmarshal(text, &probe)
	return []byte(probe.Format.Tags.Comment), err
}
