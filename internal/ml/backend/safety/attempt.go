package safety

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
)

// An Attempt is the first run of a method on an operator.
type Attempt struct {
	Verdict
	FLOPs float64
	// Host is how long the host may take over it, if that is more than loading a library and compiling a kernel take.
	Host time.Duration
}

var errHung = errors.New("it hung")

// Try calls queue, which queues an attempt's work, and waits for that work. If the card faults or hangs, or the process
// crashes, the kernel is ruled out for later runs. After [backend.ErrLost], queue may still be running.
func (l *Log) Try(ctx context.Context, a Attempt, queue func() error) error {
	if err := cmp.Or(ctx.Err(), l.queue.Wait()); err != nil { // a fault of earlier work is not this kernel's
		return err
	}
	m := l.mark(ctx, a.Verdict)
	defer m.remove()
	// The process may be killed soon after an interrupt, which is no fault of the kernel's.
	defer context.AfterFunc(ctx, m.remove)()

	// Libraries load their kernels at the first call, which can take minutes on a cluster's file system.
	onCard := l.Timeout + l.allowance(a.FLOPs)
	err := watch(ctx, max(a.Host, 10*l.Timeout)+onCard, queue)
	fatal := err
	if !errors.Is(err, errHung) && !errors.Is(err, backend.ErrLost) {
		fatal = watch(ctx, onCard, l.queue.Wait)
	}
	if fatal == nil {
		return err
	}

	l.queue.Abandon(fatal)
	m.remove()
	a.Fatal, a.Failure = true, "it hung"
	if !errors.Is(fatal, errHung) {
		cause, _, _ := strings.Cut(fatal.Error(), "; ") // without its remedy
		a.Failure = "it faulted: " + cause
	}
	remedy := "run the same command again, and it will use a plainer kernel"
	if err := l.store(a.Verdict); a.Last {
		remedy = "there is no plainer kernel, so please report this, with the end of `cosmos doctor`'s output"
	} else if err != nil {
		remedy = fmt.Sprintf("that could not be stored (%v), so set COSMOS_CACHE_DIR to a folder that can be written", err)
	}
	return fmt.Errorf("%v failed its check: %s; %w; %s", a.Method, a.Failure, backend.ErrLost, remedy)
}

// allowance is the time for some arithmetic at a hundredth of the card's speed in float32, which the plainest kernel exceeds.
func (l *Log) allowance(flops float64) time.Duration {
	rate := 1e9
	if rated, ok := l.queue.(backend.Rated); ok {
		rate = max(rate, rated.FLOPS(tensor.F32)/100)
	}
	return time.Duration(flops / rate * float64(time.Second))
}

// watch returns f's error, or errHung if f takes longer than a limit, or than a third of it after an interrupt.
// It counts ticks and does not read the clock, so that the time in which the process was stopped does not count.
func watch(ctx context.Context, limit time.Duration, f func() error) error {
	const tick = 50 * time.Millisecond
	done, ticker := make(chan error, 1), time.NewTicker(tick)
	defer ticker.Stop()
	go func() { done <- f() }()
	for waited := time.Duration(0); waited < limit && (ctx.Err() == nil || waited < limit/3); waited += tick {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
		}
	}
	return errHung
}
