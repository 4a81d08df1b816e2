//go:build cuda

package nvidia

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCuDNNsReleaseIsReadWithoutLoadingIt(t *testing.T) {
	root := t.TempDir()
	for _, folder := range []string{"site/nvidia_cudnn_cu13-9.19.0.56.dist-info", "usr/lib/libcudnn.so.9.10.2"} {
		if err := os.MkdirAll(filepath.Join(root, folder), 0o777); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("libcudnn.so.9.10.2", root+"/usr/lib/libcudnn.so.9"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		folder     string
		want       release
		on12, on13 bool
	}{
		{"site/nvidia/cudnn/lib", release{91900, 13}, false, true},
		{"usr/lib", release{91002, 0}, false, false},
		{"a/b/c/unlabelled", release{}, true, true},
	} {
		path := filepath.Join(root, c.folder, "libcudnn.so.9")
		got := labelledRelease(path)
		if on12, on13 := got.check(path, 12) == nil, got.check(path, 13) == nil; got != c.want || on12 != c.on12 || on13 != c.on13 {
			t.Errorf("%s: got %+v, usable with CUDA 12: %v, and with 13: %v", c.folder, got, on12, on13)
		}
	}
}
