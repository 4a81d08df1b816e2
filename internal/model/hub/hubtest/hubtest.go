// Package hubtest is a small Hugging Face hub on the loopback interface, for tests.
//
// Like the real one, it lists files a page at a time, serves small files itself, and
// redirects to a second server for those in LFS.
package hubtest

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Hub serves the repositories that are published on it.
type Hub struct {
	URL string
	// SHA256, if it is set before anything is published, gives commits and small files Git's longer ids.
	SHA256 bool
	// Sizes, by name, take the place of the true ones in listings.
	Sizes map[string]int64

	front, cdn *httptest.Server

	mu        sync.Mutex
	commits   map[[2]string]string         // by repository and revision
	trees     map[string]map[string]string // by commit and name
	gates     map[string]string            // by repository, the token that opens it
	requests  []Request
	intercept Interceptor
}

// A Request is the record of one that reached the hub or its CDN.
type Request struct {
	CDN, Head                  bool
	Path, Range, Authorization string
}

// An Interceptor answers a request in place of next, or passes it on.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// New starts an empty hub.
func New() *Hub {
	h := &Hub{Sizes: map[string]int64{}, commits: map[[2]string]string{}, trees: map[string]map[string]string{}, gates: map[string]string{}}
	front, cdn := http.NewServeMux(), http.NewServeMux()
	front.HandleFunc("GET /api/models/{owner}/{name}/revision/{revision}", h.serveRevision)
	front.HandleFunc("GET /api/models/{owner}/{name}/tree/{revision}", h.serveTree)
	files := http.NewServeMux() // its pattern overlaps those above
	files.HandleFunc("GET /{owner}/{name}/resolve/{revision}/{file...}", h.serveFile)
	front.Handle("/", files)
	cdn.HandleFunc("GET /{owner}/{name}/resolve/{revision}/{file...}", h.serveContent)
	h.front, h.cdn = httptest.NewServer(h.recording(front, false)), httptest.NewServer(h.recording(cdn, true))
	h.URL = h.front.URL
	return h
}

// Close stops the hub.
func (h *Hub) Close() {
	h.front.Close()
	h.cdn.Close()
}

// Publish points a revision of repo at a commit of files, by name, and returns its hash.
func (h *Hub) Publish(repo, revision string, files map[string]string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	commit := h.gitID(fmt.Append(nil, files))
	h.commits[[2]string{repo, revision}], h.commits[[2]string{repo, commit}] = commit, commit
	h.trees[commit] = maps.Clone(files)
	return commit
}

func (h *Hub) gitID(object []byte) string {
	if h.SHA256 {
		return fmt.Sprintf("%x", sha256.Sum256(object))
	}
	return fmt.Sprintf("%x", sha1.Sum(object))
}

// Gate keeps repo's files and LFS checksums from all who lack the token.
func (h *Hub) Gate(repo, token string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gates[repo] = token
}

// Intercept hands all further requests to f, or to none if it is nil.
func (h *Hub) Intercept(f Interceptor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = f
}

// Requests returns those that came since the last call.
func (h *Hub) Requests() []Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

func (h *Hub) recording(next http.Handler, cdn bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, Request{cdn, r.Method == http.MethodHead, r.URL.Path, r.Header.Get("Range"), r.Header.Get("Authorization")})
		intercept := h.intercept
		h.mu.Unlock()
		if intercept != nil {
			intercept(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// A view is what a request may see of a commit.
type view struct {
	commit string
	files  map[string]string
	barred bool
}

// open finds the commit that r asks for, or else answers it.
func (h *Hub) open(w http.ResponseWriter, r *http.Request) (view, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	repo := r.PathValue("owner") + "/" + r.PathValue("name")
	commit, ok := h.commits[[2]string{repo, r.PathValue("revision")}]
	if _, exists := h.commits[[2]string{repo, "main"}]; !exists {
		refuse(w, http.StatusUnauthorized, "RepoNotFound")
		return view{}, false
	}
	if !ok {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
	}
	token := h.gates[repo]
	return view{commit, h.trees[commit], token != "" && r.Header.Get("Authorization") != "Bearer "+token}, ok
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

// XetHash stands in for the hash by which the hub's storage knows a content.
func XetHash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte("xet"+content))) }

func inLFS(name string) bool { return path.Ext(name) != ".json" }

func (h *Hub) serveRevision(w http.ResponseWriter, r *http.Request) {
	if v, ok := h.open(w, r); ok {
		fmt.Fprintf(w, `{"sha": %q}`, v.commit)
	}
}

func (h *Hub) serveTree(w http.ResponseWriter, r *http.Request) {
	const pageSize = 5
	v, ok := h.open(w, r)
	if !ok {
		return
	}
	cursor, _ := strconv.Atoi(r.FormValue("cursor"))
	names := slices.Sorted(maps.Keys(v.files))[cursor:]
	if len(names) > pageSize {
		names = names[:pageSize]
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%d>; rel="next"`, h.URL, r.URL.Path, cursor+pageSize))
	}
	page := []map[string]any{{"type": "directory", "path": "assets"}}
	for _, name := range names {
		content := v.files[name]
		size := cmp.Or(h.Sizes[name], int64(len(content)))
		blobID := h.gitID(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))
		entry := map[string]any{"type": "file", "path": name, "size": size, "oid": blobID}
		if inLFS(name) {
			oid := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			if v.barred {
				oid = strings.Repeat("*", len(oid))
			}
			entry["xetHash"] = XetHash(content)
			entry["lfs"] = map[string]any{"oid": oid, "size": size}
		}
		page = append(page, entry)
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (h *Hub) serveFile(w http.ResponseWriter, r *http.Request) {
	switch v, ok := h.open(w, r); {
	case !ok:
	case v.barred && r.Header.Get("Authorization") == "":
		refuse(w, http.StatusUnauthorized, "GatedRepo")
	case v.barred:
		refuse(w, http.StatusForbidden, "GatedRepo")
	case inLFS(r.PathValue("file")):
		http.Redirect(w, r, h.cdn.URL+r.URL.EscapedPath()+"?Signature=signed", http.StatusFound)
	default:
		h.serveContent(w, r)
	}
}

func (h *Hub) serveContent(w http.ResponseWriter, r *http.Request) {
	if v, ok := h.open(w, r); ok {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(v.files[r.PathValue("file")]))
	}
}
