package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// A problem is an error in OpenAI's shape, which is fit for a client to read.
type problem struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
	status  int
}

func (p *problem) Error() string { return p.Message }

func refuse(status int, code, format string, args ...any) *problem {
	p := &problem{Message: fmt.Sprintf(format, args...), Type: "invalid_request_error", Code: code, status: status}
	if status >= http.StatusInternalServerError {
		p.Type = "server_error"
	} else if status == http.StatusTooManyRequests {
		p.Type = "rate_limit_error"
	}
	return p
}

func (p *problem) about(field string) *problem {
	p.Param = &field
	return p
}

// badField returns a problem whose message begins with the field's name.
func badField(field, format string, args ...any) *problem {
	return refuse(http.StatusBadRequest, "invalid_value", "%s %s", field, fmt.Sprintf(format, args...)).about(field)
}

var errStopping = refuse(http.StatusServiceUnavailable, "stopping", "the server is stopping; send the request again")

var flagName = regexp.MustCompile(`--[a-z][a-z-]*`)

// explain rewords an error for a client: gen's flags become the request's fields. The cause of a fault of the server's goes to the log.
func (srv *Server) explain(err error, req request) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	switch {
	case guard.IsBlocked(err):
		return refuse(http.StatusBadRequest, "moderation_blocked", "%s", srv.paths.hide(err.Error()))
	case !usage.Is(err):
		srv.env.Observer.Note("error: " + err.Error())
		return refuse(http.StatusInternalServerError, "internal_error", "the server could not do this; its log says why")
	}
	p := refuse(http.StatusBadRequest, "invalid_value", "")
	p.Message = flagName.ReplaceAllStringFunc(srv.paths.hide(err.Error()), func(flag string) string {
		field := req.fieldFor(flag[2:])
		if field != "" && p.Param == nil {
			p.Param = &field
		}
		return cmp.Or(field, flag)
	})
	return p
}

// A pathFilter cuts the paths in a message down to their last names.
type pathFilter struct {
	known *strings.Replacer // for the paths that no pattern finds: relative ones, and those with spaces
}

func newPathFilter(stateDir string, defaults settings.Layer) pathFilter {
	home, _ := os.UserHomeDir()
	paths := map[string]bool{stateDir: true, home: true, os.TempDir(): true}
	for _, e := range defaults {
		for _, value := range e.Values {
			if key, _ := settings.Find(e.Key); key.Value.Kind == "PATH" && settings.PublicName(value) != value {
				full, _ := filepath.Abs(value)
				paths[filepath.Clean(value)], paths[full] = true, true
			}
		}
	}
	var pairs []string
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(paths))) { // a folder comes after what is in it
		if len(path) > 1 && strings.Contains(path, "/") {
			pairs = append(pairs, path, "/"+strings.ReplaceAll(filepath.Base(path), " ", "_"))
		}
	}
	return pathFilter{strings.NewReplacer(pairs...)}
}

var folders = regexp.MustCompile(`(^|[\s"'(=])[~.]*/([^\s"']*/)?([^\s"'/])`)

func (f pathFilter) hide(message string) string {
	return folders.ReplaceAllString(f.known.Replace(message), "$1$3")
}

// A filteredObserver keeps paths out of the log.
type filteredObserver struct {
	job.Observer
	paths pathFilter
}

func (o filteredObserver) Note(message string) { o.Observer.Note(o.paths.hide(message)) }
func (o filteredObserver) Warn(message string) { o.Observer.Warn(o.paths.hide(message)) }
