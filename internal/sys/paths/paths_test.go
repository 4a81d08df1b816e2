package paths

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestReal(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(root)
	if err := errors.Join(os.MkdirAll("far/deep", 0o777), os.WriteFile("far/a", nil, 0o666),
		os.Symlink("far/deep", "link"), os.Symlink("../a", "far/deep/b"), os.Symlink("gone", "dangling")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root + "/link")
	var shared Resolver
	for path, want := range map[string]string{
		".":                        "/far/deep",
		"b":                        "/far/a",
		"../a":                     "/far/a",
		"new//x/":                  "/far/deep/new/x",
		"new/../b":                 "/far/a",
		root + "/link/../new/x":    "/far/new/x",
		root + "/dangling":         "/dangling",
		"/" + root + "/./link/./c": "/far/deep/c",
	} {
		if got, again := Real(path), shared.Real(path); got != root+want || again != got {
			t.Errorf("%s leads to %s and %s, want %s", path, got, again, root+want)
		}
	}
	if got := Real("/.."); got != "/" {
		t.Errorf("the root's parent is %s", got)
	}
}
