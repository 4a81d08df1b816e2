package server

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/job"
)

// admit reads a request into a place in the queue, and finds all that is wrong with it that can be found before
// its turn. The caller must submit the entry or discard it.
func (srv *Server) admit(w http.ResponseWriter, r *http.Request, kind string) (*entry, error) {
	e, err := srv.queue.reserve()
	if err != nil {
		return nil, err
	}
	e.Model, e.Request = srv.opt.Name, request{Kind: kind, Fields: map[string]string{}}
	if err = e.Request.readBody(w, r, e.dir); err == nil {
		err = srv.check(r, e)
	}
	if err == nil {
		return e, nil
	}
	srv.queue.discard(e)
	if r.Context().Err() != nil {
		return nil, errStopping
	}
	return nil, srv.explain(err, e.Request)
}

func (srv *Server) check(r *http.Request, e *entry) error {
	ctx, req := r.Context(), &e.Request
	switch {
	case req.has("model") && !srv.isNamed(req.Fields["model"]):
		return srv.noSuchModel(req.Fields["model"])
	case !req.has("prompt"):
		return badField("prompt", "is missing; say what to generate")
	case strings.HasSuffix(r.Pattern, "/edits") && !req.has(initField):
		return badField(initField, "is missing; upload the picture to redraw")
	case req.Fields[guardField] == "false" && srv.env.Guard != nil:
		return badField(guardField, "cannot turn off this server's guard; remove it")
	case req.Fields[guardField] == "true" && srv.env.Guard == nil:
		e.Warnings = append(e.Warnings, "guardrails is true, but this server has no guard, so nothing is checked")
	}
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		e.KeyDigest, e.RequestDigest = digestOf(key), digestOf(req.Fields)
	}

	select {
	case <-srv.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	e.Terms = srv.terms
	if slices.ContainsFunc(fields, func(f field) bool { return f.upload && req.has(f.name) }) {
		select {
		case srv.decoding <- struct{}{}:
			defer func() { <-srv.decoding }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	sizes, err := req.prepareFiles(ctx, e.dir)
	if err != nil {
		return err
	}
	specs, err := srv.plan(ctx, *e, job.Request{})
	if err != nil {
		return err
	}
	s := specs[0].Job().Settings
	if req.has(actionDimField) && req.Fields[actionDimField] != strconv.Itoa(s.ActionWidth) {
		return badField(actionDimField, "must be %d, the width of this job's actions; correct it, or leave it out", s.ActionWidth)
	}
	if err := srv.engine.Fits(ctx, s); err != nil {
		return err
	}
	if err := srv.engine.DryRun(ctx, false, specs[0])[0].Err; err != nil {
		return err
	}
	req.Fields["seed"] = strconv.Itoa(s.Seed) // a random one is drawn only once
	e.Clip = req.clip(s)
	if source := cmp.Or(sizes[initField], sizes[inputField]); s.SourceSize {
		e.Clip.Width, e.Clip.Height = source.X, source.Y
	}
	return nil
}

func digestOf(value any) string {
	text, _ := json.Marshal(value) // it is made of strings
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func (srv *Server) noSuchModel(name string) *problem {
	return refuse(http.StatusNotFound, "model_not_found", "this server has the model %q, and not %.60q", srv.opt.Name, name).about("model")
}
