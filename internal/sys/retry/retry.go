// Package retry repeats a request to a server while its failures may go away.
package retry

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A Transient error may go away if the request is repeated. No other error is retried.
type Transient struct {
	Err     error
	Pause   time.Duration // that the server asks for
	Headway bool          // the try did some of the work, so the count of failures starts anew
}

func (t *Transient) Error() string { return t.Err.Error() }
func (t *Transient) Unwrap() error { return t.Err }

// IsTransient reports whether err is, or wraps, a [*Transient].
func IsTransient(err error) bool { return errors.As(err, new(*Transient)) }

// TransientStatus reports whether an HTTP status says to try again later.
func TransientStatus(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// Seconds reads a pause such as Retry-After's. Any other text is no pause.
func Seconds(text string) time.Duration {
	seconds, _ := strconv.ParseInt(text, 10, 32)
	return time.Duration(seconds) * time.Second
}

// A Policy says how often and how soon to try again.
type Policy struct {
	Retries  int                        // in a row, after the first try
	Pause    time.Duration              // before the first retry; each further one is twice as long
	MaxPause time.Duration              // the most that a server may ask for
	Notify   func(error, time.Duration) // hears of each pause; may be nil
}

// Do calls try until it succeeds or fails for good. When the retries are used up, it
// returns the last transient error.
func (p Policy) Do(ctx context.Context, try func() error) error {
	s := &schedule{Policy: p, ExponentialBackOff: backoff.ExponentialBackOff{InitialInterval: p.Pause, Multiplier: 2, MaxInterval: math.MaxInt64}}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		s.last, _ = errors.AsType[*Transient](err)
		return struct{}{}, err
	}, backoff.WithBackOff(s), backoff.WithMaxElapsedTime(0), backoff.WithNotify(p.Notify))
	return err
}

// A schedule is an exponential back-off that also heeds the last failure.
type schedule struct {
	Policy
	backoff.ExponentialBackOff
	last     *Transient // nil after a failure of another kind
	failures int
}

func (s *schedule) NextBackOff() time.Duration {
	if s.last == nil {
		return backoff.Stop
	}
	if s.last.Headway {
		s.failures = 0
		s.Reset()
	}
	if s.failures == s.Retries {
		return backoff.Stop
	}
	s.failures++
	return max(s.ExponentialBackOff.NextBackOff(), min(s.last.Pause, s.MaxPause))
}
