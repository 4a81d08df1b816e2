//go:build cuda

package nvidia

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// loaderPath stands, in a list of folders, for wherever the system's loader looks.
const loaderPath = ""

// libraryFolders lists where libraries are looked for. Our own and pip's come before the system's,
// since they are sets that belong together, and recent ones.
func libraryFolders() []string {
	folders := namedFolders()
	if release, _ := os.ReadFile("/etc/nv_tegra_release"); strings.HasPrefix(string(release), "# R36") {
		folders = append(folders, loaderPath) // NVIDIA's wheels for Arm are built for servers, and do not run on JetPack 6
	}
	folders = append(folders, within(ownFolder(), wheelFolders...)...)
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	for _, prefix := range append(prefixes, "/usr/local") {
		for _, site := range within(prefix, "lib/python3*/*-packages") {
			folders = append(folders, within(site, wheelFolders...)...)
		}
	}
	folders = append(folders, loaderPath)
	folders = append(folders, within(os.Getenv("CONDA_PREFIX"), "lib")...)
	for _, toolkit := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda", "/opt/cuda"} {
		folders = append(folders, within(toolkit, "lib64", "lib")...)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(folders, func(folder string) bool {
		defer func() { seen[folder] = true }()
		return seen[folder]
	})
}

// wheelFolders are where NVIDIA's wheels put their libraries, within the folder that they are installed in.
var wheelFolders = []string{"nvidia/*/lib", "tensorrt_libs", "tensorrt_rtx_libs"}

// ownFolder is where `make gpu-libs` installs the wheels.
func ownFolder() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local/share")), "cosmos/libraries")
}

// namedFolders returns the user's. Each may hold libraries, or be a toolkit, a folder of wheels or pip's folder nvidia.
func namedFolders() (folders []string) {
	for _, root := range filepath.SplitList(os.Getenv("COSMOS_CUDA_LIBS")) {
		if root != "" {
			root, _ = filepath.Abs(root)
			folders = append(append(folders, root), within(root, append([]string{"lib64", "lib", "*/lib"}, wheelFolders...)...)...)
		}
	}
	return folders
}

// within returns the paths under root that match the patterns.
func within(root string, patterns ...string) (paths []string) {
	if !filepath.IsAbs(root) {
		return nil
	}
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(root), pattern)
		for _, match := range matches {
			paths = append(paths, filepath.Join(root, match))
		}
	}
	return paths
}
