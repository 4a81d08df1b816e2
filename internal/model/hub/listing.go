package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
)

// Limits, far above real use: the hub allows 100,000 files and lists 1,000 on a page.
const (
	maxPageBytes = 16 << 20
	maxPages     = 200
	maxFileBytes = 1 << 46
)

// A listing is a commit's files, by name, as the server gave them: yet to be checked.
type listing struct {
	commit string
	files  map[string]file
}

func (l listing) names() []string { return slices.Sorted(maps.Keys(l.files)) }

type file struct {
	name     string
	size     int64
	checksum string // SHA-256 if the file is in LFS, or else Git's id of the blob
	inLFS    bool
	xetHash  string // its name in huggingface_hub's shared store, if it has one
}

var isChecksum = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`).MatchString

// newHash returns the hash that f's content brings to f.checksum.
func (f file) newHash() hash.Hash {
	h := sha1.New()
	if len(f.checksum) == 2*sha256.Size {
		h = sha256.New()
	}
	if !f.inLFS {
		fmt.Fprintf(h, "blob %d\x00", f.size)
	}
	return h
}

// list finds the revision's commit and lists that, so that a push cannot mix two versions.
func (r *remote) list(ctx context.Context) (listing, error) {
	api := r.endpoint.String() + "/api/models/" + r.repo
	var info struct{ SHA string }
	if _, err := r.getJSON(ctx, api+"/revision/"+url.PathEscape(r.revision), &info); err != nil {
		return listing{}, err
	}
	if !isCommit(info.SHA) || isCommit(r.revision) && info.SHA != r.revision {
		return listing{}, r.badAnswer("a wrong commit")
	}

	l := listing{info.SHA, map[string]file{}}
	next := api + "/tree/" + l.commit + "?recursive=true&expand=false"
	for range maxPages {
		var page []struct {
			Type, Path, OID, XetHash string
			Size                     int64
			LFS                      *struct{ OID string }
		}
		var err error
		if next, err = r.getJSON(ctx, next, &page); err != nil {
			return l, err
		}
		for _, entry := range page {
			if entry.LFS != nil {
				entry.OID = entry.LFS.OID
			}
			if entry.Type == "file" {
				l.files[entry.Path] = file{entry.Path, entry.Size, entry.OID, entry.LFS != nil, entry.XetHash}
			}
		}
		if next == "" {
			return l, nil
		}
	}
	return l, r.badAnswer(fmt.Sprintf("over %d pages of files", maxPages))
}

var nextPage = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next\b`)

// getJSON decodes the answer at address into v, and returns the address of the next page, if any.
func (r *remote) getJSON(ctx context.Context, address string, v any) (next string, err error) {
	err = r.withRetries(ctx, r.repo, listRetries, func() error {
		return r.get(ctx, address, 0, func(resp *http.Response, body io.Reader) error {
			text, err := io.ReadAll(io.LimitReader(body, maxPageBytes))
			if err != nil {
				return err
			}
			if json.Unmarshal(text, v) != nil {
				return r.badAnswer("something other than a listing")
			}
			if link := nextPage.FindStringSubmatch(resp.Header.Get("Link")); link != nil {
				u, err := resp.Request.URL.Parse(link[1])
				if err != nil {
					return r.badAnswer("a broken link to the next page")
				}
				next = u.String()
			}
			return nil
		})
	})
	return next, err
}

func (r *remote) badAnswer(what string) error {
	return fmt.Errorf("%s sent %s for %s; check HF_ENDPOINT and any proxy", r.endpoint.Host, what, r.repo)
}

func (r *remote) fileAddress(commit string, f file) string {
	return r.endpoint.String() + "/" + r.repo + "/resolve/" + commit + "/" + (&url.URL{Path: f.name}).EscapedPath()
}
