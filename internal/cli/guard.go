package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/guard"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/program"
	"cosmos/internal/sys/usage"
)

// guardFlags choose the content guard. They are not settings, so that no config file
// or job can name a program to run or a server to send pictures to.
type guardFlags struct {
	set                 *pflag.FlagSet
	url, model, command string
	timeout             time.Duration
}

func addGuardFlags(cmd *cobra.Command) *guardFlags {
	f := &guardFlags{set: &pflag.FlagSet{}}
	f.set.StringVar(&f.url, "guard-url", "", "check prompts and frames at the base `URL` of an OpenAI-compatible API; the key is $"+guard.KeyVariable)
	f.set.StringVar(&f.model, "guard-model", "", "the `NAME` of the vision model at --guard-url")
	f.set.StringVar(&f.command, "guard-cmd", "", "check prompts and frames with a `COMMAND` that reads JSON on standard input")
	f.set.DurationVar(&f.timeout, "guard-timeout", 2*time.Minute, "the `TIME` allowed for one request, or one run of the command")
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{groupAnnotation: {"Content guard"}} })
	cmd.Flags().AddFlagSet(f.set)
	return f
}

// build returns the guard, or nil if no flag asks for one. An empty value is an
// error, so that a script's unset variable cannot turn the guard off.
func (f *guardFlags) build() (guard.Guard, error) {
	given := f.set.Changed
	switch {
	case f.timeout <= 0:
		return nil, usage.Errorf("--guard-timeout must be above 0, as in 90s or 10m, not %v", f.timeout)
	case given("guard-cmd") && (given("guard-url") || given("guard-model")):
		return nil, usage.Errorf("give either --guard-cmd, or --guard-url with --guard-model")
	case given("guard-cmd"):
		return f.buildCommand()
	case given("guard-url"):
		return guard.NewModel(chat.Config{URL: f.url, Model: f.model, Key: os.Getenv(guard.KeyVariable), Timeout: f.timeout})
	case given("guard-model"):
		return nil, usage.Errorf("--guard-model needs --guard-url, the API's base, as in http://localhost:8000/v1")
	case given("guard-timeout"):
		return nil, usage.Errorf("--guard-timeout needs a guard; add --guard-url or --guard-cmd")
	}
	return nil, nil
}

func (f *guardFlags) buildCommand() (guard.Guard, error) {
	args, err := program.Split("--guard", f.command)
	if err != nil {
		return nil, err
	}
	return guard.NewCommand(args, f.timeout)
}
