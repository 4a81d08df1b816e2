// Package include holds the declarations that stand in for NVIDIA's headers.
package include

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	constant  = regexp.MustCompile(`(?m)^(?:\t(\w+) =|#define (\w+) \d)`)
	typedef   = regexp.MustCompile(`(?m)^typedef .*?(\w+)(?:\)\(.*\))?;`)
	structure = regexp.MustCompile(`(?m)^struct \w+ \{\n([^}]*)\};\ntypedef struct \w+ (\w+);`)
	field     = regexp.MustCompile(`(\w+)(?:\[\d+\])?;`)
	function  = regexp.MustCompile(`(?m)^\w+ (?:const \*)?(\w+)\(.*\);$`)
)

// ownVersion lists the functions whose symbol is not the one that the newest headers choose.
var ownVersion = []string{
	"cuEventElapsedTime", // its second version is in no driver before 12.8's
	// CUDA 13 has new versions of these. gorgonia.org/cu wraps them, and cosmos calls none.
	"cuCtxCreate", "cuDeviceGetUuid", "cuGraphAddDependencies", "cuGraphGetEdges", "cuMemAdvise", "cuMemPrefetchAsync",
}

// A wrong value or an old symbol would compile, link and then fail on a GPU alone. So one program prints all that
// we declare, once with our headers and once with NVIDIA's. It also repeats our prototypes, which must not conflict.
func TestDeclarationsAgreeWithNVIDIAs(t *testing.T) {
	theirs := strings.Fields(os.Getenv("COSMOS_CUDA_INCLUDE"))
	if len(theirs) == 0 {
		t.Skip("this needs NVIDIA's headers; run make test-cuda-headers")
	}
	headers, _ := filepath.Glob("*.h")
	for _, header := range headers {
		t.Run(header, func(t *testing.T) {
			source := printer(t, header)
			got, want := run(t, source, "."), run(t, source, theirs...)
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("ours has %s, and NVIDIA's %s", got[i], want[i])
				}
			}
			t.Logf("compared %d facts", len(want))
			if len(want) < 10 {
				t.Error("the header was not understood")
			}
		})
	}
}

// printer returns a C program that prints each value, size, offset and symbol of one of our headers.
func printer(t *testing.T, header string) string {
	data, err := os.ReadFile(header)
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	var prototypes, facts []string
	number := func(format string, args ...any) { facts = append(facts, fmt.Sprintf("NUMBER("+format+")", args...)) }
	for _, m := range constant.FindAllStringSubmatch(text, -1) {
		number("%s", m[1]+m[2])
	}
	for _, m := range typedef.FindAllStringSubmatch(text, -1) {
		// cuBLASLt allocates its opaque types itself, and they grow from version to version.
		if !strings.HasSuffix(m[1], "Opaque_t") {
			number("sizeof(%s)", m[1])
			number("_Alignof(%s)", m[1])
		}
	}
	for _, m := range structure.FindAllStringSubmatch(text, -1) {
		for _, f := range field.FindAllStringSubmatch(m[1], -1) {
			number("offsetof(%s, %s)", m[2], f[1])
		}
	}
	for _, m := range function.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(ownVersion, m[1]) {
			prototypes, facts = append(prototypes, m[0]), append(facts, "SYMBOL("+m[1]+")")
		}
	}
	return fmt.Sprintf(`#include <stddef.h>
#include <stdio.h>
#include <%s>
#define QUOTED(name) #name
#define NUMBER(x) printf("%%s = %%lld\n", #x, (long long)(x));
#define SYMBOL(name) puts(#name " = " QUOTED(name));
%s
int main(void) {
%s
}`, header, strings.Join(prototypes, "\n"), strings.Join(facts, "\n"))
}

// run compiles a program against the headers in some folders, and returns the lines that it prints.
func run(t *testing.T, source string, folders ...string) []string {
	program := filepath.Join(t.TempDir(), "printer")
	compile := exec.Command("cc", "-w", "-x", "c", "-", "-o", program)
	for _, folder := range folders {
		compile.Args = append(compile.Args, "-I", folder)
	}
	compile.Stdin = strings.NewReader(source)
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("with %s: %v\n%s", folders[0], err, out)
	}
	out, err := exec.Command(program).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}
