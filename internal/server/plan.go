package server

import (
	"context"
	"slices"

	"cosmos/internal/job"
	"cosmos/internal/settings"
)

// plan returns the specs of a job's outputs, each with the hooks of one request to the engine.
func (srv *Server) plan(ctx context.Context, e entry, hooks job.Request) ([]job.Spec, error) {
	s, err := srv.resolve(e.Request, e.dir, srv.defaultsOf(e.Terms))
	if err != nil {
		return nil, err
	}
	if err := srv.models.serves(s); err != nil {
		return nil, err
	}
	var requests []job.Request
	for j := range job.Expand(s) {
		j.Public, j.OutputDir = true, e.dir
		hooks.Job = j
		requests = append(requests, hooks)
	}
	specs := srv.engine.Plan(ctx, requests...)
	if err := specs[0].Err(); err != nil {
		return nil, err
	}
	return specs, checkLimits(specs[0].Job().Settings) // a video may have decided the length
}

// resolve returns the settings that gen would have for a request, before it reads the input.
func (srv *Server) resolve(req request, dir string, defaults settings.Layer) (s settings.Settings, err error) {
	layer, err := req.layer(dir)
	if err != nil {
		return s, err
	}
	r := settings.Request{Task: req.task(), Layers: []settings.Layer{defaults.For(req.task()), layer}, Identify: srv.opt.Identify}
	if s, err = r.Fold(); err != nil {
		return s, err
	}
	implied, err := req.implied(s, dir)
	if err != nil {
		return s, err
	}
	r.Layers = append(slices.Clip(r.Layers), implied)
	if s, err = r.Resolve(); err != nil {
		return s, err
	}
	return s, checkLimits(s)
}
