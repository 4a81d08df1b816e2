package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"

	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// models has what the server opened at its start. A request opens nothing.
type models struct {
	runners map[string]*job.Runner // by [job.ModelOf]; only the device's goroutine calls them
	leftOut []settings.Task

	mu       sync.Mutex
	outlines *job.Forecaster
}

// samples has a request for each way in which a model is opened. Actions and controls use that of a clip.
var samples = []request{
	{Kind: Images, Fields: map[string]string{"prompt": ""}},
	{Kind: Videos, Fields: map[string]string{"prompt": "", inputField: ""}},
	{Kind: Videos, Fields: map[string]string{"prompt": ""}},
}

// openModels leaves out a task that the model cannot do, unless it can do none.
func (srv *Server) openModels(ctx context.Context) (*models, error) {
	m := &models{runners: map[string]*job.Runner{}, outlines: job.NewForecaster(srv.env)}
	var first error
	var notes []string
	for _, sample := range samples {
		if srv.opt.Only != "" && srv.opt.Only != sample.Kind {
			continue
		}
		s, err := srv.resolve(sample, srv.queue.dir)
		if err == nil {
			err = m.open(ctx, s, srv.env)
		}
		if err != nil && !usage.Is(err) {
			return nil, errors.Join(err, m.close())
		} else if err != nil {
			first, notes = cmp.Or(first, err), append(notes, fmt.Sprintf("not serving %s: %v", sample.task(), err))
			m.leftOut = append(m.leftOut, sample.task())
		}
	}
	if len(m.runners) == 0 {
		return nil, errors.Join(first, m.close())
	}
	if err := srv.checkWaiting(m); err != nil {
		return nil, errors.Join(err, first, m.close())
	}
	for _, note := range notes {
		srv.env.Observer.Warn(note)
	}
	return m, nil
}

// checkWaiting refuses a start that has no model for a job that an earlier server accepted. To fail the job would delete its uploads.
func (srv *Server) checkWaiting(m *models) error {
	for _, e := range srv.queue.page("", math.MaxInt, false) {
		if e.ended() {
			continue
		}
		if s, err := srv.resolve(e.Request, e.dir); err == nil && m.serves(s) != nil {
			return usage.Errorf("--state-dir %s has unfinished %s jobs, which this server would not run; "+
				"start it as before until they are done, or choose another folder", srv.opt.StateDir, s.Task)
		}
	}
	return nil
}

func (m *models) open(ctx context.Context, s settings.Settings, env job.Environment) error {
	if err := m.check(ctx, s); err != nil {
		return err
	}
	if err := job.DownloadModels(ctx, env, s); err != nil || m.runners[job.ModelOf(s)] != nil {
		return err
	}
	runner, err := job.Open(ctx, s, env)
	if err == nil {
		m.runners[job.ModelOf(s)] = runner
	}
	return err
}

func (m *models) serves(s settings.Settings) error {
	if m.runners[job.ModelOf(s)] == nil || slices.Contains(m.leftOut, s.Task) {
		return refuse(http.StatusBadRequest, "unsupported_task", "this server has no model for %s with these settings", s.Task)
	}
	return nil
}

// check refuses a job that the model cannot do. It need not wait for the device.
func (m *models) check(ctx context.Context, s settings.Settings) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.outlines.Check(ctx, s)
}

func (m *models) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.outlines.Close()
	for _, runner := range m.runners {
		err = errors.Join(err, runner.Close())
	}
	return err
}
