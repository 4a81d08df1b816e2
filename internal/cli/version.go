package cli

import "runtime/debug"

// version is set by the Makefile.
var version string

// Version names this build: by its tag or commit, where make or the Go toolchain recorded one.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
