package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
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

// A transient error may go away if the request is repeated.
type transient struct {
	error
	pause time.Duration // that the server asks for
}

func (t transient) Unwrap() error { return t.error }

var rateLimitReset = regexp.MustCompile(`;\s*t\s*=\s*(\d+)`)

// requestedPause reads Retry-After or, once it is used up, the hub's `RateLimit: "api";r=0;t=55`.
func requestedPause(resp *http.Response) time.Duration {
	text := resp.Header.Get("Retry-After")
	if reset := rateLimitReset.FindStringSubmatch(resp.Header.Get("RateLimit")); reset != nil && resp.StatusCode == http.StatusTooManyRequests {
		text = reset[1]
	}
	seconds, _ := strconv.ParseInt(text, 10, 32)
	return min(time.Duration(seconds)*time.Second, maxPause)
}

// retry repeats try while its failures are transient. One that made headway starts the count anew.
func (r *remote) retry(ctx context.Context, what string, retries int, try func() (headway bool, err error)) error {
	for failures := 0; ; failures++ {
		headway, err := try()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		failure, ok := errors.AsType[transient](err)
		if !ok {
			return err
		}
		if headway {
			failures = 0
		}
		if failures == retries {
			return fmt.Errorf("cannot get %s from %s: %w; check the connection and run again, which keeps what has arrived", what, r.endpoint.Host, err)
		}
		pause := max(r.timing.pause<<failures, failure.pause)
		r.progress.Note(fmt.Sprintf("%s: %v; trying again in %v", what, err, pause))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
