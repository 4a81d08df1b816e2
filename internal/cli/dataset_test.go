package cli_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cosmos/internal/job/ledger"
	"cosmos/internal/video/output"
)

// measure runs a command in a folder, and reports its processor time and peak memory. It returns the standard output.
func measure(b *testing.B, folder string, args ...string) []byte {
	cmd := exec.Command("cosmos", args...)
	cmd.Dir, cmd.Stderr = folder, os.Stderr
	out, err := cmd.Output()
	check(b, err)
	b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "peak-MB") // Linux counts in KiB
	b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
	return out
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// episodeName spreads episodes over folders of 1,000.
func episodeName(i int) string { return fmt.Sprintf("day%03d/episode%06d", i/1000, i) }

// writeEpisodes fills episodes/ in a new folder with copies of one clip, each with a caption.
func writeEpisodes(b *testing.B, episodes int) (folder string) {
	folder = b.TempDir()
	measure(b, folder, "gen", "text2world", "a red circle", "--model", "demo", "--steps", "1", "--quiet", "-o", "clip.mp4")
	clip, err := os.ReadFile(filepath.Join(folder, "clip.mp4"))
	check(b, err)
	for i := range episodes {
		path := filepath.Join(folder, "episodes", episodeName(i))
		check(b, os.MkdirAll(filepath.Dir(path), 0o777))
		check(b, os.WriteFile(path+".mp4", clip, 0o666))
		check(b, os.WriteFile(path+".txt", fmt.Append(nil, strings.Repeat("a red circle moving left ", 3), strings.Repeat("a ", i%10)), 0o666))
	}
	return folder
}

// BenchmarkDatasetPlan is a dry run of 100,000 episodes with the default model, which takes each one's size from its shape.
func BenchmarkDatasetPlan(b *testing.B) {
	const episodes = 100_000
	folder := writeEpisodes(b, episodes)
	for b.Loop() {
		out := measure(b, folder, "batch", "episodes", "--output-dir", "clips", "--dry-run", "--quiet")
		if square := bytes.Count(out, []byte(`"width":960,"height":960`)); square != episodes {
			b.Fatalf("%d jobs have the shape of their episode", square)
		}
	}
}

// BenchmarkDatasetManifest lists 10,000 finished clips. A batch makes the first, and the others are copies with its ledger's entries.
func BenchmarkDatasetManifest(b *testing.B) {
	const clips = 10_000
	folder := writeEpisodes(b, clips)
	measure(b, folder, "batch", "episodes", "--output-dir", "clips", "--model", "demo", "--steps", "1", "--quiet", "--shard", fmt.Sprint("0/", clips))
	l := ledger.Ledger{Folder: filepath.Join(folder, "clips")}
	batches, err := l.Batches()
	check(b, err)
	first := filepath.Join(l.Folder, batches[0].Jobs[0].Output)
	clip, err := os.ReadFile(first)
	check(b, err)
	identity, err := output.Identify(first)
	check(b, err)
	results := l.NewResults()
	defer results.Close()
	for _, j := range batches[0].Jobs[1:] {
		path := filepath.Join(l.Folder, j.Output)
		check(b, os.MkdirAll(filepath.Dir(path), 0o777))
		check(b, os.WriteFile(path, clip, 0o666))
		check(b, results.Add(ledger.Result{Output: j.Output, Key: j.Key, Status: ledger.Made, Stamp: identity.Stamp, Time: batches[0].Time}))
	}
	for b.Loop() {
		out := measure(b, folder, "manifest", "clips", "--quiet")
		manifest, err := os.ReadFile(filepath.Join(folder, strings.TrimSpace(string(out))))
		if listed := bytes.Count(manifest, []byte("\n")); listed != clips {
			b.Fatalf("%d clips were listed (%v)", listed, err)
		}
	}
}
