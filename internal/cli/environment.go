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
	"cosmos/internal/model/reasoner"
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
	env, err := newCachedEnvironment(cmd, s)
	env.Guard, env.Unguarded = g, sync.OnceFunc(func() { env.Observer.Note(guard.LicenceNote) })
	return env, err
}

// reasonerSettings resolves the flags of a command that only runs a reasoner.
func reasonerSettings(flags settings.Layer) (settings.Settings, error) {
	usual := settings.Layer{{Key: "model", Values: []string{reasoner.DefaultModel}}}
	return settings.Request{Task: settings.Txt2Img, Layers: []settings.Layer{usual, flags}}.Fold()
}

// newReasoner opens the device of some of those settings. The caller must close the reasoner.
func newReasoner(cmd *cobra.Command, s settings.Settings) (*job.Reasoner, error) {
	env, err := newCachedEnvironment(cmd, s)
	return job.NewReasoner(env, job.ReasonerSource{Model: s.Model, Revision: s.Revision, Quantize: s.Quantize, Task: settings.Video2World}), err
}

func newCachedEnvironment(cmd *cobra.Command, s settings.Settings) (job.Environment, error) {
	prompts, promptsErr := cacheFolder("prompts", "COSMOS_PROMPT_CACHE_MIB", "2048")
	weights, weightsErr := int8Cache()
	if err := cmp.Or(promptsErr, weightsErr); err != nil {
		return job.Environment{}, err
	}
	env, err := newEnvironment(cmd, s)
	env.Prompts, env.Int8 = prompts, weights
	if root := hub.OwnCache(); root != "" {
		env.Unfinished = cache.Folder{Path: filepath.Join(root, "unfinished"), Limit: 2 << 30}
	}
	return env, err
}

// int8Cache holds the largest model, Cosmos 3's Super. In less, its two towers would push each other out at every run.
func int8Cache() (cache.Folder, error) { return cacheFolder("int8", "COSMOS_INT8_CACHE_MIB", "65536") }

// cacheFolder returns a cache whose size in MiB a variable may set. It has no path if it is off, or has nowhere to be.
func cacheFolder(name, variable, usual string) (cache.Folder, error) {
	size, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), usual), 10, 32)
	if err != nil {
		return cache.Folder{}, usage.Errorf("%s must be a whole number of MiB, or 0 for no cache, not %.40q", variable, os.Getenv(variable))
	}
	root := hub.OwnCache()
	if root == "" || size == 0 {
		return cache.Folder{}, nil
	}
	return cache.Folder{Path: filepath.Join(root, name), Limit: int64(size) << 20}, nil
}
