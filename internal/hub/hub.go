// Package hub downloads models from the Hugging Face hub into the cache that
// huggingface_hub uses, so that each finds what the other has fetched.
package hub

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/usage"
)

// Options configure a Client. What they leave empty comes from the environment.
type Options struct {
	Token    string
	Revision string // a branch, a tag or a whole commit hash; main by default
	CacheDir string
	Update   bool // ask the hub even if the cache has what is wanted
	Progress Progress
}

// Progress hears about downloads, from several goroutines at once.
type Progress interface {
	// Begin announces how many bytes the cache lacks, before they are fetched.
	Begin(repo string, bytes int64)
	// Advance counts bytes that have arrived.
	Advance(bytes int64)
	// End follows each Begin, whether or not the download succeeded.
	End()
	// Note explains a pause.
	Note(text string)
}

type silence struct{}

func (silence) Begin(string, int64) {}
func (silence) Advance(int64)       {}
func (silence) End()                {}
func (silence) Note(string)         {}

// A Client finds models in the cache and downloads what is missing.
type Client struct {
	options Options
	timing  timing
}

// New returns a client. It touches neither the disk nor the network.
func New(o Options) *Client {
	o.Revision = cmp.Or(strings.TrimSpace(o.Revision), "main")
	if lower := strings.ToLower(o.Revision); isCommit(lower) {
		o.Revision = lower
	}
	if o.Progress == nil {
		o.Progress = silence{}
	}
	return &Client{o, defaultTiming}
}

var (
	idPattern = regexp.MustCompile(`^\w([\w.-]{0,94}\w)?/\w([\w.-]{0,94}\w)?$`)
	isCommit  = regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString
)

// IsID reports whether s has the form of a hub id, owner/name.
func IsID(s string) bool {
	return idPattern.MatchString(s) && !strings.Contains(s, "--") && !strings.Contains(s, "..")
}

// staysInside reports whether name is a plain path below the folder that it is joined to.
func staysInside(name string) bool {
	return filepath.IsLocal(name) && name == filepath.Clean(name) && name != "."
}

// Snapshot returns a folder that holds the wanted files of repo, and the shards of any
// index among them. If the cache has them all, it makes no connection and writes nothing.
func (c *Client) Snapshot(ctx context.Context, repo string, want Selection) (string, error) {
	revision := c.options.Revision
	if !IsID(repo) {
		return "", usage.Errorf("%q is not a hub id; write owner/name, such as nvidia/Cosmos-Predict2-2B-Text2Image", repo)
	}
	if !staysInside(revision) {
		return "", usage.Errorf("the revision %q is not the name of a branch, tag or commit", revision)
	}
	cache, err := openCache(c.options.CacheDir, repo)
	if err != nil {
		return "", err
	}
	dir, lacks := cache.find(revision, want)
	switch variable := offlineVariable(); {
	case lacks == "" && !c.options.Update:
		return dir, nil
	case variable != "" && lacks == "":
		return "", usage.Errorf("cannot update %s while %s is set; unset it", repo, variable)
	case variable != "":
		return "", usage.Errorf("the cache %s lacks %s of %s, and %s is set; unset it to download", cache.root, lacks, repo, variable)
	}
	remote, err := newRemote(repo, c.options, c.timing)
	if err != nil {
		return "", err
	}
	defer remote.close()
	return pull(ctx, remote, cache, want)
}

// pull brings the cache up to the hub's present state of the revision.
func pull(ctx context.Context, r *remote, cache cache, want Selection) (string, error) {
	list, err := r.list(ctx)
	if err != nil {
		return "", err
	}
	d, dir := download{r, cache, list}, cache.snapshot(list.commit)
	names := want(list.names())
	if _, err := d.lookUp(ctx, names); err != nil {
		return "", err
	}

	// The indexes come first, unannounced: they say which shards make up the size.
	indexes := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isIndex(name) })
	if err := d.fetch(ctx, indexes, silence{}); err != nil {
		return "", err
	}
	if names, err = withShards(dir, names); err != nil {
		return "", err
	}
	if err := d.fetch(ctx, names, r.progress); err != nil {
		return "", err
	}
	// Only now, so that a failed update leaves the revision at its last whole snapshot.
	return dir, cache.setRef(r.revision, list.commit)
}
