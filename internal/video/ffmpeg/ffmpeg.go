// Package ffmpeg finds and runs the ffmpeg and ffprobe programs.
package ffmpeg

import (
	"context"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"cosmos/internal/sys/usage"
)

// Find returns a usage error if program is not installed. The message goes on from
// why, as in "a.mp4 is a video".
func Find(program, why string) error {
	if _, err := exec.LookPath(program); err != nil {
		return usage.Errorf("%s, so it needs the %s program; install it with `apt install ffmpeg` or `brew install ffmpeg`", why, program)
	}
	return nil
}

// File returns the argument that names a file. The prefix keeps the name from being
// taken for an option or a URL, whatever it holds.
func File(path string) string { return "file:" + path }

// Input returns the arguments that open a file in one of the formats, a list with
// commas, and let its content open no URL.
func Input(path, formats string) []string {
	return []string{"-protocol_whitelist", "file", "-format_whitelist", formats, "-i", File(path)}
}

// A Process is a run of ffmpeg or ffprobe.
type Process struct {
	*exec.Cmd
	Log Log // complete once Wait has returned
}

// Command prepares a run that logs only errors, and that ends with ctx.
func Command(ctx context.Context, program string, args ...string) *Process {
	p := &Process{Cmd: exec.CommandContext(ctx, program, append([]string{"-v", "error"}, args...)...)}
	p.Stderr, p.WaitDelay = &p.Log, time.Second
	return p
}

// Stop ends a process that was started, if it still runs.
func (p *Process) Stop() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// A Log keeps the last few kilobytes written to it. A damaged video logs errors without end.
type Log []byte

func (l *Log) Write(data []byte) (int, error) {
	*l = append(*l, data...)
	*l = (*l)[max(len(*l)-4096, 0):]
	return len(data), nil
}

// "[mov,mp4 @ 0x55d19b93e340] moov atom not found"
var logPrefix = regexp.MustCompile(`\[[^\]]* @ \w+\] `)

// Cause returns the first error, without the name of the file at path or of the code that met it.
func (l Log) Cause(path string) string {
	text := strings.ReplaceAll(string(l), File(path)+": ", "")
	cause, _, _ := strings.Cut(logPrefix.ReplaceAllString(text, ""), "\n")
	return cause
}

// ToYUV returns a filter that converts frames to a pixel format as well as tagging them: left alone, ffmpeg
// converts by BT.601 whatever the tags say. The matrix is BT.709's, or BT.601's if bt601 is set.
func ToYUV(format string, bt601 bool) string {
	matrix := "bt709"
	if bt601 {
		matrix = "smpte170m"
	}
	return "scale=out_color_matrix=" + matrix + ":out_range=tv:flags=bicubic+accurate_rnd+full_chroma_inp,format=" + format +
		",setparams=range=tv:colorspace=" + matrix + ":color_primaries=bt709:color_trc=bt709,setsar=1"
}
