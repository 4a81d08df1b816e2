package hub

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cosmos/internal/model/hub/hubtest"
)

var (
	weights     = unneeded["model.pt"] // 1000 bytes
	weightsFile = file{checksum: fmt.Sprintf("%x", sha256.Sum256([]byte(weights)))}
)

// atCDN gives the requests that reach the CDN to f.
func (w *world) atCDN(f hubtest.Interceptor) {
	w.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("Signature") {
			f(rw, r, next)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
}

// getsWeights pulls model.pt, and checks the blob and the ranges that the CDN was asked for.
func (w *world) getsWeights(ranges ...string) {
	w.Helper()
	w.pull(Files("model.pt"))
	w.holds(w.cache.blobs(), map[string]string{weightsFile.checksum: weights})
	var got []string
	for _, r := range w.Requests() {
		if r.CDN {
			got = append(got, r.Range)
		}
	}
	if !slices.Equal(got, ranges) {
		w.Errorf("asked for the ranges %q, want %q", got, ranges)
	}
	var announced int64
	for _, bytes := range w.begun {
		announced += bytes
	}
	if w.arrived != announced {
		w.Errorf("counted %d bytes of the %d announced", w.arrived, announced)
	}
}

// A cutWriter sends some bytes of a response, calls then, and drops the connection.
type cutWriter struct {
	http.ResponseWriter
	bytes int
	then  func()
}

func (c cutWriter) Write(p []byte) (int, error) {
	if len(p) <= c.bytes {
		return c.ResponseWriter.Write(p)
	}
	_, _ = c.ResponseWriter.Write(p[:c.bytes])
	c.ResponseWriter.(http.Flusher).Flush()
	c.then()
	panic(http.ErrAbortHandler)
}

func TestDroppedConnectionsResumeAsLongAsTheyMakeHeadway(t *testing.T) {
	w := newWorld(t)
	w.atCDN(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(cutWriter{rw, 100, func() {}}, r)
	})
	ranges := []string{""}
	for start := 100; start < len(weights); start += 100 {
		ranges = append(ranges, fmt.Sprintf("bytes=%d-", start))
	}
	w.getsWeights(ranges...)
}

func TestSilentConnectionIsDropped(t *testing.T) {
	w := newWorld(t)
	w.timing.silence = 500 * time.Millisecond
	w.atCDN(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(cutWriter{rw, 600, func() { <-r.Context().Done() }}, r)
	})
	w.holds(w.pull(Files("model.pt")), map[string]string{"model.pt": weights})
	if !strings.Contains(fmt.Sprint(w.notes), "no answer for 500ms") {
		t.Errorf("the notes are %q", w.notes)
	}
}

func TestInterruptedPullCarriesOn(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.onReport = cancel
	w.atCDN(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(cutWriter{rw, 1, func() { <-r.Context().Done() }}, r)
	})
	if _, err := w.client().Get(ctx, Request{repo, "", Files("model.pt")}); !errors.Is(err, context.Canceled) || w.ended != 1 {
		t.Fatalf("got %v, and %d ends", err, w.ended)
	}
	w.holds(w.cache.root+"/"+w.cache.folder, map[string]string{"blobs/" + weightsFile.checksum + ".incomplete": weights[:1]})

	w.Intercept(nil)
	w.Requests()
	w.begun, w.arrived = nil, 0
	w.getsWeights("bytes=1-")
}

func TestPartialFiles(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		ranges  []string
	}{
		"whole":    {weights, nil},
		"wrong":    {"wrong", []string{"bytes=5-", ""}},
		"too long": {weights + "!", []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write(w.cache.partial(weightsFile), c.content)
			w.getsWeights(c.ranges...)
		})
	}
}

func TestServerThatIgnoresRanges(t *testing.T) {
	w := newWorld(t)
	w.write(w.cache.partial(weightsFile), weights[:5])
	w.atCDN(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(rw, weights) })
	w.getsWeights("bytes=5-")
}

func TestWrongContentNeverEntersTheCache(t *testing.T) {
	for _, name := range []string{"model.pt", "model_index.json"} {
		w := newWorld(t)
		w.answer(name, text(strings.Repeat("x", 2000)))
		_ = w.fails(Files(name), name, "wrong checksum")
		w.holds(w.cache.root+"/"+w.cache.folder, nil)
	}
}

func TestEveryRequestIsRetried(t *testing.T) {
	w := newWorld(t)
	var seen sync.Map
	var failures atomic.Int32
	w.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := seen.LoadOrStore(r.Method+r.Host+r.RequestURI, true); again || r.Method == http.MethodHead {
			next.ServeHTTP(rw, r)
		} else {
			rw.WriteHeader([]int{500, 503, 429, 408}[failures.Add(1)%4])
		}
	})
	w.holds(w.pull(wholeModel), needed)
	if len(w.notes) != int(failures.Load()) {
		t.Errorf("%d notes for %d failures", len(w.notes), failures.Load())
	}
}

func TestRetriesEnd(t *testing.T) {
	w := newWorld(t)
	for want, fail := range map[string]hubtest.Interceptor{
		"403 Forbidden": func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { rw.WriteHeader(http.StatusForbidden) },
		"EOF":           func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
	} {
		w.atCDN(fail)
		_ = w.fails(Files("model.pt"), `cannot get "model.pt"`, want, "run again")
		w.fetched(slices.Repeat([]string{"model.pt"}, 1+fileRetries)...)
	}
}

func TestRequestedPauseIsKeptAndCanBeInterrupted(t *testing.T) {
	for want, header := range map[string][2]string{
		"1m30s": {"Retry-After", "90"},
		"55s":   {"RateLimit", `"api";r=0;t=55`},
		"5m0s":  {"Retry-After", "99999999999"},
	} {
		w := newWorld(t)
		ctx, cancel := context.WithCancel(t.Context())
		w.onReport = cancel
		w.answer("/", func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set(header[0], header[1])
			rw.WriteHeader(http.StatusTooManyRequests)
		})
		_, err := w.client().Get(ctx, Request{repo, "", wholeModel})
		if !errors.Is(err, context.Canceled) || !strings.HasSuffix(w.notes[0], "trying again in "+want) {
			t.Errorf("%q: got %v after %q", header, err, w.notes)
		}
	}
}

func TestWaitsForAnotherProcess(t *testing.T) {
	w := newWorld(t)
	w.check(w.cache.prepare(0))
	unlock, err := w.cache.lock(t.Context(), weightsFile, nil)
	w.check(err)
	w.onReport = sync.OnceFunc(func() { // it finishes once we wait
		defer unlock()
		if err := os.WriteFile(w.cache.blob(weightsFile), []byte(weights), 0o644); err != nil {
			t.Error(err)
		}
	})
	w.getsWeights()
	if len(w.notes) != 1 || !strings.Contains(w.notes[0], "another process") {
		t.Errorf("the notes are %q", w.notes)
	}
}

func TestSimultaneousPullsFetchOnce(t *testing.T) {
	w := newWorld(t)
	var pulls sync.WaitGroup
	for range 6 {
		pulls.Go(func() {
			if _, err := w.client().Get(t.Context(), Request{repo, "", Files(index, "model.pt")}); err != nil {
				t.Error(err)
			}
		})
	}
	pulls.Wait()
	w.fetched("model.pt", shard1, shard2, index)
}
