package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// models says what the server opened at its start. A request opens nothing.
type models struct {
	open    []string // each a [job.ModelOf]
	leftOut []settings.Task
}

// samples has a request for each way in which a model is opened. Actions and controls use that of a clip.
var samples = []request{
	{Kind: Images, Fields: map[string]string{"prompt": ""}},
	{Kind: Videos, Fields: map[string]string{"prompt": "", inputField: ""}},
	{Kind: Videos, Fields: map[string]string{"prompt": ""}},
}

// openModels leaves out a task that the model cannot do, unless it can do none.
func (srv *Server) openModels(ctx context.Context) (err error) {
	if srv.terms, err = srv.currentTerms(); err != nil {
		return err
	}
	m := &srv.models
	var first error
	var notes []string
	for _, sample := range samples {
		if srv.opt.Only != "" && srv.opt.Only != sample.Kind {
			continue
		}
		s, err := srv.resolve(sample, srv.queue.dir, srv.opt.Defaults)
		if err == nil {
			err = srv.openModel(ctx, s)
		}
		if err != nil && !usage.Is(err) {
			return err
		} else if err != nil {
			first, notes = cmp.Or(first, err), append(notes, fmt.Sprintf("not serving %s: %v", sample.task(), err))
			m.leftOut = append(m.leftOut, sample.task())
		}
	}
	if len(m.open) == 0 {
		return first
	}
	if err := srv.checkWaiting(); err != nil {
		return errors.Join(err, first)
	}
	for _, note := range notes {
		srv.env.Observer.Warn(note)
	}
	return nil
}

func (srv *Server) openModel(ctx context.Context, s settings.Settings) error {
	err := srv.engine.Supports(ctx, s)
	if err == nil {
		err = job.DownloadModels(ctx, srv.env, s)
	}
	if err == nil {
		err = cmp.Or(srv.engine.Open(ctx, s), srv.engine.OpenReasoners(ctx, s))
	}
	if err == nil {
		srv.models.open = append(srv.models.open, job.ModelOf(s))
	}
	return err
}

func (m models) serves(s settings.Settings) error {
	if !slices.Contains(m.open, job.ModelOf(s)) || slices.Contains(m.leftOut, s.Task) {
		return refuse(http.StatusBadRequest, "unsupported_task", "this server has no model for %s with these settings", s.Task)
	}
	return nil
}
