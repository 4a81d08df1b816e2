// Package hub downloads models from the Hugging Face hub into the cache that
// huggingface_hub uses, so that each finds what the other has fetched.
package hub

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"strings"

	"cosmos/internal/sys/usage"
)

// Options configure a Client. What they leave empty comes from the environment.
type Options struct {
	Token    string
	CacheDir string
	Update   bool // ask the hub even if the cache has what is wanted
	Offline  bool // never ask it
	Progress Progress
}

// Progress hears about downloads, from several goroutines at once.
type Progress interface {
	// Begin announces how many bytes the cache lacks, before they are fetched.
	Begin(repos string, bytes int64)
	// Advance counts bytes that have arrived.
	Advance(bytes int64)
	// End follows each Begin, whether or not the download succeeded.
	End()
	// Note explains a pause.
	Note(text string)
}

type noProgress struct{}

func (noProgress) Begin(string, int64) {}
func (noProgress) Advance(int64)       {}
func (noProgress) End()                {}
func (noProgress) Note(string)         {}

// A Client finds models in the cache and downloads what is missing.
type Client struct {
	options Options
	timing  timing
}

// New returns a client. It touches neither the disk nor the network.
func New(o Options) *Client {
	if o.Progress == nil {
		o.Progress = noProgress{}
	}
	return &Client{o, defaultTiming}
}

var (
	idPattern = regexp.MustCompile(`^\w([\w.-]{0,94}\w)?/\w([\w.-]{0,94}\w)?$`)
	isCommit  = isChecksum // a repository has Git's SHA-1 or its SHA-256
)

// IsID reports whether s has the form of a hub id, owner/name.
func IsID(s string) bool {
	return idPattern.MatchString(s) && !strings.Contains(s, "--") && !strings.Contains(s, "..")
}

// staysInside reports whether name is a plain path below the folder that it is joined to.
func staysInside(name string) bool {
	return filepath.IsLocal(name) && name == filepath.Clean(name) && name != "."
}

// A Request names files of one revision of a repository.
type Request struct {
	Repo     string
	Revision string // a branch, a tag or a whole commit hash; main by default
	Files    Selection
}

func (r Request) revision() string {
	revision := cmp.Or(strings.TrimSpace(r.Revision), "main")
	if lower := strings.ToLower(revision); isCommit(lower) {
		return lower
	}
	return revision
}

// A Snapshot is the folder of the cache that holds one commit's files.
type Snapshot struct{ Dir, Commit string }

// Get plans and fetches the requests, and returns a snapshot for each.
func (c *Client) Get(ctx context.Context, requests ...Request) ([]Snapshot, error) {
	plan, err := c.Plan(ctx, requests...)
	if err != nil {
		return nil, err
	}
	return plan.Snapshots, plan.Fetch(ctx)
}

// Cached returns r's snapshot if the cache has all its files. It makes no connection.
func (c *Client) Cached(r Request) (Snapshot, bool) {
	cache, err := c.openCache(r)
	if err != nil {
		return Snapshot{}, false
	}
	snapshot, lacks := cache.find(r.revision(), r.Files)
	return snapshot, lacks == ""
}

// openCache checks r's names before they become paths.
func (c *Client) openCache(r Request) (cache, error) {
	if !IsID(r.Repo) {
		return cache{}, usage.Errorf("%q is not a hub id; write owner/name, such as nvidia/Cosmos-Predict2-2B-Text2Image", r.Repo)
	}
	if !staysInside(r.revision()) {
		return cache{}, usage.Errorf("the revision %q is not the name of a branch, tag or commit", r.Revision)
	}
	return openCache(c.options.CacheDir, r.Repo)
}
