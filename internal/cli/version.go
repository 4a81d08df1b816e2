package cli

import "runtime/debug"

// Version names this build: the tag or commit that the Go toolchain stamped on it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
