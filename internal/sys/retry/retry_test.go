package retry

import (
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPauses(t *testing.T) {
	lost := &Transient{Err: io.EOF}
	for name, c := range map[string]struct {
		outcomes []error // the last is the result
		pauses   []time.Duration
	}{
		"success":   {[]error{lost, nil}, []time.Duration{1}},
		"for good":  {[]error{lost, io.ErrClosedPipe}, []time.Duration{1}},
		"used up":   {[]error{lost, lost, lost, lost}, []time.Duration{1, 2, 4}},
		"headway":   {[]error{lost, lost, lost, &Transient{Err: io.EOF, Headway: true}, lost, nil}, []time.Duration{1, 2, 4, 1, 2}},
		"requested": {[]error{&Transient{Err: io.EOF, Pause: Seconds("9")}, &Transient{Err: io.EOF, Pause: time.Hour}, lost, lost}, []time.Duration{9, 60, 4}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var pauses []time.Duration
			policy := Policy{3, time.Second, time.Minute, func(_ error, pause time.Duration) { pauses = append(pauses, pause/time.Second) }}
			err := policy.Do(t.Context(), func() error { return c.outcomes[len(pauses)] })
			if !errors.Is(err, c.outcomes[len(c.outcomes)-1]) || !slices.Equal(pauses, c.pauses) {
				t.Errorf("%s: got %v after pauses of %d s, want %d", name, err, pauses, c.pauses)
			}
		})
	}
}
