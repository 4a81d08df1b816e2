package ledger

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (l Ledger) size() (files int, bytes int64) {
	for _, entry := range must(os.ReadDir(l.path(""))) {
		files, bytes = files+1, bytes+must(entry.Info()).Size()
	}
	return files, bytes
}

func listOf(outputs ...string) JobList {
	return func(add func(Job) error) (err error) {
		for _, output := range outputs {
			err = errors.Join(err, add(Job{Output: output}))
		}
		return err
	}
}

func TestTheLedgerDoesNotGrowWithTheRuns(t *testing.T) {
	l := Ledger{t.TempDir()}
	var first int64
	for run := range 30 {
		must(0, l.WriteJobs(Source{Path: fmt.Sprint("list", run), Time: time.Now()}, listOf("a", "b")))
		results, scores, score := l.NewResults(), l.NewScores(), float64(run)
		for _, output := range []string{"a", "b"} {
			must(0, results.Add(Result{Output: output, Stamp: fmt.Sprint(run), Time: time.Now()}))
			must(0, scores.Add(Score{Output: output, Stamp: fmt.Sprint(run), Critic: "c", Score: &score, Time: time.Now()}))
		}
		must(0, errors.Join(results.Close(), scores.Close()))
		if run == 0 {
			_, first = l.size()
		}
	}
	if files, bytes := l.size(); files != 4 || bytes > first*5/4 {
		t.Errorf("%d files of %d bytes, after %d bytes at first", files, bytes, first)
	}
	var scores []float64
	must(0, l.Scores(func(s Score) { scores = append(scores, *s.Score) }))
	if stamp := must(l.Results())["b"].Stamp; stamp != "29" || !slices.Equal(scores, []float64{29, 29}) {
		t.Errorf("the last result has the stamp %s, and the scores are %v", stamp, scores)
	}
}

func TestReadersMissNothingWhileShardsCompact(t *testing.T) {
	l := Ledger{t.TempDir()}
	var shards sync.WaitGroup
	for shard := range 4 {
		shards.Go(func() {
			for run := range 8 {
				journal := l.NewResults()
				must(0, errors.Join(journal.Add(Result{Output: fmt.Sprint(shard, run), Time: time.Now()}), journal.Close()))
				for earlier, all := 0, must(l.Results()); earlier <= run; earlier++ {
					if _, ok := all[fmt.Sprint(shard, earlier)]; !ok {
						t.Errorf("run %d of shard %d is missing", earlier, shard)
					}
				}
			}
		})
	}
	shards.Wait()
	l.NewResults()
	if files, _ := l.size(); files > 4 || len(must(l.Results())) != 32 {
		t.Errorf("%d results in %d files", len(must(l.Results())), files)
	}
}

func TestAnIdleJournalIsMergedAndItsWriterGoesOn(t *testing.T) {
	l := Ledger{t.TempDir()}
	slow, quick, longAgo := l.NewResults(), l.NewResults(), time.Now().Add(-time.Hour)
	must(0, slow.Add(Result{Output: "a", Stamp: "s", Time: longAgo, Digests: Digests{File: "d"}}))
	released := l.file("results", "20260101T000000-0123abcd")
	must(0, os.WriteFile(released, []byte(`{"output":"c","time":"2026-01-01T00:00:00Z"}`+"\n"), 0o666))
	for _, path := range must(l.files("results")) {
		must(0, os.Chtimes(path, longAgo, longAgo))
	}
	must(0, errors.Join(quick.Add(Result{Output: "a", Stamp: "s", Key: "later", Time: time.Now()}), quick.Close()))
	if paths := must(l.files("results")); len(paths) != 2 || !slices.Contains(paths, released) {
		t.Errorf("the journals are %q", paths)
	}
	must(0, slow.Add(Result{Output: "b", Time: time.Now()}))
	if all := must(l.Results()); len(all) != 3 || all["a"].Key != "later" || all["a"].File != "d" {
		t.Errorf("the results are %+v", all)
	}
}

func TestJobsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	l := Ledger{t.TempDir()}
	write := func(source string, outputs ...string) (written bool) {
		now := time.Now()
		must(0, l.WriteJobs(Source{Path: source, Time: now}, listOf(outputs...)))
		return slices.ContainsFunc(must(l.Batches()), func(b Batch) bool { return b.Time.Equal(now) })
	}
	got := []bool{write("x", "a", "b"), write("x", "a", "b"), write("x", "a", "c"), write("y", "a", "d"), write("x", "a", "c")}
	if !slices.Equal(got, []bool{true, false, true, true, true}) || len(must(l.Batches())) != 2 {
		t.Errorf("written: %v, of %d sources", got, len(must(l.Batches())))
	}
}

func TestAWorkersState(t *testing.T) {
	l := Ledger{t.TempDir()}
	must(0, os.Mkdir(l.path(""), 0o777))
	p := l.Join("list", 1, 2, "cpu")
	p.Begin("a")
	p.End("a", true)
	p.Begin("b")
	var w Worker
	for w.Jobs["b"].IsZero() {
		w = must(l.Workers())[0]
	}
	if w.Made != 1 || w.SecondsPerJob <= 0 || len(w.Jobs) != 1 || w.State(time.Now()) != Working || w.State(time.Now().Add(time.Minute)) != Silent {
		t.Errorf("the worker is %+v", w)
	}
	p.Leave()
	if files, _ := l.size(); files != 0 {
		t.Errorf("it left %d files", files)
	}

	if machine() == "" {
		t.Skip("there is no /proc")
	}
	other := exec.Command("sleep", "600")
	must(0, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	w.PID = other.Process.Pid
	for _, step := range []struct {
		signal syscall.Signal
		want   State
	}{{syscall.SIGSTOP, Stopped}, {syscall.SIGCONT, Working}, {syscall.SIGKILL, Dead}} {
		must(0, other.Process.Signal(step.signal))
		for began := time.Now(); w.State(w.Seen) != step.want; time.Sleep(time.Millisecond) {
			if time.Since(began) > 20*time.Second {
				t.Fatalf("after %v it is %s", step.signal, w.State(w.Seen))
			}
		}
	}
	if w.Machine = "another"; w.State(w.Seen) != Working {
		t.Error("a process of another machine was looked for on this one")
	}
}

// FuzzLedger gives the same bytes to the reader of each kind of file. A compaction must not change what is read.
func FuzzLedger(f *testing.F) {
	f.Add([]byte(`{"path":"a","time":"2026-01-01T00:00:00Z","shards":1}` + "\n" + `{"output":"a.mp4","score":1,"episode":{},"notes":[["a","b"]]}` + "\n{"))
	f.Fuzz(func(t *testing.T, data []byte) {
		l := Ledger{t.TempDir()}
		must(0, os.Mkdir(l.path(""), 0o777))
		for _, name := range []string{"jobs-a", "results-closed-a", "results-closed-b", "scores-closed-a", "scores-closed-b", "worker-a", "folder-facts"} {
			must(0, os.WriteFile(filepath.Join(l.path(""), name+".v1.jsonl"), data, 0o666))
		}
		_, _ = l.Batches()
		l.Facts()
		for _, w := range must(l.Workers()) {
			w.State(time.Now())
		}
		before := len(must(l.Results()))
		l.NewResults()
		l.NewScores()
		must(0, l.Scores(func(Score) {}))
		if after := len(must(l.Results())); after != before {
			t.Errorf("%d results became %d", before, after)
		}
	})
}
