package cli_test

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/job/ledger"
	"cosmos/internal/video"
)

const episodeFrames = 300

// recordEpisodes writes a data set of equal episodes, with two cameras and 14 values in an action.
func recordEpisodes(b *testing.B, folder string, episodes int) {
	size, path := image.Pt(64, 64), filepath.Join(folder, "take.mp4")
	check(b, lerobot.Encode(b.Context(), path, size, 30, lerobot.Training, func(add func([]byte) error) (err error) {
		for n := range episodeFrames {
			err = cmp.Or(err, add(bytes.Repeat([]byte{byte(n), 90, 30, 255}, size.X*size.Y)))
		}
		return err
	}))
	cameras, clip := lerobot.OneCamera("front", size, 30), lerobot.Clip{Selection: video.Selection{Path: path, FPS: 30}}
	cameras.Features = append(cameras.Features, lerobot.OneCamera("wrist", size, 30).Features...)
	actions := make([]float32, 14*episodeFrames)
	for i := range actions {
		actions[i] = rand.Float32()
	}
	take := lerobot.Item{
		Set: cameras, Episode: lerobot.Episode{Tasks: []string{"a red circle"}}, Length: episodeFrames,
		Clips: map[string]lerobot.Clip{"front": clip, "wrist": clip}, Actions: func() ([]float32, error) { return actions, nil },
	}
	check(b, lerobot.Write(b.Context(), filepath.Join(folder, "one"), []lerobot.Item{take}, func(int) {}))
	one, err := lerobot.Open(filepath.Join(folder, "one"))
	check(b, err)
	check(b, lerobot.Write(b.Context(), filepath.Join(folder, "source"), slices.Repeat([]lerobot.Item{{Set: one, Episode: one.Episodes[0]}}, episodes), func(int) {}))
}

// exportEpisodes has a batch redraw one camera of the first episode, and enters copies of that clip for
// the others. It returns the processor time of their export with its ffmpegs, and the peak memory of the largest process.
func exportEpisodes(b *testing.B, episodes int) (seconds, megabytes float64) {
	folder := b.TempDir()
	recordEpisodes(b, folder, episodes)
	run := func(args ...string) *os.ProcessState {
		cmd := exec.Command("cosmos", append(args, "--quiet")...)
		cmd.Dir, cmd.Stderr = folder, os.Stderr
		check(b, cmd.Run())
		return cmd.ProcessState
	}
	run("batch", "source", "--camera", "front", "--output-dir", "clips", "--model", "demo", "--steps", "1", "--strength", "0.9", "--shard", fmt.Sprint("0/", episodes))
	l := ledger.Ledger{Folder: filepath.Join(folder, "clips")}
	batches, err := l.Batches()
	check(b, err)
	known, err := l.Results()
	check(b, err)
	first := batches[0].Jobs[0].Output
	clip, err := os.ReadFile(filepath.Join(l.Folder, first))
	check(b, err)
	results := l.NewResults()
	for _, j := range batches[0].Jobs[1:] {
		path, result := filepath.Join(l.Folder, j.Output), known[first]
		result.Output, result.Key = j.Output, j.Key
		check(b, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, clip, 0o666), results.Add(result)))
	}
	check(b, results.Close())

	state := run("manifest", "clips", "--export", "set", "--layout", "lerobot")
	set, err := lerobot.Open(filepath.Join(folder, "set"))
	check(b, err)
	last := set.Episodes[episodes-1]
	view, err := set.View(last, "front")
	check(b, err)
	exported, err := os.ReadFile(filepath.Join(set.Folder, view.File))
	if err != nil || last.Length != episodeFrames || !bytes.HasSuffix(exported, clip[bytes.LastIndex(clip, []byte("mdat")):]) {
		b.Fatalf("the last episode has %d frames, or its clip was encoded again (%v)", last.Length, err)
	}
	return (state.UserTime() + state.SystemTime()).Seconds(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
}

// BenchmarkLeRobotExport reports the time for a frame among 1,000 episodes, as a ratio to that among 100.
func BenchmarkLeRobotExport(b *testing.B) {
	for b.Loop() {
		few, _ := exportEpisodes(b, 100)
		many, megabytes := exportEpisodes(b, 1000)
		ratio := many / few / 10
		b.ReportMetric(many, "cpu-s")
		b.ReportMetric(ratio, "ratio")
		b.ReportMetric(megabytes, "peak-MB")
		if ratio > 1.25 || megabytes > 500 {
			b.Fatalf("a frame takes %.2f times as long, and the peak is %.0f MB", ratio, megabytes)
		}
	}
}
