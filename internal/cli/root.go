// Package cli is the cosmos command: its flags, its messages and its exit codes.
//
// Standard output carries results only. Progress, warnings and errors go to
// standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/guard"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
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
	atomicfile.Warn = newConsole(os.Stderr, false).Warn

	err := newRootCommand().ExecuteContext(ctx)
	var interrupt interruption
	switch {
	case err == nil:
		return exitDone
	case errors.As(context.Cause(ctx), &interrupt):
		fmt.Fprintln(os.Stderr, "cosmos:", interrupt)
		return exitSignal + int(interrupt)
	case readerLeft(err):
		return exitSignal + int(syscall.SIGPIPE)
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

// readerLeft reports whether standard output was a pipe to the likes of head(1), which is no error to speak of.
func readerLeft(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	return ok && failure.Path == os.Stdout.Name() && errors.Is(failure, syscall.EPIPE)
}

func newRootCommand() *cobra.Command {
	root := group("cosmos", "Generate images and video with NVIDIA's Cosmos world models")
	root.Version = Version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newGenCommand(), newBatchCommand(), newServeCommand(), newAskCommand(), newCaptionCommand(), newDecodeCommand(), newInspectCommand())
	root.AddCommand(newStatusCommand(), newScoreCommand(), newReviewCommand(), newReportCommand(), newManifestCommand())
	root.AddCommand(newFramesCommand(), newPrepCommand(), newModelsCommand(), newPullCommand(), newBuildCommand(), newDoctorCommand())
	wrapHelp(root)
	return root
}
