package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// An interruption is the signal that ended a run.
type interruption syscall.Signal

func (i interruption) Error() string { return "stopped by signal: " + syscall.Signal(i).String() }

// repeatWindow is the time in which a second SIGINT is taken for an echo of the first, and not for an impatient user.
const repeatWindow = time.Second

// untilSignal returns a context that the first signal cancels, so that the command can save its work. Later signals
// change nothing, since timeout(1) and schedulers send several. Only a second Ctrl-C ends the process at once.
func untilSignal() (context.Context, func()) {
	// A write to a closed pipe then fails, and does not kill. Child processes would inherit signal.Ignore.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if s != syscall.SIGHUP || !signal.Ignored(s) { // respect nohup
			signal.Notify(signals, s)
		}
	}
	go func() {
		cancel(interruption((<-signals).(syscall.Signal)))
		first := time.Now()
		for s := range signals {
			if s == syscall.SIGINT && time.Since(first) > repeatWindow {
				os.Exit(exitSignal + int(syscall.SIGINT))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
