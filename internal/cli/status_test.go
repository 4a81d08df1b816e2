package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cosmos/internal/dataset"
	"cosmos/internal/job/ledger"
)

// heldGuard lets the first output of each worker pass, and holds the later ones until there is a file called go.
const heldGuard = `
if grep -q '"stage":"output"'; then
	while [ -e passed$PPID ] && [ ! -e go ] && kill -0 $PPID; do sleep 0.05; done
	touch passed$PPID
fi
echo '{"allow": true}'
`

func TestStatusOfThreeWorkersOneStoppedAndOneKilled(t *testing.T) {
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		t.Skip("without /proc, a worker shows as silent only after half a minute")
	}
	work := workFolder(t.TempDir())
	work.put(t, "guard.sh", []byte(heldGuard))
	work.put(t, "jobs.csv", []byte("prompt,count\na red circle,6\n"))
	start := func(shard int) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "cosmos", "batch", "jobs.csv", "--output-dir", "clips", "--model", "demo", "--steps", "1",
			"--threads", "1", "--guard-cmd", "sh guard.sh", "--shard", fmt.Sprint(shard, "/3"))
		cmd.Dir, cmd.Env = string(work), append(os.Environ(), "XDG_CACHE_HOME="+t.TempDir())
		check(t, cmd.Start())
		return cmd
	}
	// Every look must add up, and never count more than is on the disk, or less than before.
	done := 0
	await := func(want string) (p dataset.Progress) {
		t.Helper()
		for began, got := time.Now(), ""; got != want; time.Sleep(20 * time.Millisecond) {
			if time.Since(began) > 2*time.Minute {
				t.Fatalf("status says %q, and not %q", got, want)
			}
			said, err := work.run(t, "status clips --json")
			if p = (dataset.Progress{}); err != nil && got == "" {
				continue // the first worker has yet to begin
			}
			check(t, json.Unmarshal([]byte(said), &p))
			files, _ := filepath.Glob(string(work) + "/clips/*.png")
			if p.Done+p.Running+p.Pending != 6 || p.Done > len(files) || p.Done < done {
				t.Fatalf("with %d files, and after %d were done, status says %s", len(files), done, said)
			}
			done, got = p.Done, fmt.Sprint(p.Done, " done, ", p.Running, " running, ", p.Unattended, " unattended:")
			for _, w := range p.Workers {
				got += " " + strings.Replace(string(w.State), string(dataset.Slow), string(ledger.Working), 1) // a busy machine may slow any
			}
		}
		return p
	}

	workers := []*exec.Cmd{start(0), start(1), start(2)}
	if p := await("3 done, 3 running, 0 unattended: working working working"); p.JobsPerHour <= 0 || *p.SecondsLeft <= 0 {
		t.Errorf("the pace is %v, with %v s left", p.JobsPerHour, *p.SecondsLeft)
	}
	check(t, workers[1].Process.Signal(syscall.SIGSTOP))
	await("3 done, 2 running, 1 unattended: working stopped working")
	check(t, workers[2].Process.Kill())
	await("3 done, 1 running, 2 unattended: working stopped dead")
	work.put(t, "go", nil)
	if p := await("4 done, 0 running, 2 unattended: stopped dead"); p.SecondsLeft != nil {
		t.Errorf("no worker is at work, and yet %v s are left", *p.SecondsLeft)
	}
	if said, _ := work.run(t, "status clips"); !strings.Contains(said, "dead     shard 2/3") || !strings.Contains(said, "run the batch again") {
		t.Errorf("status says %s", said)
	}
	check(t, workers[1].Process.Signal(syscall.SIGCONT))
	await("5 done, 0 running, 1 unattended: dead")
	workers = append(workers, start(2))
	if said, err := work.run(t, "status clips --interval 50ms"); err != nil || !strings.HasSuffix(said, "0 rejected\nthe run has ended\n") {
		t.Errorf("watching ended with %v: %s", err, said)
	}
	for _, worker := range workers {
		_ = worker.Wait()
	}
}

// BenchmarkStatus reads 100,000 finished jobs: four seeds of 25,000 episodes, each in a folder of its own as LeRobot's are.
func BenchmarkStatus(b *testing.B) {
	const jobs, journals, goal = 100_000, 160, 3 * time.Second
	l := ledger.Ledger{Folder: b.TempDir()}
	var results []*ledger.Journal[ledger.Result]
	for range journals {
		results = append(results, l.NewResults())
	}
	all, digest := make([]ledger.Job, jobs), ledger.Digest(nil)
	for i := range all {
		e := &ledger.Episode{Name: fmt.Sprintf("episode_%06d", i/4), File: "videos/observation.images.wrist/chunk-000/file-000.mp4", Camera: "observation.images.wrist", FPS: 30}
		e.ID = e.Name + "/observation_images_wrist"
		j := ledger.Job{ID: fmt.Sprint(e.ID, "-s", i%4), Key: digest[:16], Row: digest[:16], Prompt: strings.Repeat("pick up the cube ", 8), Input: "data/" + e.File, File: "../data/" + e.File, Episode: e}
		j.Output = j.ID + ".mp4"
		all[i] = j
		check(b, os.MkdirAll(filepath.Join(l.Folder, e.Name), 0o777))
		check(b, os.WriteFile(filepath.Join(l.Folder, j.Output), nil, 0o666))
		check(b, results[i%journals].Add(ledger.Result{
			Output: j.Output, Key: j.Key, Status: ledger.Made, Stamp: digest, Time: time.Now(), Receipt: digest + digest, Digests: ledger.Digests{File: digest},
		}))
	}
	check(b, l.WriteJobs(ledger.Source{Time: time.Now()}, func(add func(ledger.Job) error) (err error) {
		for i := 0; err == nil && i < jobs; i++ {
			err = add(all[i])
		}
		return err
	}))
	for b.Loop() {
		if out := measure(b, l.Folder, "status", "."); !strings.HasPrefix(string(out), "100000 of 100000 done") {
			b.Fatalf("status says %s", out)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/goal.Seconds(), "of-goal")
}
