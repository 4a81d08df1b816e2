package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

const (
	groupAnnotation   = "group"
	settingAnnotation = "setting"
	helpColumns       = 80
)

// flagHelp lists flags with their help wrapped beside them, or below one that is too long for that.
func flagHelp(flags *pflag.FlagSet) string {
	const indent = 28
	var text strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		argument, help := pflag.UnquoteUsage(flag)
		line := "  --" + flag.Name
		if flag.Shorthand != "" {
			line = fmt.Sprintf("  -%s, --%s", flag.Shorthand, flag.Name)
		}
		if flag.NoOptDefVal == "" {
			line += " " + argument
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			help += " (default " + flag.DefValue + ")"
		}
		if len(line) >= indent-1 {
			text.WriteString(line + "\n")
			line = ""
		}
		text.WriteString(wrap(fmt.Sprintf("%-*s", indent, line), strings.Fields(help), strings.Repeat(" ", indent), "") + "\n")
	})
	return text.String()
}

// wrap puts words after the start of a line. Where one does not fit, it ends the line with ending, and indents the next.
func wrap(line string, words []string, indent, ending string) (text string) {
	for i, word := range words {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line+" "+word+ending) > helpColumns:
			text, line = text+line+ending+"\n", indent+word
		default:
			line += " " + word
		}
	}
	return text + line
}

// wrapHelp makes the help of cmd, and of the commands below it, fit the terminal.
func wrapHelp(cmd *cobra.Command) {
	paragraphs := strings.Split(cmd.Long, "\n\n")
	for i, paragraph := range paragraphs {
		if !strings.Contains("\n"+paragraph, "\n ") { // what is indented keeps its lines
			paragraphs[i] = wrap("", strings.Fields(paragraph), "", "")
		}
	}
	examples := strings.Split(cmd.Example, "\n")
	for i, example := range examples {
		examples[i] = wrap("", strings.Split(strings.ReplaceAll(example, " -", "\x00-"), "\x00"), "      ", " \\")
	}
	cmd.Long, cmd.Example = strings.Join(paragraphs, "\n\n"), strings.Join(examples, "\n")
	if !cmd.HasParent() {
		cobra.AddTemplateFunc("flagHelp", flagHelp)
		cmd.SetUsageTemplate(strings.ReplaceAll(cmd.UsageTemplate(), ".FlagUsages", " | flagHelp"))
	}
	for _, sub := range cmd.Commands() {
		wrapHelp(sub)
	}
}

// setHeading puts some of a command's own flags under a heading, and so leaves them out of its short help.
func setHeading(flags *pflag.FlagSet, heading string, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{groupAnnotation: {heading}}
	}
}

// groupFlagsInHelp makes cmd's help list its own flags, and the settings that have a trait.
// With --verbose it lists every flag, under headings. It comes after the last flag is added.
func groupFlagsInHelp(cmd *cobra.Command, shown settings.Trait) {
	if cmd.Flags().Lookup("verbose") == nil {
		cmd.Flags().Bool("verbose", false, "")
		cmd.Flags().Lookup("verbose").Hidden = true
		cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("verbose") {
				return usage.Errorf("--verbose only goes with --help in %s; remove it", cmd.CommandPath())
			}
			return nil
		}
	}
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		var headings []string
		groups, others := map[string]*pflag.FlagSet{}, 0
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			heading := cmp.Or(append(flag.Annotations[groupAnnotation], "General")...)
			switch {
			case flag.Hidden:
				return
			case cmd.Flags().Changed("verbose"):
			case heading == "General" && flag.Name != "help", flag.Annotations[settingAnnotation] != nil && settings.Is(flag.Name, shown):
				heading = "Flags"
			default:
				others++
				return
			}
			if groups[heading] == nil {
				groups[heading] = &pflag.FlagSet{}
				headings = append(headings, heading)
			}
			groups[heading].AddFlag(flag)
		})

		out := cmd.OutOrStderr()
		fmt.Fprintf(out, "Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		for _, heading := range headings {
			fmt.Fprintf(out, "\n%s:\n%s", heading, flagHelp(groups[heading]))
		}
		if others > 0 {
			fmt.Fprintf(out, "\n--help --verbose lists %d more flags.\n", others)
		}
		return nil
	})
}
