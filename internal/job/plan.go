package job

import (
	"context"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
	"cosmos/internal/sys/panics"
)

// A Spec is a request with the size and the length that its input gives it. Only [Engine.Plan] makes one, and nothing changes it.
type Spec struct {
	request Request
	job     Job
	err     error // why it cannot run

	inputs   string       // their stamp, from before anything was read
	vouched  bool         // see [Spec.vouchedFor]
	recorded *record      // its output's, if that has sized it and its input has not been measured
	stream   *input.Input // an input that could be read only once
}

// A record is what an output says of itself.
type record struct {
	settings.Provenance
	settings settings.Settings
}

// Job returns the job at its size.
func (s Spec) Job() Job { return s.job }

// Err returns why the job cannot run, if planning has found that.
func (s Spec) Err() error { return s.err }

// RoundJobs is how many jobs a caller should plan at once. Their prompts are encoded together, and take 2 MB each at most.
const RoundJobs = 512

// Plan sizes some jobs. It measures each input once, and not at all for an output that it has a receipt for.
func (e *Engine) Plan(ctx context.Context, requests ...Request) []Spec {
	specs := make([]Spec, len(requests))
	for i, r := range requests {
		specs[i] = Spec{request: r, job: r.Job, err: r.Fault}
	}
	inParallel(slices.Collect(bySource(specs, Spec.Job)), func(_ int, group []Spec) {
		m := measurer{engine: e, group: slices.Clone(group)}
		for i := range group {
			if s := &group[i]; s.err == nil && !s.request.Rejected {
				s.err = m.plan(ctx, s, i)
			}
		}
	})
	return specs
}

// atOnce is above the number of cores, since each job may wait for a network disk, and for ffmpeg.
const atOnce = 8

func inParallel[T any](items []T, do func(int, T)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error { do(i, item); return nil })
	}
	_ = group.Wait()
}

// maxVariants bounds the time windows and brightnesses that come of one decoding, and so wait in memory.
const maxVariants = 16

// bySource yields the runs of jobs that can share one decoding.
func bySource[T any](items []T, jobOf func(T) Job) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var last settings.Settings
		var source input.Source
		from, variants := 0, 0
		for i, item := range items {
			s := jobOf(item).Settings
			next := input.SourceOf(s)
			if i == 0 || !input.SameVariant(last, s) {
				variants++
			}
			if i > 0 && (next != source || variants > maxVariants) {
				if !yield(items[from:i]) {
					return
				}
				from, variants = i, 1
			}
			last, source = s, next
		}
		if len(items) > 0 {
			yield(items[from:])
		}
	}
}

// A measurer sizes the jobs of one source, and remembers what it learns of that.
type measurer struct {
	engine *Engine
	group  []Spec // as they were asked for

	measured *settings.Settings
	streamed []input.Input
	err      error
	windows  []int
}

func (m *measurer) plan(ctx context.Context, s *Spec, i int) (err error) {
	defer panics.Catch(&err)
	j := &s.job
	hasFiles := j.hasFiles()
	s.inputs = stampInputs(j.Settings)
	s.vouched = hasFiles && s.vouchedFor()
	if hasFiles && !s.request.Remake && (s.vouched || inputIsGone(j.Settings)) {
		if made, stored, err := readStored(j.Output); err == nil {
			j.Settings, s.recorded = input.SizedLike(j.Settings, stored), &record{made.Provenance, stored}
			return nil
		}
	}
	if input.IsStream(j.Settings) {
		if m.streamed == nil && m.err == nil {
			m.streamed, m.err = m.engine.stream.read(ctx, m.group)
		}
		if m.err == nil {
			s.stream, j.Settings = &m.streamed[i], m.streamed[i].Sized(j.Settings)
		}
		return m.err
	}
	if m.measured == nil {
		m.measured = new(settings.Settings)
		*m.measured, m.err = input.Measure(ctx, j.Settings)
	}
	if m.err != nil {
		return m.err
	}
	j.Settings = input.SizedLike(j.Settings, *m.measured)
	if s.request.WindowName != nil && !hasFiles {
		m.findTwin(ctx, s)
	}
	return nil
}

// findTwin finds an earlier time window with the same frames as the job's, as there is in a video too short for so many.
func (m *measurer) findTwin(ctx context.Context, s *Spec) {
	if m.windows == nil {
		m.windows = input.FirstWindows(ctx, s.job.Settings)
	}
	if own := s.job.TimeWindow.Index; own < len(m.windows) && m.windows[own] != own {
		s.job.Twin = s.request.WindowName(m.windows[own])
	}
}

// lastStream keeps what came of the last pipe, since the jobs that share it may be planned in several calls.
type lastStream struct {
	mu     sync.Mutex
	source input.Source
	job    settings.Settings
	input  *input.Input
	err    error
}

func (l *lastStream) read(ctx context.Context, group []Spec) ([]input.Input, error) {
	jobs := make([]settings.Settings, len(group))
	for i, s := range group {
		jobs[i] = s.job.Settings
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	another := func(s settings.Settings) bool { return !input.SameVariant(l.job, s) }
	if l.input != nil && input.SourceOf(jobs[0]) == l.source && !slices.ContainsFunc(jobs, another) {
		return slices.Repeat([]input.Input{*l.input}, len(jobs)), l.err
	}
	inputs, err := input.Read(ctx, jobs...)
	last := len(jobs) - 1
	l.source, l.job, l.input, l.err = input.SourceOf(jobs[last]), jobs[last], new(input.Input), err
	if err == nil {
		*l.input = inputs[last]
	}
	return inputs, err
}
