package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"cosmos/internal/model/hub/hubtest"
	"cosmos/internal/sys/usage"
)

const twin = "acme/twin" // has repo's model.pt under another name

var twinFiles = map[string]string{"same.pt": weights, "own.pt": "its own"}

func (w *world) getTwins() []Snapshot {
	w.Helper()
	commit := w.Publish(twin, "main", twinFiles)
	requests := []Request{{repo, "", Files("model.pt")}, {twin, "", Files("same.pt")}, {twin, "main", Files("own.pt", "same.pt")}}
	plan, err := w.client().Plan(w.Context(), requests...)
	w.check(err)
	w.fetched()
	w.holds(os.Getenv("HF_HOME"), nil)
	if _, ok := w.client().Cached(requests[0]); ok || plan.Bytes != 1007 || plan.Snapshots[0].Commit != w.commit || plan.Snapshots[2].Commit != commit {
		w.Errorf("the plan is %+v, and cached is %v", plan, ok)
	}

	w.check(plan.Fetch(w.Context()))
	w.fetched("model.pt", "own.pt")
	w.holds(plan.Snapshots[0].Dir, map[string]string{"model.pt": weights})
	w.holds(plan.Snapshots[1].Dir, twinFiles)
	for i, r := range requests {
		if got, ok := w.client().Cached(r); !ok || got != plan.Snapshots[i] {
			w.Errorf("the cache has %v, want %v", got, plan.Snapshots[i])
		}
	}
	w.noRequests()
	return plan.Snapshots
}

func TestSharedFileIsFetchedOnceAndOutlivesItsFirstOwner(t *testing.T) {
	w := newWorld(t)
	snapshots := w.getTwins()
	w.check(os.RemoveAll(filepath.Join(w.cache.root, w.cache.folder)))
	w.holds(snapshots[1].Dir, twinFiles)
	w.holds(w.pull(Files("model.pt")), map[string]string{"model.pt": weights})
	w.fetched()
}

func TestSharedStoreOfHuggingFace(t *testing.T) {
	w := newWorld(t)
	store, hash := filepath.Join(w.cache.root, "blobs"), hubtest.XetHash(weights)
	w.write(filepath.Join(store, hash[:2], hash), weights)
	w.write(filepath.Join(store, ".huggingface-shared-blobs"), "1\n")
	dir := w.pull(Files("model.pt"))
	w.fetched()
	w.check(os.RemoveAll(store))
	w.holds(dir, map[string]string{"model.pt": weights})
}

func TestEveryGateIsTriedBeforeTheFirstByte(t *testing.T) {
	w := newWorld(t)
	requests := []Request{{repo, "", wholeModel}}
	for gated, name := range map[string]string{"acme/masked": "model.pt", "acme/plain": "config.json"} {
		w.Publish(gated, "main", map[string]string{name: "x"})
		w.Gate(gated, "hf_right")
		requests = append(requests, Request{gated, "", Files(name)})
	}
	for _, w.options.Token = range []string{"", secret} {
		_, err := w.client().Get(t.Context(), requests...)
		if !usage.Is(err) || strings.Count(err.Error(), "\n  "+w.URL+"/acme/") != 2 || strings.Contains(err.Error(), repo) {
			t.Errorf("got %v", err)
		}
		w.holds(os.Getenv("HF_HOME"), nil)
	}
}

func TestAllowanceAndExpiry(t *testing.T) {
	w := newWorld(t)
	w.options.Token = secret
	for want, c := range map[string]struct {
		status        int
		code, message string
	}{
		"download allowance":                    {http.StatusPaymentRequired, "EgressLimitReached", ""},
		"the token from --hf-token has expired": {http.StatusUnauthorized, "RepoNotFound", `User Access Token "laptop" is expired`},
	} {
		w.answer("/resolve/", func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("X-Error-Code", c.code)
			rw.Header().Set("X-Error-Message", c.message)
			rw.WriteHeader(c.status)
		})
		w.refuses(wholeModel, want)
	}
}

func replace[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func TestPoorFileSystems(t *testing.T) {
	refuse := func(string, string) error { return unix.EPERM }
	replace(t, &symlink, refuse)
	t.Run("no symbolic links", func(t *testing.T) { newWorld(t).getTwins() })
	replace(t, &hardLink, refuse)
	t.Run("nor hard links", func(t *testing.T) {
		w := newWorld(t)
		w.getTwins()
		w.holds(w.cache.blobs(), nil) // nothing is stored twice
	})
}

func TestTooLittleRoomIsFoundBeforeTheFirstByte(t *testing.T) {
	w := newWorld(t)
	w.Sizes["huge.pt"] = 1e12
	w.Publish(twin, "main", map[string]string{"config.json": "{}", "huge.pt": "its stand-in"})
	plan, err := w.client().Plan(w.Context(), Request{twin, "", Files("config.json", "huge.pt")})
	w.check(err)
	if err := plan.FetchSmall(w.Context()); !usage.Is(err) || !strings.Contains(err.Error(), "the download needs 1.0 TB") {
		t.Error("got", err)
	}
	w.fetched()
}
