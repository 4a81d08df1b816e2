package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"cosmos/internal/sys/retry"
	"cosmos/internal/sys/usage"
)

// A Config names a model on a server.
type Config struct {
	URL, Model string
	Key        string        // may be empty
	Timeout    time.Duration // for one request
	Pause      time.Duration // before the first retry; half a second by default

	// Messages name the flags that begin with Flag, as in --guard-url, and the variable that holds the key.
	Flag, KeyVariable string
}

// A Client is a [Model] behind an OpenAI-compatible server. Servers differ in what they accept, and it learns
// that from their refusals. It is safe for concurrent use.
type Client struct {
	config Config
	url    *url.URL
	// A transport, unlike an http.Client, follows no redirect and keeps the URL out of its errors.
	transport *http.Transport

	mu      sync.Mutex
	dialect dialect
}

// New checks a config, and makes no connection. Its errors repeat none of the address, which may hold a secret.
func New(c Config) (*Client, error) {
	u, err := url.Parse(strings.TrimSpace(c.URL))
	c.Key, c.Pause = strings.TrimSpace(c.Key), cmp.Or(c.Pause, 500*time.Millisecond)
	switch {
	case strings.TrimSpace(c.Model) == "":
		return nil, usage.Errorf("%s-url needs %[1]s-model, the model's name on that server, as in mistralai/Pixtral-12B-2409", c.Flag)
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, usage.Errorf("%s-url is not an http or https address; give the API's base, as in http://localhost:8000/v1", c.Flag)
	case u.User != nil:
		return nil, usage.Errorf("%s-url holds a user name or a password; give the key in %s instead", c.Flag, c.KeyVariable)
	case strings.ContainsFunc(c.Key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, usage.Errorf("%s has a space or a character that no key has; set it to the key alone", c.KeyVariable)
	}
	const route = "/chat/completions"
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), route) + route

	transport := http.DefaultTransport.(*http.Transport).Clone()
	if u.Scheme == "http" {
		transport.Proxy = nil // which could read the key and the pictures; https only tunnels through it
	}
	return &Client{config: c, url: u, transport: transport}, nil
}

const (
	retries  = 4
	maxPause = time.Minute
)

// Ask returns the model's answer. It asks again after a transient failure, after a refusal
// of the request's form, and when the model was still thinking, but never once it has an answer.
func (c *Client) Ask(ctx context.Context, q Question) (Answer, error) {
	parts, err := encodeParts(ctx, q.Parts)
	if err != nil {
		return Answer{}, err
	}
	var answer Answer
	policy := retry.Policy{Retries: retries, Pause: c.config.Pause, MaxPause: maxPause}
	err = policy.Do(ctx, func() (err error) {
		answer, err = c.negotiate(ctx, q, parts)
		return err
	})
	if retry.IsTransient(err) {
		err = fmt.Errorf("%w, at the last of %d tries", err, retries+1)
	}
	return answer, err
}

// negotiate asks in one dialect after another. It ends, since each change is made once or has a bound.
func (c *Client) negotiate(ctx context.Context, q Question, parts []any) (Answer, error) {
	c.mu.Lock()
	d := c.dialect
	c.mu.Unlock()
	for {
		answer, err := c.post(ctx, d.request(c.config.Model, q, parts), q.Choices)
		next := d
		if refusal, ok := errors.AsType[*statusError](err); ok {
			next = d.after(refusal.complaint)
			if next == d && q.Choices != nil && (refusal.status == http.StatusBadRequest || refusal.status == http.StatusUnprocessableEntity) {
				next.noLogProbs = true // not every server says which field it does not know
			}
		} else if err == nil && answer.CutOff && answer.Text == "" {
			next = d.withMoreThought()
		}
		if next == d {
			if err == nil {
				c.mu.Lock()
				c.dialect = d
				c.mu.Unlock()
			}
			return answer, err
		}
		d = next
	}
}
