package server

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cosmos/internal/guard"
	"cosmos/internal/job/resume"
)

// leaveTried leaves a job as it is after servers have died in it.
func (r *rig) leaveTried(deaths int) *entry {
	e := &entry{id: newID(time.Now()), record: record{Clip: clip{Format: "gif"}}}
	e.dir = filepath.Join(r.opt.StateDir, e.id)
	_ = os.MkdirAll(e.dir, 0o777)
	_ = os.WriteFile(filepath.Join(e.dir, recordName), []byte(format1), 0o666)
	for range deaths {
		e.noteTry()
	}
	return e
}

func TestAJobThatKillsTheServerWaitsAndThenFails(t *testing.T) {
	r := tiny(t)
	deadly, suspect, unlucky, advancing := r.leaveTried(maxDeaths), r.leaveTried(maxDeaths-1), r.leaveTried(1), r.leaveTried(maxDeaths)
	_ = os.WriteFile(resume.Path(filepath.Join(advancing.dir, "result.gif")), []byte("a chunk"), 0o666)
	srv := must(Open(r.opt))
	for i, want := range []*entry{unlucky, advancing, deadly, suspect} {
		if got := srv.queue.waiting[i].id; got != want.id {
			t.Errorf("turn %d is that of %s, not %s", i, got, want.id)
		}
	}
	srv.Close()

	r.start()
	for _, e := range []*entry{suspect, unlucky, advancing} {
		r.await("/v1/videos/"+e.id, completed)
	}
	if got := r.ok("GET /v1/videos/" + deadly.id); got.Status != failed || got.Error.Code != "server_died" {
		t.Errorf("%s", got.body)
	}
}

func TestOnlyADeathCountsAgainstAJob(t *testing.T) {
	r := tiny(t).start()
	video := r.submit(long...)
	r.await(video, inProgress)
	tries := filepath.Join(r.opt.StateDir, path.Base(video), triesName)
	if _, err := os.Stat(tries); err != nil {
		t.Errorf("a death now would not count: %v", err)
	}
	r.stop()
	if _, err := os.Stat(tries); err == nil {
		t.Error("an orderly stop counts")
	}
}

// The guard holds the other job's output until the suspect's input has passed, and for long enough that the suspect would have begun.
func TestASuspectJobWaitsUntilTheLastIsPublished(t *testing.T) {
	r := tiny(t)
	suspect, _ := r.leaveTried(suspectDeaths), r.leaveTried(0)
	var inputs, outputs atomic.Int32
	tries := make(chan int, 2)
	r.guard = guardFunc(func(_ context.Context, seen guard.Request) error {
		if seen.Stage == guard.Input {
			inputs.Add(1)
			return nil
		}
		if outputs.Add(1) == 1 {
			r.until("the suspect's input", func() bool { return inputs.Load() == 2 })
			time.Sleep(200 * time.Millisecond)
		}
		tries <- strings.Count(string(must(os.ReadFile(filepath.Join(suspect.dir, triesName)))), "\n")
		return nil
	})
	r.start().await("/v1/videos/"+suspect.id, completed)
	if before, after := <-tries, <-tries; before != suspectDeaths || after != suspectDeaths+1 {
		t.Errorf("the suspect had %d tries while the other was being published, and %d at its own end", before, after)
	}
}
