package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// group returns a command that only holds other commands.
func group(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return usage.Errorf("unknown command %q; %s", args[0], usage.Suggest(args[0], commandsUnder(cmd), "%q", seeHelp(cmd)))
		},
		// The flags of a mistyped command would otherwise be blamed first.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.PrintErr(cmd.UsageString())
			return usage.Errorf("%s needs one of the commands above", cmd.CommandPath())
		},
	}
}

// commandsUnder lists what may be typed after cmd, such as "gen" and "gen txt2img".
func commandsUnder(cmd *cobra.Command) (names []string) {
	if cmd.Version != "" {
		names = append(names, "--version")
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
			for _, name := range commandsUnder(sub) {
				names = append(names, sub.Name()+" "+name)
			}
		}
	}
	return names
}

func seeHelp(cmd *cobra.Command) string { return "see " + cmd.CommandPath() + " --help" }

// arguments makes the failures of one of cobra's argument checks usage errors.
func arguments(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usage.Errorf("%w; usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

// orStdin returns the path of a file to read, for which the user may write "-".
func orStdin(path string) string {
	if path == "-" {
		return "/dev/stdin"
	}
	return path
}

// explainFlagError makes a flag's parse error a usage error, with the nearest flag to an unknown one.
func explainFlagError(cmd *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) || unknown.GetSpecifiedShortnames() != "" {
		return usage.Errorf("%w; %s", err, seeHelp(cmd))
	}
	name := settings.Canonical(unknown.GetSpecifiedName())
	if answer := explainNVIDIAFlag(name); answer != nil {
		return answer
	}
	if name == "size" && cmd.Flags().Lookup("width") != nil { // which is nearest to --source-size
		return usage.Errorf("%w; give --width and --height, or --aspect", err)
	}
	if key, _ := settings.Find(name); slices.Contains(settings.Tasks, settings.Task(cmd.Name())) && key.Tasks != nil {
		return usage.Errorf("--%s is for gen %s, not %s; use that command, or remove it", name, key.Tasks[0], cmd.Name())
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			names = append(names, f.Name)
		}
	})
	return usage.Errorf("%w; %s", err, usage.Suggest(name, names, "--%s", seeHelp(cmd)))
}
