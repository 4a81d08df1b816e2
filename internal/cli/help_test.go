package cli

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/pflag"
)

func helpOf(t *testing.T, command string) string {
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(append(strings.Fields(command), "--help"))
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHelpFitsEightyColumns(t *testing.T) {
	for _, command := range append(commandsUnder(newRootCommand())[1:], "", "gen video2world --verbose", "batch --verbose", "serve --verbose") {
		for line := range strings.Lines(helpOf(t, command)) {
			if utf8.RuneCountInString(line) > helpColumns+1 {
				t.Errorf("cosmos %s: %s", command, line)
			}
		}
	}
}

func TestHelpIsShort(t *testing.T) {
	for _, command := range commandsUnder(newRootCommand())[1:] {
		limit := cmp.Or(map[string]int{"gen txt2img": 42}[command], 52)
		if lines := strings.Count(helpOf(t, command), "\n"); lines > limit {
			t.Errorf("cosmos %s --help has %d lines, and the limit is %d", command, lines, limit)
		}
	}
}

func TestVerboseHelpHasEveryFlag(t *testing.T) {
	for _, command := range []string{"gen txt2img", "gen action", "batch", "serve", "build", "prep"} {
		cmd, _, _ := newRootCommand().Find(strings.Fields(command))
		help := helpOf(t, command+" --verbose")
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !regexp.MustCompile(`(?m)^  (-., )?--`+flag.Name+`\s`).MatchString(help) {
				t.Errorf("cosmos %s --help --verbose lacks --%s", command, flag.Name)
			}
		})
	}
}

func TestHelpGivesDefaultsAsNumbers(t *testing.T) {
	help := strings.Join(strings.Fields(helpOf(t, "gen video2world --verbose")), " ")
	for _, want := range []string{"(default 16 for 2b)", "(default 93 for 2b)", "(default 7 for 2b)", "denoising steps (default 35)"} {
		if !strings.Contains(help, want) {
			t.Errorf("the help lacks %q:\n%s", want, help)
		}
	}
}
