//go:build cgo

package lib

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLibrariesAreFoundWherePackagesPutThem(t *testing.T) {
	for name, c := range map[string]struct{ core, link, backend string }{
		"conda-forge": {core: "lib/libggml-base.so.0", backend: "lib/libggml-vulkan.so.0"},
		"a build":     {core: "libggml-base.so", backend: "libggml-vulkan.so"},
		"Debian":      {core: "lib/x86_64-linux-gnu/libggml-base.so.0", backend: "lib/x86_64-linux-gnu/ggml/backends0/libggml-vulkan.so"},
		"Homebrew":    {core: "Cellar/ggml/1/lib/libggml-base.0.dylib", link: "lib/libggml-base.0.dylib", backend: "Cellar/ggml/1/libexec/libggml-vulkan.so"},
	} {
		t.Run(name, func(t *testing.T) {
			root, _ := filepath.EvalSymlinks(t.TempDir())
			for _, file := range []string{c.core, c.backend, "lib/other"} {
				if err := os.MkdirAll(filepath.Join(root, filepath.Dir(file)), 0o777); err != nil || os.WriteFile(filepath.Join(root, file), nil, 0o666) != nil {
					t.Fatal(file, err)
				}
			}
			if c.link != "" && os.Symlink(filepath.Join(root, c.core), filepath.Join(root, c.link)) != nil {
				t.Fatal(c.link)
			}
			t.Setenv("COSMOS_GGML_LIBS", root)
			if files := coreFiles(); len(files) == 0 || backendFile(files[0], Vulkan) != filepath.Join(root, c.backend) {
				t.Errorf("found %q", files)
			}
		})
	}
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	for version, want := range map[string]string{
		"0.9.7": "is ggml 0.9.7, but cosmos works with 0.9.8 to", "0.30.0": "is ggml 0.30.0, but", "1.12.0": "is ggml 1.12.0, but", "0.12.0": "lacks ggml_commit",
	} {
		path := filepath.Join(t.TempDir(), "libggml-base.so")
		cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-")
		cc.Stdin = strings.NewReader(`const char *ggml_version(void) { return "` + version + `"; }`)
		if out, err := cc.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if _, err := load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
