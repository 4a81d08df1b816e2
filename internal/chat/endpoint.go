package guard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"cosmos/internal/usage"
)

// KeyVariable is the environment variable that holds the endpoint's key. OPENAI_API_KEY
// is not read: a key for one service must not go to whichever server is named.
const KeyVariable = "COSMOS_GUARD_API_KEY"

const (
	retries  = 4
	maxPause = time.Minute
)

// An endpoint is an OpenAI-compatible server's chat completions.
type endpoint struct {
	url     *url.URL
	key     string
	timeout time.Duration
	pause   time.Duration // before the first retry; each further one is twice as long
	// A transport, unlike a client, follows no redirect and keeps the URL out of its errors.
	transport *http.Transport
}

type chat struct {
	Model       string    `json:"model"`
	Messages    []message `json:"messages"`
	Temperature float64   `json:"temperature"`
	MaxTokens   int       `json:"max_tokens"`
}

type message struct {
	Role    string `json:"role"`
	Content any    `json:"content"`
}

type choice struct {
	Message      struct{ Content, Refusal string }
	FinishReason string `json:"finish_reason"`
}

// newEndpoint repeats none of the address in its errors, since that may hold a secret.
func newEndpoint(address, key string, timeout time.Duration) (*endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	key = strings.TrimSpace(key)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, usage.Errorf("--guard-url is not an http or https address; give the API's base, as in http://localhost:8000/v1")
	case u.User != nil:
		return nil, usage.Errorf("--guard-url holds a user name or a password; give the key in %s instead", KeyVariable)
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, usage.Errorf("%s has a space or a character that no key has; set it to the key alone", KeyVariable)
	}
	const route = "/chat/completions"
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), route) + route

	transport := http.DefaultTransport.(*http.Transport).Clone()
	if u.Scheme == "http" {
		transport.Proxy = nil // which could read the key and the pictures; https only tunnels through it
	}
	return &endpoint{u, key, timeout, 500 * time.Millisecond, transport}, nil
}

// A transient error may go away if the request is repeated.
type transient struct {
	error
	pause time.Duration // that the server asks for
}

// complete returns the model's answer. An answer is never asked for twice, whatever it says.
func (e *endpoint) complete(ctx context.Context, question chat) (choice, error) {
	body, err := json.Marshal(question)
	if err != nil {
		return choice{}, err
	}
	for failures := 0; ; failures++ {
		answer, err := e.post(ctx, body)
		failure, again := errors.AsType[transient](err)
		if !again {
			return answer, err
		}
		if failures == retries {
			return choice{}, fmt.Errorf("%w, at the last of %d tries", err, retries+1)
		}
		select {
		case <-time.After(max(e.pause<<failures, failure.pause)):
		case <-ctx.Done():
			return choice{}, ctx.Err()
		}
	}
}

func (e *endpoint) post(ctx context.Context, question []byte) (choice, error) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	lost := func(err error) error {
		if ctx.Err() != nil {
			err = timedOut(e.timeout)
		}
		return transient{error: fmt.Errorf("%s: %s", e.url.Host, e.excerpt(err.Error()))}
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(question))
	if err != nil {
		return choice{}, lost(errors.Unwrap(err))
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "cosmos")
	if e.key != "" {
		req.Header.Set("Authorization", "Bearer "+e.key)
	}
	resp, err := e.transport.RoundTrip(req)
	if err != nil {
		return choice{}, lost(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))

	var answer struct{ Choices []choice }
	switch {
	case err != nil:
		return choice{}, lost(err)
	case resp.StatusCode != http.StatusOK:
		return choice{}, e.refusal(resp, body)
	case len(body) > maxAnswer:
		return choice{}, errLongAnswer
	case json.Unmarshal(body, &answer) != nil || len(answer.Choices) != 1:
		return choice{}, fmt.Errorf("%s did not answer with one chat completion%s", e.url.Host, e.complaint(body))
	}
	return answer.Choices[0], nil
}

// refusal explains a response that is not a success.
func (e *endpoint) refusal(resp *http.Response, body []byte) error {
	status := resp.StatusCode
	answered := fmt.Sprintf("%s answered %d %s", e.url.Host, status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden: // their text may quote part of the key
		return fmt.Errorf("%s; set %s to a key that it accepts", answered, KeyVariable)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s%s; check --guard-model, and that --guard-url is the API's base, which often ends in /v1", answered, e.complaint(body))
	case status/100 == 3:
		return fmt.Errorf("%s; redirects are not followed, so give --guard-url the final address", answered)
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32)
		return transient{errors.New(answered + e.complaint(body)), min(time.Duration(seconds)*time.Second, maxPause)}
	}
	return errors.New(answered + e.complaint(body))
}

// complaint returns the message of an error in JSON, in parentheses. Servers put it in one of two places.
func (e *endpoint) complaint(body []byte) string {
	var problem struct {
		Message string
		Error   struct{ Message string }
	}
	_ = json.Unmarshal(body, &problem) // a body of another shape has none
	if said := cmp.Or(problem.Error.Message, problem.Message); said != "" {
		return " (" + e.excerpt(said) + ")"
	}
	return ""
}

// excerpt is the way by which the server's words reach a message: without our secrets, should it echo them.
func (e *endpoint) excerpt(said string) string {
	for _, secret := range []string{e.key, e.url.RawQuery} {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "***")
		}
	}
	return oneLine(said)
}
