//go:build cgo

package lib

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// ownFolder is where `make ggml-libs` installs conda-forge's packages.
func ownFolder() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local/share")), "cosmos/ggml")
}

// systemPrefixes are Homebrew's on macOS and on Linux, and the system's own.
var systemPrefixes = []string{"/opt/homebrew", "/home/linuxbrew/.linuxbrew", "/usr/local", "/usr"}

// coreFiles lists the copies of ggml's core: the user's, ours, conda's, Homebrew's and the system's.
func coreFiles() (files []string) {
	var roots []string
	for _, named := range filepath.SplitList(os.Getenv("COSMOS_GGML_LIBS")) {
		if absolute, err := filepath.Abs(named); named != "" && err == nil {
			roots = append(roots, absolute)
		}
	}
	for _, root := range slices.Concat(roots, []string{ownFolder(), os.Getenv("CONDA_PREFIX"), os.Getenv("HOMEBREW_PREFIX")}, systemPrefixes) {
		// Debian has a folder for each architecture, and its early packages one more for ggml.
		folders := []string{".", "lib", "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "lib/x86_64-linux-gnu/ggml", "lib/aarch64-linux-gnu/ggml"}
		if file := find(root, folders, "base"); filepath.IsAbs(root) && file != "" {
			files = append(files, file)
		}
	}
	return files
}

// backendFile returns the backend that belongs to a core, or "". conda-forge has it beside the core,
// Debian in a folder below, and Homebrew in the libexec of the folder that its link leads to.
func backendFile(core, backend string) string {
	target, _ := filepath.EvalSymlinks(core)
	return find(filepath.Dir(cmp.Or(target, core)), []string{".", "ggml/backends0", "backends0", "ggml", "../libexec"}, backend)
}

// find returns the first of ggml's libraries of a name in some folders below a root, or "".
func find(root string, folders []string, name string) string {
	for _, folder := range folders {
		for _, ending := range []string{".so.0", ".so", ".0.dylib", ".dylib"} {
			path := filepath.Join(root, folder, "libggml-"+name+ending)
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}
