package hub

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// closedGates is the error for repositories whose licences the user has yet to accept.
type closedGates struct {
	site        string
	tokenSource string // empty if there is no token
	repos       []string
}

func (g closedGates) with(more closedGates) closedGates {
	more.repos = slices.Concat(g.repos, slices.DeleteFunc(more.repos, func(repo string) bool { return slices.Contains(g.repos, repo) }))
	return more
}

// err returns nil if no gate is closed.
func (g closedGates) err() error {
	if len(g.repos) == 0 {
		return nil
	}
	return usage.Errorf("%w", g)
}

func (g closedGates) Error() string {
	subject, verb, where, pages := g.repos[0], "is", "its licence at "+g.site+"/"+g.repos[0], ""
	if len(g.repos) > 1 {
		subject, verb, where = fmt.Sprintf("%d models", len(g.repos)), "are", "the licence on each page below"
		pages = "\n  " + g.site + "/" + strings.Join(g.repos, "\n  "+g.site+"/")
	}
	if g.tokenSource == "" {
		return fmt.Sprintf("%s %s gated: accept %s, then %s%s", subject, verb, where, giveToken(g.site), pages)
	}
	return fmt.Sprintf("the token from %s has no access to %s: accept %s, and let the token read gated repositories at %s%s (HF_TOKEN or --hf-token gives another)%s",
		g.tokenSource, subject, where, g.site, tokensPage, pages)
}

const tokensPage = "/settings/tokens"

func giveToken(site string) string {
	return "give a token from " + site + tokensPage + " with HF_TOKEN or --hf-token"
}

// tryGate asks for the headers of the largest of files, since anyone may list a gated
// repository and read its README. It reports only a refusal: the download has its own
// retries for any other failure.
func (d *download) tryGate(ctx context.Context, files []file) error {
	if len(files) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.remote.timing.silence)
	defer cancel()
	largest := slices.MaxFunc(files, func(a, b file) int { return cmp.Compare(a.size, b.size) })
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, d.remote.fileAddress(d.commit, largest), nil)
	if err != nil {
		return networkError(err)
	}
	// A redirect away from the hub leads to the file, so the gate is open.
	client := http.Client{Transport: d.remote, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if !d.remote.isHub(next.URL) || len(via) == 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	if resp, err := client.Do(req); err == nil {
		resp.Body.Close()
		if err := d.remote.refusal(resp); usage.Is(err) && resp.StatusCode != http.StatusNotFound {
			return err
		}
	}
	return nil
}
