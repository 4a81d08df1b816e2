package dataset

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"

	"cosmos/internal/job/ledger"
)

// A Worker is a process of a batch that has not said that it has ended.
type Worker struct {
	Host   string       `json:"host"`
	PID    int          `json:"pid"`
	Device string       `json:"device"`
	Shard  string       `json:"shard"`
	State  ledger.State `json:"state"`

	Outputs          []string `json:"outputs"` // that it has in hand
	Made             int      `json:"made"`
	SecondsPerJob    float64  `json:"seconds_per_job"` // 0 until it has made one
	SecondsSinceSeen float64  `json:"seconds_since_seen"`
}

// Slow is the state of a worker that takes over twice as long for a job as is usual among them.
const Slow ledger.State = "slow"

// AtWork reports whether the worker's jobs are getting on.
func (w Worker) AtWork() bool { return w.State == ledger.Working || w.State == Slow }

// A shard is a part of a source's jobs, with the workers on it.
type shard struct {
	index, count int
	since        time.Time // when the last of them started
	pace         float64   // in jobs a second
	left         float64   // jobs
}

// A crew is the workers of a set's ledgers.
type crew struct {
	workers []Worker
	inHand  map[string]time.Time // when a worker that is at work began each output, by its full path
	shards  map[batchID][]*shard // those that are being worked on
	left    float64              // jobs in any shard
}

// A batchID is a ledger's folder, and the path of a source in it.
type batchID struct{ folder, source string }

func (s *Set) readCrew(now time.Time) (*crew, error) {
	c := &crew{workers: []Worker{}, inHand: map[string]time.Time{}, shards: map[batchID][]*shard{}}
	for _, l := range s.ledgers {
		workers, err := l.Workers()
		if err != nil {
			return nil, err
		}
		slices.SortFunc(workers, func(a, b ledger.Worker) int { return cmp.Or(a.Shard-b.Shard, a.Started.Compare(b.Started)) })
		usual := usualSeconds(workers)
		for _, w := range workers {
			c.add(l.Folder, w, usual[w.Source], now)
		}
	}
	return c, nil
}

// usualSeconds returns the median time for a job among the workers of each source that have made one.
func usualSeconds(workers []ledger.Worker) map[string]float64 {
	times, medians := map[string][]float64{}, map[string]float64{}
	for _, w := range workers {
		if w.SecondsPerJob > 0 {
			times[w.Source] = append(times[w.Source], w.SecondsPerJob)
		}
	}
	for source, all := range times {
		slices.Sort(all)
		medians[source] = all[(len(all)-1)/2]
	}
	return medians
}

func (c *crew) add(folder string, w ledger.Worker, usual float64, now time.Time) {
	shown := Worker{
		Host: w.Host, PID: w.PID, Device: w.Device, Shard: fmt.Sprint(w.Shard, "/", w.Shards), State: w.State(now),
		Outputs: append([]string{}, slices.Sorted(maps.Keys(w.Jobs))...), Made: w.Made,
		SecondsPerJob: w.SecondsPerJob, SecondsSinceSeen: math.Round(max(now.Sub(w.Seen).Seconds(), 0)),
	}
	if shown.AtWork() {
		seconds := cmp.Or(w.SecondsPerJob, usual)
		for output, began := range w.Jobs {
			c.inHand[filepath.Join(folder, output)] = began
			// A job may be stuck, though the heartbeat goes on. The minute allows for loading a model.
			if taken := w.Seen.Sub(began).Seconds() / float64(len(w.Jobs)); usual > 0 && taken > 2*seconds+60 {
				seconds = taken
			}
		}
		if seconds > 2*usual {
			shown.State, shown.SecondsPerJob = Slow, seconds
		}
		c.join(batchID{folder, w.Source}, w, seconds)
	}
	c.workers = append(c.workers, shown)
}

func (c *crew) join(batch batchID, w ledger.Worker, secondsPerJob float64) {
	at := slices.IndexFunc(c.shards[batch], func(s *shard) bool { return s.index == w.Shard && s.count == w.Shards })
	if at < 0 {
		at, c.shards[batch] = len(c.shards[batch]), append(c.shards[batch], &shard{index: w.Shard, count: w.Shards})
	}
	s := c.shards[batch][at]
	s.since = w.Started
	if secondsPerJob > 0 {
		s.pace += 1 / secondsPerJob
	}
}

// shardOf returns nil if no worker will come to a job.
func (c *crew) shardOf(clip *Clip) *shard {
	for _, s := range c.shards[clip.batch] {
		if clip.position%s.count == s.index {
			return s
		}
	}
	return nil
}

// assign counts a job that has yet to end, and reports whether a worker will come to it.
func (c *crew) assign(clip *Clip) bool {
	s := c.shardOf(clip)
	if c.left++; s != nil {
		s.left++
	}
	return s != nil
}

// assignRetry counts a job that has failed, if a worker that started since then will try it again.
func (c *crew) assignRetry(clip *Clip) {
	if s := c.shardOf(clip); s != nil && s.since.After(clip.result.Time) {
		c.assign(clip)
	}
}

// forecast takes it that workers will go on to the shards that have none, as the tasks of a job array do.
// No worker helps with another's shard, so the run lasts at least as long as its slowest.
func (c *crew) forecast() (jobsPerHour float64, secondsLeft *float64) {
	var pace, longest float64
	for _, shards := range c.shards {
		for _, s := range shards {
			if s.pace > 0 {
				pace, longest = pace+s.pace, max(longest, s.left/s.pace)
			}
		}
	}
	switch {
	case c.left == 0:
		secondsLeft = new(0.0)
	case pace > 0:
		secondsLeft = new(math.Ceil(max(longest, c.left/pace)))
	}
	return math.Round(pace*3600*100) / 100, secondsLeft
}
