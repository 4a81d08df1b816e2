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

	"cosmos/internal/sys/retry"
	"cosmos/internal/sys/usage"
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

func newRemote(r Request, o Options, t timing) (*remote, error) {
	endpoint, err := endpoint()
	if err != nil {
		return nil, err
	}
	token, err := findToken(o.Token)
	if err != nil {
		return nil, err
	}
	return &remote{r.Repo, r.Revision, endpoint, token, http.DefaultTransport.(*http.Transport).Clone(), t, o.Progress}, nil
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
	return &retry.Transient{Err: err}
}

// refusal explains a response that is not a success, by the rules of huggingface_hub's
// hf_raise_for_status. None of the server's own text is repeated.
func (r *remote) refusal(resp *http.Response) error {
	status, code := resp.StatusCode, resp.Header.Get("X-Error-Code")
	answer := fmt.Errorf("%s answered %d %s", resp.Request.URL.Host, status, http.StatusText(status))
	site := r.endpoint.Scheme + "://" + r.endpoint.Host + r.endpoint.Path
	page, giveToken := site+"/"+r.repo, giveToken(site)
	haveToken := r.token.secret != ""

	switch {
	case code == "EgressLimitReached":
		return usage.Errorf("the hub's download allowance for this account or address is used up (%w); wait until it renews, "+
			"or raise the limit at %s/settings/billing, and run again, which keeps what has arrived", answer, site)
	case retry.TransientStatus(status):
		return &retry.Transient{Err: answer, Pause: requestedPause(resp)}
	case !r.isHub(resp.Request.URL): // the hub signs a fresh address for each try
		return &retry.Transient{Err: answer}
	case status/100 == 4 && haveToken && strings.Contains(strings.ToLower(resp.Header.Get("X-Error-Message")), "expired"):
		return usage.Errorf("the token from %s has expired; log in again, or %s", r.token.source, giveToken)
	case status == http.StatusUnauthorized && haveToken && code != "RepoNotFound":
		return usage.Errorf("the hub does not accept the token from %s, which may be mistyped, revoked or expired; %s, of an account that has access to %s",
			r.token.source, giveToken, page)
	case code == "GatedRepo", status == http.StatusForbidden && haveToken:
		return closedGates{site, r.token.source, []string{r.repo}}.err()
	case code == "RevisionNotFound":
		return usage.Errorf("%s has no revision %q; see its branches and tags at %s", r.repo, r.revision, page)
	case code == "EntryNotFound":
		return answer
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		return usage.Errorf("cannot get %s (%w); check its name at %s, and if it is private or gated, %s", r.repo, answer, page, giveToken)
	}
	return answer
}
