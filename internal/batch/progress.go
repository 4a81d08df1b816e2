package batch

import (
	"fmt"
	"strings"
	"time"
)

// progress counts a shard's jobs, and forecasts its end from the pace of those that needed work.
type progress struct {
	jobs, begun int
	devices     int // the jobs that are sampled at once
	worked      int // of those begun: by this process, or by another on the same folder
	since       time.Time
}

// work counts a job that needs work, as it begins.
func (p *progress) work(now time.Time) {
	if p.worked == 0 {
		p.since = now
	}
	p.worked++
}

// left words the time that the job in hand and all after it will take. It is empty until one has been timed.
func (p *progress) left(now time.Time) string {
	timed := (p.worked - 1) / p.devices * p.devices // the devices begin together, and so end together
	if timed < 1 {
		return ""
	}
	left := now.Sub(p.since) / time.Duration(timed) * time.Duration(p.jobs-p.begun+p.devices)
	if left < 10*time.Minute {
		return fmt.Sprintf("about %v left", max(left.Round(time.Second), time.Second))
	}
	return fmt.Sprintf("about %s left", strings.TrimSuffix(left.Round(time.Minute).String(), "0s"))
}

// An Overviewer is an observer that can show the whole batch's progress beside a job's.
type Overviewer interface{ Overview(text string) }
