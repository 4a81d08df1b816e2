package cli

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/program"
	"cosmos/internal/sys/usage"
)

// judgeFlags choose a guard or a critic: a reasoner inside cosmos, a model on a server, or a program.
// They are not settings, so that no config file or job can name a program to run or a server to send pictures to.
type judgeFlags struct {
	set                 *pflag.FlagSet
	role, keyVariable   string
	url, model, command string
	timeout             time.Duration
}

// addJudgeFlags gives cmd those of a role, which does some work.
func addJudgeFlags(cmd *cobra.Command, role, work, keyVariable string) *judgeFlags {
	f := &judgeFlags{set: &pflag.FlagSet{}, role: role, keyVariable: keyVariable}
	f.set.StringVar(&f.model, role+"-model", "", work+" with the reasoner of this `NAME`, such as cosmos3-edge, or with that model at --"+role+"-url")
	f.set.StringVar(&f.url, role+"-url", "", "the base `URL` of an OpenAI-compatible API; the key is $"+keyVariable)
	f.set.StringVar(&f.command, role+"-cmd", "", work+" with a `COMMAND` that reads JSON on standard input")
	f.set.DurationVar(&f.timeout, role+"-timeout", 2*time.Minute, "the `TIME` allowed for one request, or one run of the command")
	cmd.Flags().AddFlagSet(f.set)
	return f
}

func (f *judgeFlags) given(flag string) bool { return f.set.Changed(f.role + "-" + flag) }

func (f *judgeFlags) isLocal() bool { return f.given("model") && !f.given("url") }

// check takes an empty value for an error, so that a script's unset variable cannot turn a guard off.
func (f *judgeFlags) check() (err error) {
	switch {
	case f.timeout <= 0:
		return usage.Errorf("--%s-timeout must be above 0, as in 90s or 10m, not %v", f.role, f.timeout)
	case f.given("cmd") && (f.given("url") || f.given("model")):
		return usage.Errorf("give either --%s-cmd or --%[1]s-model", f.role)
	case f.given("timeout") && !f.given("url") && !f.given("cmd"):
		return usage.Errorf("--%s-timeout needs a %[1]s that is a server or a program; add --%[1]s-url or --%[1]s-cmd, or remove it", f.role)
	case !f.isLocal():
		return nil
	}
	if f.model, err = settings.ExpandHome(strings.TrimSpace(f.model)); err != nil {
		return usage.Errorf("--%s-model %w", f.role, err)
	} else if settings.FindPreset(f.model) == nil && !atomicfile.IsFolder(f.model) && !hub.IsID(f.model) {
		return usage.Errorf("--%s-model %.80q is not a folder, a hub id or a name such as cosmos3-edge; a model on a server needs --%[1]s-url too", f.role, f.model)
	}
	return nil
}

func (f *judgeFlags) server() chat.Config {
	return chat.Config{URL: f.url, Model: f.model, Key: os.Getenv(f.keyVariable), Timeout: f.timeout}
}

type guardFlags struct{ *judgeFlags }

func addGuardFlags(cmd *cobra.Command) *guardFlags {
	f := addJudgeFlags(cmd, "guard", "check prompts and frames", guard.KeyVariable)
	f.set.VisitAll(func(flag *pflag.Flag) { setHeading(f.set, "Content guard", flag.Name) })
	return &guardFlags{f}
}

// build returns the guard, or nil if no flag asks for one.
func (f *guardFlags) build() (guard.Guard, error) {
	switch err := f.check(); {
	case err != nil:
		return nil, err
	case f.given("url"):
		return guard.NewModel(f.server())
	case f.isLocal():
		name, digest := job.ReasonerID(f.model)
		return guard.NewLocal(f.model, name, digest), nil
	case !f.given("cmd"):
		return nil, nil
	}
	args, err := program.Split("--guard", f.command)
	if err != nil {
		return nil, err
	}
	return guard.NewCommand(args, f.timeout)
}
