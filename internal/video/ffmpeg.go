package video

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video/ffmpeg"
)

// containers are the demuxers that ffmpeg may use. Each reads its one file. Left out are
// those that open others, or URLs: hls, dash, concat, image2's patterns and so on.
const containers = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,mxf,nut,rm,dv,apng," +
	"ivf,obu,av1,h264,hevc,m4v,mpegvideo,yuv4mpegpipe"

// A process is a run of ffmpeg or ffprobe on one file.
type process struct {
	*ffmpeg.Process
	ctx  context.Context
	file file
}

func (f file) input() []string {
	// ffmpeg counts the pixels that pad a frame to whole blocks, so its limit has room for them.
	return append([]string{"-max_pixels", strconv.Itoa(f.pixelLimit() + f.pixelLimit()/8)}, ffmpeg.Input(f.path, containers)...)
}

func (f file) command(ctx context.Context, program string, args ...string) *process {
	return &process{ffmpeg.Command(ctx, program, args...), ctx, f}
}

// lines runs the process, and calls each with every line that it prints.
func (p *process) lines(each func(string) error) error {
	stdout, err := p.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return p.explain(err)
	}
	for scanner := bufio.NewScanner(stdout); err == nil && scanner.Scan(); {
		err = each(scanner.Text())
	}
	if err != nil {
		p.Stop()
		return err
	}
	stdout.Close()
	return p.explain(p.Wait())
}

var (
	unlisted  = regexp.MustCompile(`\[(\S+) @ \w+\] Format not on whitelist`)
	oversized = regexp.MustCompile(`Picture size (\d+x\d+) exceeds`)
)

// explain turns the error from starting or awaiting the process into a message.
func (p *process) explain(err error) error {
	name, log := p.file.name, string(p.Log)
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case p.ctx.Err() != nil:
		return p.ctx.Err()
	case oversized.MatchString(log):
		return p.file.tooLarge(oversized.FindStringSubmatch(log)[1])
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return ffmpeg.Find(p.Args[0], name+" is not a still or an animation")
	case exit == nil || !exit.Exited():
		return fmt.Errorf("reading %s: %s: %w", name, p.Args[0], err)
	case unlisted.MatchString(log):
		return usage.Errorf("%s is in the %s format, which is not a video or picture format that cosmos reads; give an MP4, MKV, PNG or JPEG file",
			name, unlisted.FindStringSubmatch(log)[1])
	}
	return usage.Errorf("cannot decode %s (%s: %.200q); it is cut short, not a video, or of a kind that this ffmpeg lacks, so copy or export it again",
		name, p.Args[0], p.Log.Cause(p.file.path))
}

// endedEarly reports whether Matroska's demuxer met the end of the file inside an element.
func (p *process) endedEarly() bool { return strings.Contains(string(p.Log), "File ended prematurely") }
