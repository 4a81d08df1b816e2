// Package cli is the cosmos command: its flags, its messages and its exit codes.
//
// Standard output carries results only. Progress, warnings and errors go to
// standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/guard"
	"cosmos/internal/usage"
)

// Exit codes. An interrupted run exits with 128 plus the signal's number.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitBlocked = 3
	exitSignal  = 128
)

// Main runs the command line in os.Args and returns the exit code.
func Main() int {
	ctx, stop := untilSignal()
	defer stop()

	err := newRootCommand().ExecuteContext(ctx)
	var interrupt interruption
	switch {
	case err == nil:
		return exitDone
	case errors.As(context.Cause(ctx), &interrupt):
		fmt.Fprintln(os.Stderr, "cosmos:", interrupt)
		return exitSignal + int(interrupt)
	}
	fmt.Fprintln(os.Stderr, "cosmos:", err)
	switch {
	case guard.IsBlocked(err) || errors.Is(err, batch.ErrBlocked):
		return exitBlocked
	case usage.Is(err):
		return exitUsage
	}
	return exitFailed
}

func newRootCommand() *cobra.Command {
	root := group("cosmos", "Generate images and video with Cosmos-Predict2 world models")
	root.Version = Version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newGenCommand(), newBatchCommand(), newDecodeCommand(), newInspectCommand())
	root.AddCommand(newFramesCommand(), newPrepCommand(), newPullCommand(), newBuildCommand(), newDoctorCommand())
	return root
}

// An interruption is the signal that ended a run.
type interruption syscall.Signal

func (i interruption) Error() string { return "stopped by signal: " + syscall.Signal(i).String() }

// untilSignal returns a context that the first signal cancels, so that the command
// can remove its unfinished files. A second signal ends the process at once.
func untilSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if s != syscall.SIGHUP || !signal.Ignored(s) { // respect nohup
			signal.Notify(signals, s)
		}
	}
	go func() {
		select {
		case s := <-signals:
			cancel(interruption(s.(syscall.Signal)))
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}
