package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/usage"
)

// newJobEnvironment is newEnvironment with the guard and the caches.
func newJobEnvironment(cmd *cobra.Command, s settings.Settings, guards *guardFlags) (job.Environment, error) {
	g, err := guards.build()
	if err != nil {
		return job.Environment{}, err
	}
	prompts, err := promptCache()
	if err != nil {
		return job.Environment{}, err
	}
	env, err := newEnvironment(cmd, s)
	env.Guard, env.Prompts = g, prompts
	if root := hub.OwnCache(); root != "" {
		env.Unfinished = cache.Folder{Path: filepath.Join(root, "unfinished"), Limit: 2 << 30}
	}
	env.Unguarded = sync.OnceFunc(func() { env.Observer.Note(guard.LicenceNote) })
	return env, err
}

// promptCache returns the folder for T5's states. It has no path if the cache is off, or has nowhere to be.
func promptCache() (cache.Folder, error) {
	const variable = "COSMOS_PROMPT_CACHE_MIB"
	size, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), "2048"), 10, 32)
	if err != nil {
		return cache.Folder{}, usage.Errorf("%s must be a whole number of MiB, or 0 for no cache, not %.40q", variable, os.Getenv(variable))
	}
	root := hub.OwnCache()
	if root == "" || size == 0 {
		return cache.Folder{}, nil
	}
	return cache.Folder{Path: filepath.Join(root, "prompts"), Limit: int64(size) << 20}, nil
}
