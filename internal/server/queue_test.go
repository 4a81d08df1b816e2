package server

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

func TestAFullQueueAndDeletion(t *testing.T) {
	r := tiny(t)
	r.opt.Queue = 3
	r.start()
	running, next, last := r.submit(long...), r.submit(long...), r.submit(long...)
	r.await(running, inProgress)
	if got := r.call("POST /v1/videos", "prompt=a robot"); got.code != http.StatusTooManyRequests || got.header.Get("Retry-After") != "1" {
		t.Errorf("%d %v", got.code, got.header)
	}
	if got := r.call("GET " + running + "/content"); got.Error.Code != "not_completed" {
		t.Errorf("%s", got.body)
	}
	r.ok("DELETE " + last)
	r.ok("DELETE " + next)
	r.until("two free places", func() bool { return bytes.Contains(r.ok("GET /metrics").body, []byte("cosmos_unfinished_jobs 1\n")) })
	short := r.submit()
	r.ok("DELETE " + running)
	r.await(short, completed)
	r.until("one folder", func() bool { return len(r.folders()) == 1 })
	if metrics := string(r.ok("GET /metrics").body); !strings.Contains(metrics, `cosmos_jobs_total{status="completed"} 1`+"\n") {
		t.Errorf("a deleted job ran to its end:\n%s", metrics)
	}
}

// Otherwise a server that is killed in between has told of an end that the next one tells of again.
func TestAnEndIsOnTheDiskBeforeItIsLogged(t *testing.T) {
	r, stored := tiny(t), make(chan []byte, 1)
	r.noted = func(message string) {
		if id, _, found := strings.Cut(message, " completed after "); found {
			stored <- must(os.ReadFile(filepath.Join(r.opt.StateDir, id, recordName)))
		}
	}
	r.await(r.start().submit(), completed)
	if record := <-stored; !bytes.Contains(record, []byte(`"status":"completed"`)) {
		t.Errorf("the record was %s", record)
	}
}

func TestAJobStopsWhenItsClientLeaves(t *testing.T) {
	r := tiny(t).start()
	ctx, leave := context.WithCancel(t.Context())
	var client sync.WaitGroup
	client.Go(func() {
		request := r.newRequest("POST /v1/videos/sync", append(long, "prompt=a robot", "output_format=gif")...)
		if response, err := http.DefaultClient.Do(request.WithContext(ctx)); err == nil {
			response.Body.Close()
		}
	})
	r.until("a chunk", func() bool { return len(must(filepath.Glob(r.opt.StateDir+"/*/*.state"))) > 0 })
	leave()
	client.Wait()
	r.until("no folders", func() bool { return len(r.folders()) == 0 })
	if !bytes.Contains(r.ok("GET /metrics").body, []byte(`cosmos_jobs_total{status="cancelled"} 1`)) {
		t.Error("the job was not cancelled")
	}
}

func TestARestartGoesOnFromTheStep(t *testing.T) {
	r := tiny(t).start()
	fields := []string{"seed=1", "num_inference_steps=200", "size=64x64", "input_reference=@" + testdata("frames/f4.png")}
	done, stopped, waiting := r.submit(), r.submit(fields...), r.submit(fields...)
	r.until("some steps", func() bool { return r.ok("GET "+stopped).Progress > 1 })
	if _, err := Open(r.opt); !usage.Is(err) {
		t.Errorf("a second server got %v", err)
	}
	r.stop()
	other := r.opt
	other.Name = "another"
	if _, err := Open(other); !usage.Is(err) {
		t.Errorf("a server of another model got %v", err)
	}

	r.start()
	if at := r.await(stopped, completed).Resumed; at == nil || at.Steps == 0 {
		t.Errorf("the job went on from %v", at)
	}
	r.await(waiting, completed)
	if !bytes.Equal(r.ok("GET "+stopped+"/content").body, r.ok("GET "+waiting+"/content").body) {
		t.Error("stopping changed the clip")
	}
	r.ok("GET " + done + "/content")
}

// format1 is a record as the first server wrote it. Every later one must run it.
const format1 = `{"format":1,"model":"tiny","request":{"kind":"videos","fields":{"output_format":"gif","prompt":"a robot","seed":"7"}},
"clip":{"prompt":"a robot","width":16,"height":16,"frames":5,"fps":16,"seed":7,"format":"gif"},"status":"queued","created":"2026-12-29T17:00:00Z"}`

func TestWhatAKilledServerLeaves(t *testing.T) {
	r := tiny(t)
	leave := func(files ...string) string {
		dir := filepath.Join(r.opt.StateDir, newID(time.Now()))
		_ = os.MkdirAll(dir, 0o777)
		for pair := range slices.Chunk(files, 2) {
			_ = os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o666)
		}
		return "/v1/videos/" + filepath.Base(dir)
	}
	accepted := leave(recordName, format1)
	leave(inputField, "half an upload")
	r.start().await(accepted, completed)
	result := r.ok("GET " + accepted + "/content").body
	expect(t, recorded(t, ".gif", result), "seed=7")
	r.stop()

	published, torn := leave(recordName, format1, "result.gif", string(result)), leave(recordName, format1, "result.gif", string(result[:len(result)-9]))
	r.start().await(published, completed)
	r.await(torn, completed)
	if !bytes.Equal(r.ok("GET "+torn+"/content").body, result) || len(r.folders()) != 3 {
		t.Errorf("a torn result stands, or there are the folders %v", r.folders())
	}
	if madeAgain := func(video string) bool {
		return atomicfile.Unchanged(filepath.Join(r.opt.StateDir, path.Base(video), "result.gif"))
	}; madeAgain(published) || !madeAgain(torn) {
		t.Error("a published result was made again, or a torn one was not")
	}
	r.stop()
	leave(recordName, `{"format": 2, "clip": "another shape"}`)
	if _, err := Open(r.opt); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format gave %v", err)
	}
}

func TestListingAndRepeats(t *testing.T) {
	r := tiny(t).start()
	const key = "Idempotency-Key: first"
	a, b, c := path.Base(r.submit(key)), path.Base(r.submit()), path.Base(r.submit())
	if again := path.Base(r.submit(key)); again != a {
		t.Errorf("a repeat made %s", again)
	}
	if got := r.call("POST /v1/videos", key, "prompt=another", "output_format=gif"); got.Error.Code != "idempotency_key_reused" {
		t.Errorf("%s", got.body)
	}
	check := func(query string, more bool, want ...string) {
		t.Helper()
		got := r.ok("GET /v1/videos?" + query)
		if got.HasMore != more || !slices.EqualFunc(got.Data, want, func(video reply, id string) bool { return video.ID == id }) {
			t.Errorf("%s: %s", query, got.body)
		}
	}
	check("", false, c, b, a)
	check("order=asc&limit=2", true, a, b)
	r.ok("DELETE /v1/videos/" + b)
	check("limit=1&after="+b, false, a)
	check("order=asc&after="+b, false, c)
}

func TestResultsExpire(t *testing.T) {
	r := tiny(t)
	r.opt.KeepBytes = 1
	r.start()
	first := r.submit()
	r.await(first, completed)
	second := r.submit()
	r.await(second, completed)
	r.until("the older to go", func() bool { return r.call("GET "+first).code == http.StatusNotFound })
	r.ok("GET " + second + "/content")
	r.stop()

	r.opt.KeepBytes, r.opt.Keep = 1<<30, 200*time.Millisecond
	r.start().submit()
	r.until("all to go", func() bool { return len(r.folders()) == 0 })
}

func TestMemoryIsLevel(t *testing.T) {
	const requests = 1500
	r := tiny(t).start()
	heapAfter := func(requests int) int {
		for i := 0; i < requests; i += 5 {
			prompt := fmt.Sprint("prompt=robot ", requests+i)
			r.ok("POST /v1/images/generations", prompt, "num_inference_steps=1")
			r.call("POST /v1/videos", prompt, "size=1x1")
			video := r.submit(fmt.Sprint("seed=", i))
			r.ok("GET " + video)
			r.ok("DELETE " + video)
		}
		r.until("no folders", func() bool { return len(r.folders()) == 0 })
		runtime.GC()
		runtime.GC() // empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	r.await(r.submit(), completed) // every graph is compiled
	r.ok("DELETE /v1/videos/" + r.ok("GET /v1/videos").Data[0].ID)
	before, goroutines := heapAfter(250), runtime.NumGoroutine()
	after := heapAfter(requests)
	t.Logf("the heap went from %d to %d bytes", before, after)
	// To remember just the name of each request's folder would take 100 bytes a request.
	if after-before > requests*50 || runtime.NumGoroutine() > goroutines+5 {
		t.Errorf("the heap grew by %d bytes, and there are %d more goroutines", after-before, runtime.NumGoroutine()-goroutines)
	}
}

func TestAStartThatCannotRunTheQueueKeepsIt(t *testing.T) {
	r := tiny(t)
	video := "/v1/videos/" + r.leaveTried(0).id
	r.opt.Only = Images
	if err := r.startingError(); !usage.Is(err) || !strings.Contains(err.Error(), "unfinished") {
		t.Errorf("a server of images got %v", err)
	}
	r.opt.Only = ""
	r.start().await(video, completed)
}

func TestAJobDescribesTheClipThatWasMade(t *testing.T) {
	r := newRig(t, "models", "width=32", "height=16", "chunk-frames=5", "cond-frames=1", "max-sequence-length=16")
	video := "/v1/videos/" + r.leaveTried(0).id // accepted at 16x16
	if got := r.start().await(video, completed); got.Size != "32x16" {
		t.Errorf("%s", got.body)
	}
}
