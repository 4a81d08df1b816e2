package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cosmos/internal/settings"
)

// A hostCase is a named model's job at its default size.
type hostCase struct {
	name, model string
	task        settings.Task
}

var (
	edgeClip     = hostCase{"edge-clip", "cosmos3-edge", settings.Video2World}
	predictClip  = hostCase{"2b-clip", "2b", settings.Video2World}
	predictImage = hostCase{"2b-picture", "2b", settings.Txt2Img}
	animaImage   = hostCase{"anima-picture", "anima", settings.Txt2Img}
)

// BenchmarkHostAlone times whole commands on a stand-in for CUDA that computes nothing, as an infinitely fast card would,
// in turn with an earlier commit's. It reports the best of each. make bench-host sets it up.
func BenchmarkHostAlone(b *testing.B) {
	programs := []string{os.Getenv("COSMOS_BENCH_PROGRAM"), os.Getenv("COSMOS_BENCH_BASELINE")}
	for _, c := range []hostCase{edgeClip, predictClip, predictImage, animaImage} {
		b.Run(c.name, func(b *testing.B) {
			flags := c.install(b)
			if c.task != settings.Txt2Img {
				flags = append(flags, "--steps", "35", "-o", "clip.mp4")
			}
			var walls, processors [2][]time.Duration
			runBoth := func() {
				for i, program := range programs {
					cmd := onStandin(b, program, append([]string{"gen", string(c.task), newPrompt()}, flags...), "STANDIN_IDLE=1")
					start := time.Now()
					mustRun(b, cmd)
					walls[i] = append(walls[i], time.Since(start))
					processors[i] = append(processors[i], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
				}
			}
			runBoth() // to warm the files and the caches
			for range 3 * b.N {
				runBoth()
			}
			for unit, times := range map[string][2][]time.Duration{"wall": walls, "cpu": processors} {
				now, before := slices.Min(times[0][1:]).Seconds(), slices.Min(times[1][1:]).Seconds()
				b.ReportMetric(now, unit+"-s")
				b.ReportMetric(now/before, unit+"/baseline")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkHostBatch reports the share of a batch's time in which a card with an H100's rates is busy:
// from the program's start, and over the last three quarters of its work, by when the weights are loaded.
func BenchmarkHostBatch(b *testing.B) {
	for _, c := range []struct {
		hostCase
		jobs int
	}{{edgeClip, 32}, {predictImage, 96}} {
		b.Run(c.name, func(b *testing.B) {
			program, flags := os.Getenv("COSMOS_BENCH_PROGRAM"), c.install(b)
			mustRun(b, onStandin(b, program, append([]string{"gen", string(c.task), newPrompt()}, flags...), "STANDIN_IDLE=1")) // to warm the files
			args, list := append([]string{"batch", "-"}, flags...), ""
			for i := range c.jobs {
				name := fmt.Sprint(i, map[settings.Task]string{settings.Txt2Img: ".png", settings.Video2World: ".mp4"}[c.task])
				list += fmt.Sprintf("{\"prompt\": %q, \"output\": %q}\n", fmt.Sprint(newPrompt(), i), name)
			}
			for b.Loop() {
				log := filepath.Join(b.TempDir(), "card")
				cmd := onStandin(b, program, args, "STANDIN_TIMED="+log)
				cmd.Stdin = strings.NewReader(list)
				mustRun(b, cmd)
				whole, loaded := busyShares(b, log)
				b.ReportMetric(100*whole, "%busy")
				b.ReportMetric(100*loaded, "%busy-once-loaded")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// busyShares reads the stand-in's log, which has a line for each pause. Both shares end at the last pause.
func busyShares(b *testing.B, log string) (whole, loaded float64) {
	type pause struct{ length, at, work float64 }
	var pauses []pause
	data, err := os.ReadFile(log)
	for line := range strings.Lines(string(data)) {
		var p pause
		if _, err := fmt.Sscanf(line, "idle for %f s at %f s, after %f s of work", &p.length, &p.at, &p.work); err == nil {
			pauses = append(pauses, p)
		}
	}
	if len(pauses) < 2 {
		b.Fatalf("the stand-in's log has too few pauses (%v):\n%s", err, data)
	}
	from, last := pauses[0], pauses[len(pauses)-1]
	for _, p := range pauses {
		if p.work <= last.work/4 {
			from = p
		}
	}
	return last.work / last.at, (last.work - from.work) / (last.at - from.at)
}

// install puts the model in the benchmark's cache, with zeros for weights, and returns the flags of its job.
func (c hostCase) install(b *testing.B) []string {
	cache := os.Getenv("COSMOS_BENCH_CACHE")
	if cache == "" {
		b.Skip("run make bench-host")
	}
	var r *release
	switch c {
	case edgeClip:
		const sentence, realBytes = "The clip is blurred and badly lit, and it flickers. ", 17_578
		r = releasedEdge(b)
		r.small["assets/negative_prompt.json"] = `{"context": "` + strings.Repeat(sentence, realBytes/len(sentence)) + `"}`
	case animaImage:
		r = releasedAnima(b)
	default:
		r = releasedPredict2(b, c.task)
	}
	r.install(cacheFolder(cache, settings.FindPreset(c.model)[c.task].Repo), nil)
	flags := []string{"--model", c.model, "--device", "cuda"}
	if c.task == settings.Txt2Img {
		return flags
	}
	picture, err := filepath.Abs("../../testdata/frames/f4.png")
	r.check(err)
	return append(flags, "--image", picture, "--aspect", "16:9")
}

// newPrompt returns one that no cache has.
func newPrompt() string {
	return fmt.Sprint("The car turns left at kilometre ", time.Now().UnixMicro())
}

// onStandin returns a command that runs on a card of 80 GB. Such a card's results mean nothing, so they are not checked.
func onStandin(b *testing.B, program string, args []string, mode ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Dir, cmd.Env = b.TempDir(), slices.Concat(os.Environ(), mode, []string{
		"COSMOS_CUDA_DEBUG=unchecked", "STANDIN_MIB=81000", "CUDA_VISIBLE_DEVICES=0", "HF_HUB_OFFLINE=1",
		"COSMOS_CACHE_DIR=" + os.Getenv("COSMOS_BENCH_CACHE"),
	})
	return cmd
}

func mustRun(b *testing.B, cmd *exec.Cmd) {
	if said, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v: %v\n%s", cmd, err, said)
	}
}
