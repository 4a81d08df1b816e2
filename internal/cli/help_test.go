package cli

import (
	"strings"
	"testing"
	"unicode/utf8"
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
	for _, command := range append(commandsUnder(newRootCommand())[1:], "", "gen video2world --verbose") {
		for line := range strings.Lines(helpOf(t, command)) {
			if utf8.RuneCountInString(line) > helpColumns+1 {
				t.Errorf("cosmos %s: %s", command, line)
			}
		}
	}
}

func TestHelpGivesDefaultsAsNumbers(t *testing.T) {
	help := strings.Join(strings.Fields(helpOf(t, "gen video2world")), " ")
	for _, want := range []string{"(default 16 for 2b)", "(default 93 for 2b)", "(default 7 for 2b)", "denoising steps (default 35)"} {
		if !strings.Contains(help, want) {
			t.Errorf("the help lacks %q:\n%s", want, help)
		}
	}
}
