package hub

import (
	"cmp"
	"os"
)

// OwnCache returns the folder for what cosmos caches besides models, or "" if there is no home for one.
func OwnCache() string {
	base, _ := os.UserCacheDir()
	return cmp.Or(envPath("COSMOS_CACHE_DIR"), under(base, "cosmos"))
}
