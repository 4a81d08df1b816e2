package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cosmos/internal/usage"
)

// A remote is one revision of a repository on the hub.
type remote struct {
	repo, revision string
	endpoint       *url.URL
	token          token
	transport      *http.Transport
	timing         timing
	progress       Progress
}

func newRemote(repo string, o Options, t timing) (*remote, error) {
	endpoint, err := endpoint()
	if err != nil {
		return nil, err
	}
	token, err := findToken(o.Token)
	if err != nil {
		return nil, err
	}
	return &remote{repo, o.Revision, endpoint, token, http.DefaultTransport.(*http.Transport).Clone(), t, o.Progress}, nil
}

func (r *remote) close() { r.transport.CloseIdleConnections() }

// isHub compares scheme, host and port. That is stricter than net/http, which lets
// credentials follow a redirect to any port or subdomain.
func (r *remote) isHub(u *url.URL) bool {
	return u.Scheme == r.endpoint.Scheme && strings.EqualFold(u.Host, r.endpoint.Host)
}

// RoundTrip is the one place where the token joins a request, hop by hop.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "cosmos")
	if r.token.secret != "" && r.isHub(req.URL) {
		req.Header.Set("Authorization", "Bearer "+r.token.secret)
	}
	return r.transport.RoundTrip(req)
}

// get requests address from the byte offset on, and hands a successful response to read.
// Failures of the network, reading included, are transient; so is a long silence.
func (r *remote) get(ctx context.Context, address string, offset int64, read func(*http.Response, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(r.timing.silence, func() { cancel(fmt.Errorf("no answer for %v", r.timing.silence)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return networkError(err)
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := (&http.Client{Transport: r}).Do(req) //nolint:bodyclose // it is closed below
	if err != nil {
		return networkError(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return r.refusal(resp)
	}
	return read(resp, readerFunc(func(p []byte) (int, error) {
		watchdog.Reset(r.timing.silence)
		n, err := resp.Body.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = networkError(err)
		}
		return n, err
	}))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// networkError drops the address from err: after a redirect it is signed, and so a secret.
func networkError(err error) error {
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	return transient{error: err}
}

// refusal explains a response that is not a success, by the rules of huggingface_hub's
// hf_raise_for_status. None of the server's own text is repeated.
func (r *remote) refusal(resp *http.Response) error {
	status, code := resp.StatusCode, resp.Header.Get("X-Error-Code")
	answer := fmt.Errorf("%s answered %d %s", resp.Request.URL.Host, status, http.StatusText(status))
	site := r.endpoint.Scheme + "://" + r.endpoint.Host + r.endpoint.Path
	page, tokens := site+"/"+r.repo, site+"/settings/tokens"
	giveToken := "give a token from " + tokens + " with HF_TOKEN or --hf-token"
	haveToken := r.token.secret != ""

	switch {
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return transient{answer, requestedPause(resp)}
	case !r.isHub(resp.Request.URL): // the hub signs a fresh address for each try
		return transient{error: answer}
	case code == "GatedRepo" && !haveToken:
		return usage.Errorf("%s is gated: accept its licence at %s, then %s", r.repo, page, giveToken)
	case status == http.StatusUnauthorized && haveToken && code != "RepoNotFound":
		return usage.Errorf("the hub does not accept the token from %s; %s, of an account that has access to %s",
			r.token.source, giveToken, page)
	case code == "GatedRepo", status == http.StatusForbidden && haveToken:
		return usage.Errorf("the token from %s has no access to %s: accept its licence at %s, and let the token read gated repositories at %s (HF_TOKEN or --hf-token gives another)",
			r.token.source, r.repo, page, tokens)
	case code == "RevisionNotFound":
		return usage.Errorf("%s has no revision %q; see its branches and tags at %s", r.repo, r.revision, page)
	case code == "EntryNotFound":
		return answer
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		return usage.Errorf("cannot get %s (%w); check its name at %s, and if it is private or gated, %s", r.repo, answer, page, giveToken)
	}
	return answer
}
