package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cosmos/internal/job/ledger"
)

// runBatch runs the command in a scratch folder with an empty cache, and returns its output.
func runBatch(b *testing.B, list string, args ...string) ([]byte, *os.ProcessState) {
	cmd := exec.Command("cosmos", append([]string{"batch", list, "--quiet", "--output-dir", b.TempDir()}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "COSMOS_CACHE_DIR="+b.TempDir()), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatal(err)
	}
	return out, cmd.ProcessState
}

func writeList(b *testing.B, name, head string, jobs int, row func(i int) string) string {
	path := filepath.Join(b.TempDir(), name)
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	fmt.Fprint(file, head)
	for i := range jobs {
		fmt.Fprintln(file, row(i))
	}
	return path
}

// BenchmarkBatchOverhead reports the share of a batch's wall time, from the process's start to its end, in which no
// network runs. Each of its 200 jobs has its own prompt, reads a picture and writes a clip.
func BenchmarkBatchOverhead(b *testing.B) {
	const jobs = 200
	picture := filepath.Join(b.TempDir(), "circle.png")
	runBatch(b, writeList(b, "first.csv", "prompt,output\n", 1, func(int) string { return "a red circle,circle.png" }),
		"--model", "demo", "--output-dir", filepath.Dir(picture))
	list := writeList(b, "jobs.csv", "prompt,image\n", jobs, func(i int) string {
		return fmt.Sprintf("a red circle moving left%s%s,%s", strings.Repeat(" a", i%15), strings.Repeat(" red", i/15), picture)
	})
	var networks float64
	for b.Loop() {
		out, _ := runBatch(b, list, "--model", "demo")
		if done := bytes.Count(out, []byte(`"status":"done"`)); done != jobs {
			b.Fatalf("%d jobs were done", done)
		}
		for text := range bytes.Lines(out) {
			var line struct{ Seconds map[string]float64 }
			if err := json.Unmarshal(text, &line); err != nil {
				b.Fatal(err)
			}
			networks += line.Seconds["t5"] + line.Seconds["vae_encoder"] + line.Seconds["transformer"] + line.Seconds["vae"]
		}
	}
	b.ReportMetric(100*(1-networks/b.Elapsed().Seconds()), "%-outside-networks")
}

// BenchmarkBatchCheck times a dry run of 100,000 jobs, which checks them and prints the plan, and reports its peak memory.
func BenchmarkBatchCheck(b *testing.B) {
	const jobs, prompt = 100_000, "A robot arm lifts a red box from the conveyor belt and stacks it on a pallet while the camera stays still"
	for _, format := range []struct{ name, head, row string }{
		{"jsonl", "", `{"id": "job-%d", "prompt": "%s %[1]d", "video": "in/%[1]d.mp4", "output": "%[1]d.gif", "steps": %[3]d}`},
		{"csv", "id,prompt,video,output,steps\n", "job-%d,%s %[1]d,in/%[1]d.mp4,%[1]d.gif,%[3]d"},
		{"yaml", "", "- id: job-%d\n  prompt: %s %[1]d\n  video: in/%[1]d.mp4\n  output: %[1]d.gif\n  steps: %[3]d"},
	} {
		b.Run(format.name, func(b *testing.B) {
			list := writeList(b, "jobs."+format.name, format.head, jobs, func(i int) string { return fmt.Sprintf(format.row, i, prompt, 1+i%50) })
			for b.Loop() {
				out, state := runBatch(b, list, "--dry-run")
				if planned := bytes.Count(out, []byte("\n")); planned != jobs {
					b.Fatalf("%d jobs were planned", planned)
				}
				b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "peak-MB") // Linux counts in KiB
				b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
			}
		})
	}
}

// BenchmarkBatchRerun times a batch whose 10,000 transfer jobs are all finished. One is really made. The others
// follow the same control, and their clips are hard links to its own, so that they can share its receipt. Each is still reviewed alone.
func BenchmarkBatchRerun(b *testing.B) {
	const jobs = 10_000
	folder := b.TempDir()
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	control := filepath.Join(folder, "depth.mp4")
	clip := func(i int) string { return filepath.Join(folder, "clips", fmt.Sprintf("%d.mp4", i)) }
	run := func(jobs int, status string) *os.ProcessState {
		list := writeList(b, "jobs.csv", "prompt,control,output\n", jobs, func(i int) string { return fmt.Sprintf("A kitchen,depth=%s,%d.mp4", control, i) })
		out, state := runBatch(b, list, "--output-dir", filepath.Dir(clip(0)), "--model", "../../testdata/cosmos3/nano",
			"--seed=1", "--steps=1", "--width=32", "--height=32", "--whole-chunks=false")
		if n := bytes.Count(out, []byte(`"status":"`+status+`"`)); n != jobs {
			b.Fatalf("%d of %d jobs were %s", n, jobs, status)
		}
		return state
	}
	check(exec.Command("ffmpeg", "-f", "lavfi", "-i", "testsrc=s=32x32:r=24", "-frames:v", "5", "-pix_fmt", "yuv420p", control).Run())
	run(1, "done")
	l := ledger.Ledger{Folder: filepath.Dir(clip(0))}
	results, err := l.Results()
	journal, result := l.NewResults(), results["0.mp4"]
	for i := 1; i < jobs; i++ {
		result.Output = filepath.Base(clip(i))
		check(errors.Join(err, os.Link(clip(0), clip(i)), journal.Add(result)))
	}
	check(journal.Close())
	run(jobs, "skipped")
	for b.Loop() {
		state := run(jobs, "skipped")
		b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
	}
}
