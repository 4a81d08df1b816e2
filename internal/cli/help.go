package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/settings"
)

const groupAnnotation = "group"

// groupFlagsInHelp makes cmd's help list its flags under headings.
// Those that few users need are named in one line, unless --verbose is given.
func groupFlagsInHelp(cmd *cobra.Command) {
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		var headings []string
		groups := map[string]*pflag.FlagSet{}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			heading := cmp.Or(append(flag.Annotations[groupAnnotation], "General")...)
			if groups[heading] == nil {
				groups[heading] = &pflag.FlagSet{}
				headings = append(headings, heading)
			}
			groups[heading].AddFlag(flag)
		})

		out := cmd.OutOrStderr()
		fmt.Fprintf(out, "Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		for _, heading := range headings {
			if heading == settings.RecipeGroup && !cmd.Flags().Changed("verbose") {
				fmt.Fprint(out, "\nEach setting of a recipe is a flag too, such as --sampler: see --help --verbose.\n")
			} else {
				fmt.Fprintf(out, "\n%s:\n%s", heading, groups[heading].FlagUsages())
			}
		}
		return nil
	})
}
