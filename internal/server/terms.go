package server

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"cosmos/internal/guard"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// terms are what a job was accepted under. They are stored with it, so that the flags of a later start do not change it.
type terms struct {
	Flags []flag `json:"flags"`           // the server's defaults, without those that choose the machine
	Guard string `json:"guard,omitempty"` // a digest of its [guard.ID]
	// Precision is empty if the server left it to the device.
	Precision string `json:"precision,omitempty"`
}

type flag struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// isOfMachine reports whether a default says where jobs run, which each start may choose anew.
func isOfMachine(e settings.Entry) bool {
	key, _ := settings.Find(e.Key)
	return key.Group == settings.MachineGroup || key.Is(settings.Secret) || e.Key == "quiet"
}

// currentTerms returns those of this start. They hold a prompt's text, since its file may change.
func (srv *Server) currentTerms() (*terms, error) {
	t := &terms{Guard: guardDigest(srv.env.Guard)}
	for _, e := range srv.opt.Defaults {
		switch {
		case e.Key == "precision" && !strings.EqualFold(e.Values[0], settings.Auto):
			t.Precision = srv.env.Precision.String()
		case isOfMachine(e):
		case e.Key == "negative-prompt-file":
			path, err := settings.ExpandHome(e.Values[0])
			if err != nil {
				return nil, err
			}
			text, err := settings.ReadPrompt(path)
			if err != nil && !errors.Is(err, settings.ErrEmptyPrompt) {
				return nil, usage.Errorf("--%s: %w", e.Key, err)
			}
			t.Flags = append(t.Flags, flag{"negative-prompt", []string{text}})
		default:
			t.Flags = append(t.Flags, flag{e.Key, e.Values})
		}
	}
	return t, nil
}

func guardDigest(g guard.Guard) string {
	if g == nil {
		return ""
	}
	return digestOf(guard.ID(g))[:12]
}

// defaultsOf returns the layer under a job's fields. A job with no seed gets a new one, as OpenAI's clients expect.
func (srv *Server) defaultsOf(t *terms) settings.Layer {
	layer := slices.Clone(srv.opt.Defaults)
	if t != nil {
		layer = slices.DeleteFunc(layer, func(e settings.Entry) bool { return !isOfMachine(e) })
		for _, f := range t.Flags {
			layer = append(layer, settings.Entry{Key: f.Name, Values: f.Values})
		}
	}
	if _, given := layer.Find("seed"); !given {
		layer = append(layer, settings.Entry{Key: "seed", Values: []string{"random"}})
	}
	return layer
}

// wasGuarded reports whether a job was accepted by a server with a guard, as far as its record tells.
func (r record) wasGuarded() bool {
	if r.Terms == nil {
		return r.Request.Fields[guardField] == "true" && len(r.Warnings) == 0
	}
	return r.Terms.Guard != ""
}

const startAsBefore = "start it as before until they are done, or choose another folder"

// CheckGuard refuses a start with no guard if a job that waits was accepted under one. It lets that be said before the models are open.
func (srv *Server) CheckGuard(g guard.Guard) error {
	if g == nil && slices.ContainsFunc(srv.queue.page("", math.MaxInt, false), func(e entry) bool { return !e.ended() && e.wasGuarded() }) {
		return usage.Errorf("--state-dir %s has unfinished jobs that were accepted under a guard, and this server has none; %s", srv.opt.StateDir, startAsBefore)
	}
	return nil
}

// checkWaiting looks at the jobs that an earlier server accepted. It refuses a start that lacks their
// model, since to fail a job would delete its uploads. A job that was accepted under another guard, precision or refiner stays queued.
func (srv *Server) checkWaiting() error {
	refiner := ""
	if e, given := srv.opt.Defaults.Find("refine-url"); given {
		refiner = e.Values[0]
	}
	for _, e := range srv.queue.page("", math.MaxInt, false) {
		if e.ended() {
			continue
		}
		s, err := srv.resolve(e.Request, e.dir, srv.defaultsOf(e.Terms))
		switch {
		case err == nil && srv.models.serves(s) != nil, err != nil && e.Terms != nil && !e.Terms.sameFlags(srv.terms):
			return usage.Errorf("--state-dir %s has unfinished %s jobs, which this server would not run; %s", srv.opt.StateDir, e.Request.task(), startAsBefore)
		case e.Terms == nil:
		case e.wasGuarded() && e.Terms.Guard != srv.terms.Guard:
			srv.hold(e.id, "guard")
		case e.Terms.Precision != "" && e.Terms.Precision != srv.env.Precision.String():
			srv.hold(e.id, "--precision")
		case s.RefineURL != "" && s.RefineURL != refiner: // this start's key is not for that address
			srv.hold(e.id, "--refine-url")
		}
	}
	return srv.CheckGuard(srv.env.Guard)
}

func (srv *Server) hold(id, what string) {
	reason := fmt.Sprintf("was accepted under another %s, and stays queued until a server has that; or delete it, and send it again", what)
	srv.queue.hold(id, "this job "+reason)
	srv.env.Observer.Warn(id + " " + reason)
}

func (t *terms) sameFlags(other *terms) bool { return digestOf(t.Flags) == digestOf(other.Flags) }
