package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/job/resume"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testdata(path string) string { return must(filepath.Abs(nntest.Testdata(path))) }

// A rig is a server on the loopback with a tiny model, and its observer.
type rig struct {
	*testing.T
	opt   Options
	guard guard.Guard
	wrap  func(backend.Device) backend.Device // may be nil
	fails error                               // what the server is to end with, if it is not stopped
	noted func(message string)                // may be nil
	url   string
	stop  func()
	ended chan struct{}

	mu  sync.Mutex
	log strings.Builder
}

func (*rig) Begin(pipeline.Phase)  {}
func (*rig) Advance()              {}
func (*rig) End()                  {}
func (r *rig) Warn(message string) { r.Note(message) }

func (r *rig) Note(message string) {
	if r.noted != nil {
		r.noted(message)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log.Len() < 4096 {
		fmt.Fprintln(&r.log, message)
	}
}

func newRig(t *testing.T, modelPath string, defaults ...string) *rig {
	identify := model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return hub.Options{Offline: true} })
	r := &rig{T: t, opt: Options{
		Identify: identify, Name: "tiny", StateDir: filepath.Join(t.TempDir(), "my queue"), Queue: 16, Keep: time.Hour, KeepBytes: 1 << 30,
	}}
	for _, pair := range append(defaults, "model="+testdata(modelPath), "steps=2") {
		key, value, _ := strings.Cut(pair, "=")
		r.opt.Defaults = append(r.opt.Defaults, settings.Entry{Key: key, Values: []string{value}})
	}
	return r
}

func tiny(t *testing.T) *rig {
	return newRig(t, "models", "width=16", "height=16", "chunk-frames=5", "cond-frames=1", "negative-prompt=", "max-sequence-length=16")
}

func (r *rig) environment() job.Environment {
	env := job.Environment{
		Device: must(cpu.New(cpu.Options{Threads: 1})), Precision: tensor.F32, Observer: r, Guard: r.guard, Hub: hub.Options{Offline: true},
	}
	if e, given := r.opt.Defaults.Find("precision"); given && e.Values[0] == "bf16" {
		env.Precision = tensor.BF16
	}
	if r.wrap != nil {
		env.Device = r.wrap(env.Device)
	}
	return env
}

func (r *rig) start() *rig {
	srv, listener, env := must(Open(r.opt)), must(Listen("127.0.0.1:0", r.opt.Key)), r.environment()
	ctx, cancel := context.WithCancel(context.Background())
	want, ended := cmp.Or(r.fails, context.Canceled), make(chan struct{})
	r.ended = ended
	go func() {
		defer close(ended)
		if err := srv.Serve(ctx, listener, env); !errors.Is(err, want) {
			r.Errorf("the server ended with %v", err)
		}
		srv.Close()
	}()
	r.url, r.stop = strings.TrimSuffix(BaseURL(listener), "/v1"), func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		<-ended
	}
	r.Cleanup(r.stop)
	return r
}

// A reply has the members of all the kinds of reply.
type reply struct {
	ID, Status, Size string
	URL              string
	Progress, Seed   int
	Frames           int `json:"num_frames"`
	Warnings         []string
	Resumed          *resume.Position
	Error            struct{ Message, Type, Param, Code string }
	Picture          []byte `json:"b64_json"`
	Data             []reply
	HasMore          bool `json:"has_more"`
	Action           struct {
		Data  [][]float32
		Shape []int
	}

	code   int
	header http.Header
	body   []byte
}

// newRequest makes a form of NAME=TEXT, NAME=@FILE and, as headers, Name: text.
func (r *rig) newRequest(route string, fields ...string) *http.Request {
	var body bytes.Buffer
	form, header := multipart.NewWriter(&body), http.Header{}
	for _, field := range fields {
		if name, text, isField := strings.Cut(field, "="); !isField {
			name, text, _ = strings.Cut(field, ": ")
			header.Set(name, text)
		} else if path, isFile := strings.CutPrefix(text, "@"); isFile {
			must(must(form.CreateFormFile(name, "upload.png")).Write(must(os.ReadFile(path))))
		} else {
			_ = form.WriteField(name, text)
		}
	}
	form.Close()
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequest(method, r.url+path, &body))
	header.Set("Content-Type", form.FormDataContentType())
	request.Header, request.Host = header, cmp.Or(header.Get("Host"), request.Host)
	return request
}

// do also checks that the reply has no path and no key.
func (r *rig) do(request *http.Request) reply {
	r.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	got := reply{code: response.StatusCode, header: response.Header, body: must(io.ReadAll(response.Body))}
	if response.Header.Get("Content-Type") == "application/json" {
		if err := json.Unmarshal(got.body, &got); err != nil {
			r.Fatal(err)
		}
	}
	r.mu.Lock()
	parts := []string{string(got.body), r.log.String()}
	r.mu.Unlock()
	for _, image := range got.Data {
		parts = append(parts, string(image.Picture))
	}
	seen := strings.Join(parts, "\n")
	for _, secret := range []string{filepath.Dir(filepath.Dir(r.opt.StateDir)), "my queue", "testdata", cmp.Or(r.opt.Key, "my queue")} {
		if i := strings.Index(seen, secret); i >= 0 {
			r.Fatalf("%s shows %.200q", request.URL.Path, seen[i:])
		}
	}
	return got
}

func (r *rig) call(route string, fields ...string) reply {
	r.Helper()
	return r.do(r.newRequest(route, fields...))
}

func (r *rig) ok(route string, fields ...string) reply {
	r.Helper()
	got := r.call(route, fields...)
	if got.code != http.StatusOK {
		r.Fatalf("%s: %d %s%s", route, got.code, got.body, r.log.String())
	}
	return got
}

func (r *rig) postJSON(path, body string) reply {
	r.Helper()
	request := must(http.NewRequest(http.MethodPost, r.url+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	return r.do(request)
}

// submit queues a clip that needs no ffmpeg.
func (r *rig) submit(fields ...string) string {
	r.Helper()
	return "/v1/videos/" + r.ok("POST /v1/videos", append(fields, "prompt=a robot", "output_format=gif")...).ID
}

// long makes a job that a test can stop.
var long = []string{"num_frames=1001", "num_inference_steps=200"}

func (r *rig) until(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) await(video, status string) (got reply) {
	r.Helper()
	r.until(status, func() bool {
		got = r.ok("GET " + video)
		if got.Status == failed && status != failed {
			r.Fatalf("%s%s", got.body, r.log.String())
		}
		return got.Status == status
	})
	return got
}

func (r *rig) folders() []string {
	return must(filepath.Glob(filepath.Join(r.opt.StateDir, "video_*")))
}

// guardFunc is a guard.
type guardFunc func(context.Context, guard.Request) error

func (guardFunc) Name() string                                       { return "test" }
func (f guardFunc) Check(ctx context.Context, r guard.Request) error { return f(ctx, r) }
