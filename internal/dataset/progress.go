package dataset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/usage"
)

// Progress is how far the batches of a folder have come, over all their shards. Scripts rely on its names in JSON.
type Progress struct {
	Jobs     int `json:"jobs"` // the sum of the next six
	Done     int `json:"done"`
	Running  int `json:"running"`
	Pending  int `json:"pending"`
	Failed   int `json:"failed"`
	Blocked  int `json:"blocked"`
	Rejected int `json:"rejected"`

	JobsPerHour float64 `json:"jobs_per_hour"`
	// SecondsLeft is nil if jobs remain, and no worker that is still at work has timed one.
	SecondsLeft *float64 `json:"seconds_left"`
	// Unattended counts the pending jobs in shards that no worker is at work on.
	Unattended int `json:"unattended"`

	Causes  []Cause  `json:"causes"` // the commonest first
	Workers []Worker `json:"workers"`
}

// A Cause is why some jobs failed or were blocked. Output and Error are those of the first.
type Cause struct {
	Status job.Status `json:"status"`
	Jobs   int        `json:"jobs"`
	Output string     `json:"output"`
	Error  string     `json:"error"`
}

// ReadProgress goes by a folder's ledgers and by the names of its files. It takes no lock, and starts no process.
func ReadProgress(ctx context.Context, folder string) (*Progress, error) {
	s, clips, err := scan(ctx, folder)
	if err != nil {
		return nil, err
	}
	// A worker enters a job's result before it lets go of the job. Read in this order, no job is missed between the two.
	crew, err := s.readCrew(time.Now())
	if err != nil {
		return nil, err
	}
	if _, err := s.addJobs(clips, placedBatch.rowsAsTheyRan); err != nil {
		return nil, err
	}
	p, causes := &Progress{}, causes{}
	for _, c := range clips {
		if c.job == nil {
			continue
		}
		path := filepath.Join(s.root, c.Name)
		rejected, err := s.rejects.Has(path)
		if err != nil {
			return nil, err
		}
		p.Jobs++
		switch status := job.Status(c.result.Status); {
		case rejected:
			p.Rejected++
		case crew.inHand[path].After(c.result.Time):
			p.Running++
			crew.assign(c)
		case c.result.Key != c.job.Key || status == "" || status == ledger.Made && !c.listed && !exists(path):
			p.Pending++
			if !crew.assign(c) {
				p.Unattended++
			}
		case status == ledger.Made || status == ledger.Twin:
			p.Done++
		default:
			causes.add(c)
			crew.assignRetry(c)
		}
	}
	if p.Jobs == 0 {
		return nil, usage.Errorf("no batch has run in %s; give the --output-dir of one", folder)
	}
	p.Causes = causes.sorted()
	for _, cause := range p.Causes {
		if cause.Status == job.Blocked {
			p.Blocked += cause.Jobs
		} else {
			p.Failed += cause.Jobs
		}
	}
	p.Workers = crew.workers
	p.JobsPerHour, p.SecondsLeft = crew.forecast()
	return p, nil
}

// Ended reports whether no job waits, and no worker is at work.
func (p *Progress) Ended() bool {
	return p.Pending+p.Running == 0 && !slices.ContainsFunc(p.Workers, Worker.AtWork)
}

// causes groups errors that differ only in their files, quotations and numbers.
type causes map[[2]string]*Cause

var particulars = regexp.MustCompile(`"[^"]*"|\S*[/\d]\S*|\S+\.\w+`)

func (all causes) add(c *Clip) {
	text := c.result.Error
	for _, name := range []string{c.job.Input, c.Name} { // which may have spaces
		if stem := strings.TrimPrefix(strings.TrimSuffix(name, filepath.Ext(name)), "~"); strings.Contains(stem, " ") {
			text = strings.ReplaceAll(text, stem, "0")
		}
	}
	key := [2]string{c.result.Status, particulars.ReplaceAllString(text, "")}
	if all[key] == nil {
		all[key] = &Cause{Status: job.Status(c.result.Status)}
	}
	cause := all[key]
	if cause.Jobs++; cause.Jobs == 1 || c.Name < cause.Output {
		cause.Output, cause.Error = c.Name, c.result.Error
	}
}

func (all causes) sorted() []Cause {
	sorted := []Cause{}
	for cause := range maps.Values(all) {
		sorted = append(sorted, *cause)
	}
	slices.SortFunc(sorted, func(a, b Cause) int { return cmp.Or(b.Jobs-a.Jobs, strings.Compare(a.Output, b.Output)) })
	return sorted
}

// Summary says in a few lines how far the run is.
func (p *Progress) Summary() []string {
	counts := fmt.Sprintf("%d of %d done, %d running, %d pending, %d failed, %d blocked, %d rejected",
		p.Done, p.Jobs, p.Running, p.Pending, p.Failed, p.Blocked, p.Rejected)
	states := map[ledger.State]int{}
	for _, w := range p.Workers {
		states[w.State]++
	}
	var workers []string
	for _, state := range []ledger.State{ledger.Working, Slow, ledger.Stopped, ledger.Silent, ledger.Dead} {
		if states[state] > 0 {
			workers = append(workers, fmt.Sprint(states[state], " ", state))
		}
	}
	pace := "workers: " + cmp.Or(strings.Join(workers, ", "), "none")
	if p.JobsPerHour > 0 {
		pace += fmt.Sprintf("; %s jobs an hour; about %s left", humanize.CommafWithDigits(p.JobsPerHour, 1), Roughly(*p.SecondsLeft))
	}
	switch {
	case p.Ended():
		return []string{counts, "the run has ended"}
	case p.Unattended > 0:
		return []string{counts, pace, fmt.Sprintf("no worker is at work on the shards of %d pending jobs; unless theirs are still queued, run the batch again", p.Unattended)}
	}
	return []string{counts, pace}
}

// Roughly words a time in its two largest units.
func Roughly(seconds float64) string {
	switch whole := int(math.Round(seconds)); {
	case seconds < 10:
		return fmt.Sprintf("%.2g s", seconds)
	case whole < 120:
		return fmt.Sprintf("%d s", whole)
	case whole < 3600:
		return fmt.Sprintf("%d min", (whole+30)/60)
	case whole < 48*3600:
		return fmt.Sprintf("%d h %d min", whole/3600, whole%3600/60)
	default:
		return fmt.Sprintf("%d days %d h", whole/86400, whole%86400/3600)
	}
}
