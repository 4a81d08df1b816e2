// Package review serves the page on which a folder's clips are watched, and writes each of its choices to rejected.txt at once.
//
// The page's address holds a key, which is new for each run and is printed nowhere else. Other users of the machine and other
// sites cannot know it. It is no cookie, since a browser would send that to any user's server on another port of the same host.
package review

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"cosmos/internal/dataset"
	"cosmos/internal/dataset/report"
	"cosmos/internal/sys/usage"
)

// A Server is the review of one folder.
type Server struct {
	ctx      context.Context
	key      string
	folder   *folder
	routes   *http.ServeMux
	choosing sync.Mutex
	encoders chan struct{} // has a token for each preview that is being made
}

// New returns the server of a set. It works until ctx ends.
func New(ctx context.Context, set *dataset.Set) *Server {
	srv := &Server{ctx: ctx, key: strings.ToLower(rand.Text()), folder: newFolder(ctx, set), routes: http.NewServeMux(), encoders: make(chan struct{}, 2)}
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /{$}": srv.page, "GET /state": srv.state, "POST /choices": srv.choices, "GET /file": srv.file, "GET /preview": srv.preview,
	} {
		srv.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handle(w, r); errors.Is(err, errUnknown) {
				http.Error(w, err.Error(), http.StatusNotFound)
			} else if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	return srv
}

var errUnknown = errors.New("the folder has no such clip or source")

// Listen opens an address of the loopback.
func Listen(address string) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, usage.Errorf("--listen %.60q: %w; write it like 127.0.0.1:8700", address, err)
	case !at.IP.IsLoopback():
		return nil, usage.Errorf("--listen %.60q is open to other machines; listen on 127.0.0.1, and reach that through a tunnel such as ssh -L", address)
	}
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, usage.Errorf("--listen %s: %w; choose another port, or 0 for any that is free", address, cmp.Or(errors.Unwrap(err), err))
	}
	return listener, nil
}

// URL returns the address of the page.
func (srv *Server) URL(at net.Addr) string { return fmt.Sprintf("http://%s/%s/", at, srv.key) }

// Serve answers requests until the server's context ends.
func (srv *Server) Serve(listener net.Listener) error {
	web := &http.Server{Handler: srv, BaseContext: func(net.Listener) context.Context { return srv.ctx }, ReadTimeout: time.Minute}
	ended := make(chan error, 1)
	go func() { ended <- web.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-srv.ctx.Done():
		grace, cancel := context.WithTimeout(context.WithoutCancel(srv.ctx), 2*time.Second) // for a choice that is being written
		defer cancel()
		_ = web.Shutdown(grace)
		return context.Cause(srv.ctx)
	}
}

// ServeHTTP refuses a request that lacks the key, and one from another site even if it has the key.
// A site whose own name has been pointed at this machine gives that name in Host.
func (srv *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff",
		"Content-Security-Policy": "frame-ancestors 'none'", "Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin",
	} {
		w.Header().Set(name, value)
	}
	key, rest, hasSlash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	host, site := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Sec-Fetch-Site")
	foreign := rest != "" && site != "" && site != "none" && site != "same-origin" // a link from elsewhere may lead to the page itself
	switch {
	case !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback():
		http.Error(w, "This server answers only as localhost or 127.0.0.1.", http.StatusForbidden)
	case subtle.ConstantTimeCompare([]byte(key), []byte(srv.key)) != 1:
		http.Error(w, "This is not the address that the running cosmos review printed.", http.StatusForbidden)
	case foreign || new(http.CrossOriginProtection).Check(r) != nil:
		http.Error(w, "Another site may not call this server.", http.StatusForbidden)
	case !hasSlash:
		http.Redirect(w, r, r.URL.Path+"/", http.StatusFound)
	default:
		http.StripPrefix("/"+key, srv.routes).ServeHTTP(w, r)
	}
}

func (srv *Server) page(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return report.Gallery{Title: srv.folder.current().set.Title()}.Render(w)
}

func (srv *Server) state(w http.ResponseWriter, r *http.Request) error {
	srv.folder.refresh(srv.ctx)
	since, _ := strconv.Atoi(r.URL.Query().Get("since")) // without it, the page gets every card
	state, err := srv.folder.current().state(since)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		return json.NewEncoder(w).Encode(state)
	}
	w.Header().Set("Content-Encoding", "gzip")
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	return cmp.Or(json.NewEncoder(packed).Encode(state), packed.Close())
}

// choices takes a form with the names of clips to reject and to keep. It answers with the state, as read back from the disk.
func (srv *Server) choices(w http.ResponseWriter, r *http.Request) error {
	if err := r.ParseForm(); err != nil {
		return err
	}
	set, clips := srv.folder.current().set, map[string][]*dataset.Clip{}
	for _, choice := range []string{"reject", "keep"} {
		for _, name := range r.PostForm[choice] {
			c := set.Find(name)
			if c == nil {
				return errUnknown
			}
			clips[choice] = append(clips[choice], c)
		}
	}
	srv.choosing.Lock()
	err := set.Reject(r.Context(), clips["reject"], clips["keep"])
	srv.choosing.Unlock()
	if err != nil {
		return err
	}
	return srv.state(w, r)
}
