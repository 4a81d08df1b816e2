// Package chat asks a language or vision model behind an OpenAI-compatible server.
// Servers differ in what they accept, and a [Client] learns that from their refusals.
package chat

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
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

// A Client asks one model. It is safe for concurrent use.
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

// A Question is one turn of a chat.
type Question struct {
	System      string // may be empty
	Parts       []Part
	MaxTokens   int // for the answer; a model that thinks first is given more
	Temperature float64
}

// A Part is a piece of the user's message.
type Part map[string]any

// Text returns a part that holds text.
func Text(s string) Part { return Part{"type": "text", "text": s} }

// Quote makes a prompt one JSON string. Brackets of both kinds are escaped too, because
// servers read the likes of [/INST] and <|im_end|> in a message as the end of its turn.
func Quote(prompt string) string {
	quoted, _ := json.Marshal(prompt) // escapes < and >; cannot fail
	return strings.NewReplacer("[", `\u005b`, "]", `\u005d`).Replace(string(quoted))
}

// JPEG returns a part that holds a picture. Some servers take only one in a question.
func JPEG(file []byte) Part {
	return Part{"type": "image_url", "image_url": Part{"url": "data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(file)}}
}

// An Answer is what a model said. Pass its words through [Client.Excerpt] before they go into a message.
type Answer struct {
	Text     string // without the model's thinking
	Refusal  string // set if the model declined
	Filtered bool   // the server's own content filter stopped it
	CutOff   bool   // it ran out of tokens
}

const (
	retries  = 4
	maxPause = time.Minute
)

// Ask returns the model's answer. It asks again after a transient failure, after a refusal
// of the request's form, and when the model was still thinking, but never once it has an answer.
func (c *Client) Ask(ctx context.Context, q Question) (Answer, error) {
	var answer Answer
	policy := retry.Policy{Retries: retries, Pause: c.config.Pause, MaxPause: maxPause}
	err := policy.Do(ctx, func() (err error) {
		answer, err = c.negotiate(ctx, q)
		return err
	})
	if retry.IsTransient(err) {
		err = fmt.Errorf("%w, at the last of %d tries", err, retries+1)
	}
	return answer, err
}

// negotiate asks in one dialect after another. It ends, since each change is made once or has a bound.
func (c *Client) negotiate(ctx context.Context, q Question) (Answer, error) {
	c.mu.Lock()
	d := c.dialect
	c.mu.Unlock()
	for {
		answer, err := c.post(ctx, d.request(c.config.Model, q))
		next := d
		if refusal, ok := errors.AsType[*statusError](err); ok {
			next = d.after(refusal.complaint)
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
