package video

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"cosmos/internal/usage"
)

// containers are the demuxers that ffmpeg may use. Each reads its one file. Left out are
// those that open others, or URLs: hls, dash, concat, image2's patterns and so on.
const containers = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,mxf,nut,rm,dv,apng," +
	"ivf,obu,av1,h264,hevc,m4v,mpegvideo,yuv4mpegpipe"

// input returns the arguments that open the file. The prefix keeps its name from being
// taken for a URL, whatever it holds.
func (f file) input() []string {
	return []string{"-protocol_whitelist", "file", "-format_whitelist", containers, "-i", "file:" + f.path}
}

// A process is a run of ffmpeg or ffprobe on one file.
type process struct {
	*exec.Cmd
	ctx  context.Context
	file file
	log  recent
}

func (f file) command(ctx context.Context, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(ctx, program, append([]string{"-v", "error"}, args...)...), ctx: ctx, file: f}
	p.Stderr, p.WaitDelay = &p.log, time.Second
	return p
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
		p.stop()
		return err
	}
	stdout.Close()
	return p.explain(p.Wait())
}

func (p *process) stop() {
	_ = p.Process.Kill() // It may have ended.
	_ = p.Wait()
}

var (
	// "[mov,mp4 @ 0x55d19b93e340] moov atom not found"
	logPrefix = regexp.MustCompile(`\[[^\]]* @ \w+\] `)
	unlisted  = regexp.MustCompile(`\[(\S+) @ \w+\] Format not on whitelist`)
)

// explain turns the error from starting or awaiting the process into a message.
func (p *process) explain(err error) error {
	name, log := p.file.name, strings.ReplaceAll(string(p.log), "file:"+p.file.path+": ", "")
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case p.ctx.Err() != nil:
		return p.ctx.Err()
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return usage.Errorf("%s is not a still or a GIF, so it needs the %s program; "+
			"install it with `apt install ffmpeg` or `brew install ffmpeg`", name, p.Args[0])
	case exit == nil || !exit.Exited():
		return fmt.Errorf("reading %s: %s: %w", name, p.Args[0], err)
	case unlisted.MatchString(log):
		return usage.Errorf("%s is in the %s format, which is not a video or picture format that cosmos reads; give an MP4, MKV, PNG or JPEG file",
			name, unlisted.FindStringSubmatch(log)[1])
	}
	cause, _, _ := strings.Cut(logPrefix.ReplaceAllString(log, ""), "\n")
	return usage.Errorf("cannot decode %s (%s: %.200q); it is damaged, cut short or not a video, so copy or export it again",
		name, p.Args[0], cause)
}

// endedEarly reports whether Matroska's demuxer met the end of the file inside an element.
func (p *process) endedEarly() bool { return strings.Contains(string(p.log), "File ended prematurely") }

// recent keeps the last few kilobytes written to it. A damaged video logs errors without end.
type recent []byte

func (r *recent) Write(data []byte) (int, error) {
	*r = append(*r, data...)
	*r = (*r)[max(len(*r)-4096, 0):]
	return len(data), nil
}
