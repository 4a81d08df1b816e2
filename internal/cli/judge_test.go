package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"cosmos/internal/sys/usage"
)

func TestGuardFlags(t *testing.T) {
	const url = "--guard-url=http://guard.invalid/v1" // never called
	for _, c := range []struct {
		args        []string
		name, fault string
	}{
		{args: nil},
		{args: []string{url, "--guard-model=pixtral"}, name: "model pixtral"},
		{args: []string{`--guard-cmd=sh "my guards/a.sh" 'x|y'`, "--guard-timeout=1h"}, name: "command sh a.sh"},
		{args: []string{url}, fault: "needs --guard-model"},
		{args: []string{"--guard-model=pixtral"}, fault: "needs --guard-url"},
		{args: []string{"--guard-model=cosmos3-edge"}, name: "reasoner cosmos3-edge"},
		{args: []string{"--guard-model="}, fault: "is not a folder"},
		{args: []string{"--guard-model=cosmos3-edge", "--guard-timeout=1m"}, fault: "a server or a program"},
		{args: []string{"--guard-url=", "--guard-model=pixtral"}, fault: "not an http or https address"},
		{args: []string{"--guard-cmd= "}, fault: "is empty"},
		{args: []string{"--guard-cmd=sh", url}, fault: "either"},
		{args: []string{"--guard-cmd=sh a.sh | sh b.sh"}, fault: "use a script"},
		{args: []string{"--guard-cmd=sh a.sh && sh b.sh"}, fault: "use a script"},
		{args: []string{`--guard-cmd=sh "a.sh`}, fault: "quotes in pairs"},
		{args: []string{"--guard-cmd=./missing"}, fault: "cannot run"},
		{args: []string{"--guard-cmd=sh", "--guard-timeout=0"}, fault: "above 0"},
		{args: []string{"--guard-timeout=1m"}, fault: "needs a guard"},
	} {
		cmd := new(cobra.Command)
		flags := addGuardFlags(cmd)
		if err := cmd.ParseFlags(c.args); err != nil {
			t.Fatal(err)
		}
		g, err := flags.build()
		name := ""
		if g != nil {
			name = g.Name()
		}
		if name != c.name || usage.Is(err) != (c.fault != "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%q: got %q and %v, want %q and %q", c.args, name, err, c.name, c.fault)
		}
	}
}
