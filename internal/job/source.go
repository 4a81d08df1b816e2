package job

import (
	"context"
	"slices"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/job/input"
	"cosmos/internal/settings"
)

// A source is the input that some jobs share. It is decoded once, when the first of them needs it. It is safe for concurrent use.
type source struct {
	jobs    []settings.Settings
	streams []*input.Input // see [Spec]

	mu      sync.Mutex
	inputs  []input.Input
	err     error
	verdict *verdict // the guard's last
}

// A verdict is what the guard said of some prompts and a job's input.
type verdict struct {
	prompts []string
	job     settings.Settings
	err     error
}

// shareSource gives some jobs one source.
func shareSource(turns ...*turn) {
	s := new(source)
	for i, t := range turns {
		s.jobs, s.streams = append(s.jobs, t.Settings), append(s.streams, t.spec.stream)
		t.source, t.place, t.read, t.screened = s, i, false, false
	}
}

// read returns the input of the i-th job.
func (s *source) read(ctx context.Context, i int) (input.Input, error) {
	if s.streams[i] != nil {
		return s.streams[i].Hashed(), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inputs == nil && s.err == nil {
		s.inputs, s.err = input.Read(ctx, s.jobs...)
	}
	if s.err != nil {
		return input.Input{}, s.err
	}
	return s.inputs[i].Hashed(), nil
}

// screen shows the guard a job's prompts and input, unless it has just given a verdict on the same.
func (s *source) screen(ctx context.Context, env Environment, t *turn) error {
	s.mu.Lock()
	last := s.verdict
	s.mu.Unlock()
	if last != nil && slices.Equal(last.prompts, t.prompts()) && input.SameVariant(last.job, t.Settings) {
		return last.err
	}
	err := env.screen(ctx, t.prompts(), t.input)
	if err == nil || guard.IsBlocked(err) {
		s.mu.Lock()
		s.verdict = &verdict{t.prompts(), t.Settings, err}
		s.mu.Unlock()
	}
	return err
}
