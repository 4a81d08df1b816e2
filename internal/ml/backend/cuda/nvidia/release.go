//go:build cuda

package nvidia

import (
	"fmt"
	"path/filepath"
)

// A release is a version of cuDNN, as in 91500 for 9.15.0, and the major version of CUDA that it was built for.
// Either is 0 if it is not known.
type release struct{ version, cuda int }

// labelledRelease reads a cuDNN's release from the names around its file: pip's record of the wheel, or the
// target of the link. Asking the library would load its other parts, and a second copy would then get those.
func labelledRelease(path string) (r release) {
	var minor, patch int
	site, _ := filepath.Abs(filepath.Join(filepath.Dir(path), "../../.."))
	if wheels := within(site, "nvidia_cudnn_cu*.dist-info"); len(wheels) == 1 {
		if _, err := fmt.Sscanf(filepath.Base(wheels[0]), "nvidia_cudnn_cu%d-9.%d.%d", &r.cuda, &minor, &patch); err == nil {
			r.version = 90000 + 100*minor + patch
		}
		return r
	}
	file, _ := filepath.EvalSymlinks(path)
	if _, err := fmt.Sscanf(filepath.Base(file), "libcudnn.so.9.%d.%d", &minor, &patch); err == nil {
		r.version = 90000 + 100*minor + patch
	}
	return r
}

// check says why the copy at a path cannot be used with a driver, if it cannot.
func (r release) check(path string, newestCUDA int) error {
	switch {
	case r.version != 0 && r.version < 91500:
		return fmt.Errorf("%s is cuDNN %s, but cosmos needs 9.15 or later", path, dotted(r.version))
	case r.cuda > newestCUDA:
		return fmt.Errorf("%s is built for CUDA %d, but only CUDA %d can be used with this driver", path, r.cuda, newestCUDA)
	}
	return nil
}

func dotted(version int) string {
	return fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)
}
