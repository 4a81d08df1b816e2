// Package server runs jobs for clients of OpenAI's image and video API, with the fields that vLLM-Omni adds to it.
//
// A handler reads a request into a folder of its own, checks it, and adds it to the queue, which a [job.Engine] works through.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// The two kinds of result.
const (
	Images = "images"
	Videos = "videos"
)

// Options describe a server.
type Options struct {
	// Defaults choose the model and the machine, and lie under each request's fields.
	Defaults settings.Layer
	Identify settings.Identifier
	Name     string // of the model, for clients
	Only     string // Images or Videos; empty for both
	Key      string // that clients must give; may be empty

	StateDir  string
	Queue     int           // the most jobs that may be unfinished
	Keep      time.Duration // how long a finished job is kept
	KeepBytes int64         // the most that finished jobs may take together
}

const (
	headerTimeout   = 30 * time.Second
	bodyTimeout     = 10 * time.Minute
	shutdownTimeout = 5 * time.Second // for the replies that are being sent
)

// A Server has its state folder to itself until it is closed.
type Server struct {
	opt     Options
	queue   *queue
	paths   pathFilter
	metrics *metrics
	started time.Time

	env      job.Environment
	engine   *job.Engine
	models   models
	terms    *terms
	ready    chan struct{} // closed once the models are open
	decoding chan struct{} // has a token for each upload that a handler is decoding
}

// Open reads the jobs that an earlier server left in the state folder.
func Open(opt Options) (*Server, error) {
	q, err := openQueue(opt)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(q.waiting, func(e *entry) bool { return e.Model != opt.Name }); i >= 0 {
		q.unlock()
		return nil, usage.Errorf("--state-dir %s has unfinished jobs for the model %s; serve that until they are done, or choose another folder",
			opt.StateDir, q.waiting[i].Model)
	}
	return &Server{
		opt: opt, queue: q, paths: newPathFilter(q.dir, opt.Defaults), metrics: newMetrics(q), started: time.Now(),
		ready: make(chan struct{}), decoding: make(chan struct{}, 2),
	}, nil
}

// Close gives up the state folder.
func (srv *Server) Close() { srv.queue.unlock() }

// Serve opens the model and runs jobs. It answers requests from the
// start, and returns once ctx has ended and the running job has saved its progress.
func (srv *Server) Serve(ctx context.Context, listener net.Listener, env job.Environment) error {
	env.Observer = filteredObserver{env.Observer, srv.paths}
	srv.env, srv.engine = env, job.New(env)
	defer srv.engine.Close()
	ctx, stop := context.WithCancelCause(ctx)
	web := &http.Server{
		Handler: srv.handler(), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, ErrorLog: log.New(noteWriter{env.Observer}, "", 0),
	}
	var background sync.WaitGroup
	background.Go(func() { stop(web.Serve(listener)) })
	background.Go(func() { srv.queue.expireUntil(ctx) })
	background.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if web.Shutdown(grace) != nil {
			web.Close()
		}
	})

	err := srv.openModels(ctx)
	if err == nil {
		close(srv.ready)
		env.Observer.Note(fmt.Sprintf("serving %s on %s; jobs waiting: %d", srv.opt.Name, env.Device.Name(), srv.queue.unfinishedJobs()))
		err = srv.work(ctx)
	}
	stop(err)
	background.Wait()
	return context.Cause(ctx)
}

// Listen opens an address. Other machines may reach it only if there is a key.
func Listen(address, key string) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, usage.Errorf("--listen %.60q: %w; write it like 127.0.0.1:8000", address, err)
	case key == "" && !at.IP.IsLoopback():
		return nil, usage.Errorf("--listen %.60q is open to other machines, and so needs a key; set %s, or listen on 127.0.0.1", address, KeyVariable)
	}
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, usage.Errorf("--listen %s: %w; choose another address, or port 0 for any that is free", address, cmp.Or(errors.Unwrap(err), err))
	}
	return listener, nil
}

// BaseURL returns the address that a client on this machine is given.
func BaseURL(listener net.Listener) string {
	at := *listener.Addr().(*net.TCPAddr)
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + at.String() + "/v1"
}

// A noteWriter makes a note of each line that net/http logs.
type noteWriter struct{ job.Observer }

func (w noteWriter) Write(line []byte) (int, error) {
	w.Note(strings.TrimSpace(string(line)))
	return len(line), nil
}
