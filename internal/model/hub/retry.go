package hub

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"cosmos/internal/sys/retry"
)

type timing struct {
	pause   time.Duration // before the first retry; each further one is twice as long
	silence time.Duration // after which a connection counts as lost
}

var defaultTiming = timing{pause: 500 * time.Millisecond, silence: 30 * time.Second}

const (
	listRetries = 3 // few, so that a machine with no network hears of it soon
	fileRetries = 6
	maxPause    = 5 * time.Minute // the window of the hub's rate limit
)

var rateLimitReset = regexp.MustCompile(`;\s*t\s*=\s*(\d+)`)

// requestedPause reads Retry-After or, once it is used up, the hub's `RateLimit: "api";r=0;t=55`.
func requestedPause(resp *http.Response) time.Duration {
	if reset := rateLimitReset.FindStringSubmatch(resp.Header.Get("RateLimit")); reset != nil && resp.StatusCode == http.StatusTooManyRequests {
		return retry.Seconds(reset[1])
	}
	return retry.Seconds(resp.Header.Get("Retry-After"))
}

// withRetries repeats try, which gets what, while its failures are transient.
func (r *remote) withRetries(ctx context.Context, what string, retries int, try func() error) error {
	policy := retry.Policy{Retries: retries, Pause: r.timing.pause, MaxPause: maxPause, Notify: func(err error, pause time.Duration) {
		r.progress.Note(fmt.Sprintf("%s: %v; trying again in %v", what, err, pause))
	}}
	err := policy.Do(ctx, try)
	if retry.IsTransient(err) {
		return fmt.Errorf("cannot get %s from %s: %w; check the connection and run again, which keeps what has arrived", what, r.endpoint.Host, err)
	}
	return err
}
