package server

import (
	"encoding/json"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"cosmos/internal/settings"
)

// An endpoint returns what to reply as JSON, or nil if it has replied itself.
type endpoint func(http.ResponseWriter, *http.Request) (any, error)

type object = map[string]any

func (srv *Server) handler() http.Handler {
	mux := http.NewServeMux()
	metrics := promhttp.HandlerFor(srv.metrics.registry, promhttp.HandlerOpts{})
	for pattern, e := range map[string]endpoint{
		"POST /v1/images/generations": srv.createImages,
		"POST /v1/images/edits":       srv.createImages,
		"POST /v1/videos":             srv.createVideo,
		"POST /v1/videos/sync":        srv.createVideoAndWait,
		"GET /v1/videos":              srv.listVideos,
		"GET /v1/videos/{id}":         srv.getVideo,
		"GET /v1/videos/{id}/content": srv.getContent,
		"DELETE /v1/videos/{id}":      srv.deleteVideo,
		"GET /v1/models":              srv.listModels,
		"GET /v1/models/{id...}":      srv.getModel,
		"GET /metrics": func(w http.ResponseWriter, r *http.Request) (any, error) {
			metrics.ServeHTTP(w, r)
			return nil, nil
		},
		"/": func(_ http.ResponseWriter, r *http.Request) (any, error) {
			return nil, refuse(http.StatusNotFound, "unknown_url", "this server has no endpoint %.20s %.100q", r.Method, r.URL.Path)
		},
	} {
		mux.Handle(pattern, srv.answer(func(w http.ResponseWriter, r *http.Request) (any, error) {
			if err := srv.checkAccess(r); err != nil {
				return nil, err
			}
			return e(w, r)
		}))
	}
	// A probe has no key, and learns nothing else. The longer names are those of NVIDIA's NIM.
	for path, e := range map[string]endpoint{"/health": live, "/v1/health/live": live, "/ready": srv.isReady, "/v1/health/ready": srv.isReady} {
		mux.Handle("GET "+path, srv.answer(e))
	}
	return promhttp.InstrumentHandlerCounter(srv.metrics.requests, mux)
}

func (srv *Server) answer(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		body, err := e(w, r)
		status := http.StatusOK
		if err != nil {
			p := srv.explain(err, request{})
			body, status = object{"error": p}, p.status
		}
		switch status {
		case http.StatusTooManyRequests, http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", strconv.Itoa(srv.queue.retryAfter()))
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		if body != nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // the client has left
		}
	}
}

func live(http.ResponseWriter, *http.Request) (any, error) { return object{"status": "live"}, nil }

func (srv *Server) isReady(_ http.ResponseWriter, r *http.Request) (any, error) {
	if r.Context().Err() != nil {
		return nil, errStopping
	}
	select {
	case <-srv.ready:
		return object{"status": "ready"}, nil
	default:
		return nil, refuse(http.StatusServiceUnavailable, "not_ready", "the model is being opened")
	}
}

// isNamed reports whether a client means this server's model. vLLM-Omni's clients give its id on the hub.
func (srv *Server) isNamed(name string) bool {
	models := []string{srv.opt.Name}
	for _, e := range srv.opt.Defaults {
		if e.Key == "model" {
			models = append(models, e.Values...)
		}
	}
	_, isReleased := settings.FindRepo(name)
	return name == srv.opt.Name || slices.ContainsFunc(models, func(model string) bool {
		for _, preset := range settings.FindPreset(model) {
			if preset.Repo != "" && strings.EqualFold(name, preset.Repo) {
				return true
			}
		}
		isCopy := isReleased && strings.EqualFold(path.Base(name), filepath.Base(model)) // a folder that it was downloaded to
		return isCopy || name == settings.PublicName(model) && strings.Contains(name, "/")
	})
}

func (srv *Server) model() object {
	return object{"id": srv.opt.Name, "object": "model", "created": srv.started.Unix(), "owned_by": "cosmos"}
}

func (srv *Server) listModels(http.ResponseWriter, *http.Request) (any, error) {
	return object{"object": "list", "data": []object{srv.model()}}, nil
}

func (srv *Server) getModel(_ http.ResponseWriter, r *http.Request) (any, error) {
	if name := r.PathValue("id"); !srv.isNamed(name) {
		return nil, srv.noSuchModel(name)
	}
	return srv.model(), nil
}
