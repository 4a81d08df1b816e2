package dataset

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"cosmos/internal/job/ledger"
)

// pendingJobs enters the jobs 0.gif, 1.gif and so on.
func pendingJobs(n int) ledger.Ledger {
	var jobs []ledger.Job
	for i := range n {
		jobs = append(jobs, ledger.Job{Output: fmt.Sprint(i, ".gif"), Key: "now", Input: fmt.Sprintf("day %c/in.mp4", 'a'+i%26)})
	}
	enter(jobs...)
	return ledger.Ledger{Folder: "clips"}
}

// elsewhere enters a worker on another machine.
func elsewhere(w ledger.Worker) {
	write(fmt.Sprintf("clips/%s/worker-%d.v1.jsonl", ledger.Name, w.Shard), string(must(json.Marshal(w)))+"\n")
}

func TestProgressCountsEachJobOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	results, now := pendingJobs(12).NewResults(), time.Now()
	for i, r := range []ledger.Result{
		{Status: ledger.Made}, {Status: ledger.Twin}, {Status: ledger.Made}, // the file of the last is deleted
		{Status: "failed", Error: `day d/in.mp4 has 3 frames`}, {Status: "failed", Error: `day e/in.mp4 has 4 frames`},
		{Status: "failed", Error: "the disk is full"}, {Status: "blocked", Error: "no"}, {Status: "failed"}, {Status: "failed"},
	} {
		r.Output, r.Key, r.Time = fmt.Sprint(i, ".gif"), "now", now.Add(-time.Minute)
		must(0, results.Add(r))
	}
	must(0, results.Add(ledger.Result{Output: "9.gif", Key: "earlier", Status: ledger.Made, Time: now}))
	write("clips/0.gif", "")
	write("clips/9.gif", "")
	write("clips/rejected.txt", "7.gif\n")
	// It has entered the result of 0.gif and not yet let go of it, and is trying 8.gif again.
	elsewhere(ledger.Worker{Shards: 2, Seen: now, Jobs: map[string]time.Time{"0.gif": now.Add(-time.Hour), "8.gif": now}})
	elsewhere(ledger.Worker{Shard: 1, Shards: 2, Seen: now.Add(-time.Minute), Jobs: map[string]time.Time{"11.gif": now}})

	p := must(ReadProgress(t.Context(), "clips"))
	want := "2 of 12 done, 1 running, 4 pending, 3 failed, 1 blocked, 1 rejected\nworkers: 1 working, 1 silent\nno worker is at work on the shards of 2 pending jobs"
	if got := strings.Join(p.Summary(), "\n"); !strings.HasPrefix(got, want) || p.SecondsLeft != nil {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(p.Causes); got != "[{failed 2 3.gif day d/in.mp4 has 3 frames} {failed 1 5.gif the disk is full} {blocked 1 6.gif no}]" {
		t.Errorf("the causes are %s", got)
	}
	must(0, os.Mkdir("empty", 0o777))
	_, err := ReadProgress(t.Context(), "empty")
	wantRefusal(t, err, "no batch has run")
}

func TestTheTimeLeft(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		workers []ledger.Worker // of the first of four shards, with ten jobs each
		want    string
	}{
		"alike":             {[]ledger.Worker{{SecondsPerJob: 10}, {SecondsPerJob: 10}, {SecondsPerJob: 10}, {}}, "100 working"},
		"others are queued": {[]ledger.Worker{{SecondsPerJob: 10}}, "400 working"},
		"one is slow":       {[]ledger.Worker{{SecondsPerJob: 10}, {SecondsPerJob: 10}, {SecondsPerJob: 10}, {SecondsPerJob: 50}}, "500 slow"},
		"one is stuck":      {[]ledger.Worker{{SecondsPerJob: 10}, {SecondsPerJob: 10, Jobs: map[string]time.Time{"1.gif": now.Add(-100 * time.Second)}}}, "1000 slow"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			pendingJobs(40)
			for i, w := range c.workers {
				w.Shard, w.Shards, w.Seen = i, 4, now
				elsewhere(w)
			}
			p := must(ReadProgress(t.Context(), "clips"))
			if got := fmt.Sprint(*p.SecondsLeft, " ", p.Workers[len(c.workers)-1].State); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
