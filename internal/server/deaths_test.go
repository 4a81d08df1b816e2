package server

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"cosmos/internal/guard"
)

// leaveTried leaves a job as it is after servers have died in it.
func (r *rig) leaveTried(deaths int) *entry {
	e := &entry{id: newID(time.Now())}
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
	_ = os.WriteFile(filepath.Join(advancing.dir, ".cosmos-1.state"), []byte("a chunk"), 0o666)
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

func TestASuspectJobWaitsUntilTheLastIsPublished(t *testing.T) {
	r := tiny(t)
	suspect, other := r.leaveTried(suspectDeaths), r.leaveTried(0)
	r.guard = guardFunc(func(_ context.Context, seen guard.Request) error {
		if _, err := os.Stat(filepath.Join(other.dir, "result.gif")); err != nil && seen.Stage == guard.Output {
			time.Sleep(200 * time.Millisecond)
			if suspect.countDeaths() != suspectDeaths {
				t.Error("the suspect job has begun")
			}
		}
		return nil
	})
	r.start().await("/v1/videos/"+suspect.id, completed)
}
