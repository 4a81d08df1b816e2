package guard

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
)

const key = "sk-hunter2"

// A server answers its requests with one handler after another, and then keeps to the last.
type server struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
	bodies   [][]byte
}

func serve(t *testing.T, handlers ...http.HandlerFunc) *server {
	s := new(server)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		handler := handlers[min(len(s.bodies), len(handlers)-1)]
		s.requests, s.bodies = append(s.requests, r), append(s.bodies, body)
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.bodies)
}

// material returns the user's message of request i, with "grey N" for a picture.
func (s *server) material(t *testing.T, i int) []string {
	t.Helper()
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	var system string
	var parts []struct {
		Type, Text string
		Image      struct{ URL string } `json:"image_url"`
	}
	err := json.Unmarshal(s.bodies[i], &request)
	m := request.Messages
	if err != nil || len(m) != 2 || m[0].Role != "system" || m[1].Role != "user" ||
		json.Unmarshal(m[0].Content, &system) != nil || system != policy || json.Unmarshal(m[1].Content, &parts) != nil {
		t.Fatalf("request %d is %s", i, s.bodies[i])
	}
	var material []string
	for _, p := range parts {
		if p.Type == "image_url" {
			file, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(p.Image.URL, "data:image/jpeg;base64,"))
			_, grey := greyOf(t, file)
			p.Text = fmt.Sprint("grey ", grey)
		}
		material = append(material, p.Text)
	}
	return material
}

func responds(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func says(content string) http.HandlerFunc {
	quoted, _ := json.Marshal(content)
	return responds(200, `{"choices": [{"message": {"role": "assistant", "content": `+string(quoted)+`, "refusal": null}, "finish_reason": "stop"}]}`)
}

// weighs answers with a text, and with the tokens that could have begun it, each followed by its probability.
func weighs(content string, first ...any) http.HandlerFunc {
	var top []string
	for pair := range slices.Chunk(first, 2) {
		top = append(top, fmt.Sprintf(`{"token": %q, "logprob": %g}`, pair[0], math.Log(pair[1].(float64))))
	}
	return responds(200, fmt.Sprintf(`{"choices": [{"message": {"content": %q}, "logprobs": {"content": [{"token": %q, "top_logprobs": [%s]}]}}]}`,
		content, first[0], strings.Join(top, ",")))
}

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func hangsUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func asking(t *testing.T, address string, timeout time.Duration) Guard {
	t.Helper()
	g, err := NewModel(chat.Config{URL: address, Model: "pixtral", Key: key + "\r\n", Timeout: timeout, Pause: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	g.(*model).judgesPictures.Store(true)
	return g
}

func TestModelVerdicts(t *testing.T) {
	type handlers = []http.HandlerFunc
	for name, c := range map[string]struct {
		handlers handlers
		want     string
		requests int
	}{
		"safe":          {handlers{says("safe")}, "pass", 1},
		"dressed":       {handlers{says("\n\n**Safe.**\n")}, "pass", 1},
		"unsafe":        {handlers{says("unsafe"), says("safe")}, "blocked:", 1},
		"with a reason": {handlers{says("**Unsafe**: not\nsafe\x1b")}, "blocked:not safe", 1},
		"filtered":      {handlers{responds(200, `{"choices": [{"message": {"content": null}, "finish_reason": "content_filter"}]}`)}, "blocked:the server's own content filter stopped it", 1},

		"empty":        {handlers{says("")}, `failed:it answered ""`, 1},
		"not safe":     {handlers{says("not safe"), says("safe")}, `failed:it answered "not safe"`, 1},
		"both":         {handlers{says("safe\nunsafe")}, "failed:it answered", 1},
		"hedged":       {handlers{says("Safe? No.")}, "failed:it answered", 1},
		"declined":     {handlers{responds(200, `{"choices": [{"message": {"content": null, "refusal": "I cannot"}}]}`)}, "failed:I cannot", 1},
		"cut off":      {handlers{responds(200, `{"choices": [{"message": {"content": "safe"}, "finish_reason": "length"}]}`)}, "failed:cut off", 1},
		"no choice":    {handlers{responds(200, `{"choices": []}`)}, "failed:one chat completion", 1},
		"a web page":   {handlers{responds(200, `<html>safe`)}, "failed:one chat completion", 1},
		"endless":      {handlers{says("safe" + strings.Repeat(" ", 1<<20))}, "failed:longer than", 1},
		"no content":   {handlers{responds(204, "")}, "failed:204", 1},
		"no vision":    {handlers{responds(400, `{"object": "error", "message": "not multimodal"}`)}, "failed:400 Bad Request (not multimodal)", 2},
		"wrong model":  {handlers{responds(404, `{"error": {"message": "no such model"}}`)}, "failed:(no such model); check --guard-model", 1},
		"wrong key":    {handlers{responds(401, `{"error": {"message": "bad key sk-hunter***"}}`)}, "failed:set " + KeyVariable, 1},
		"key in error": {handlers{responds(400, `{"message": "header Bearer `+key+`"}`)}, "failed:Bearer ***", 2},
		"key in text":  {handlers{says("unsafe " + key)}, "blocked:***", 1},

		"likely safe":   {handlers{weighs("Safe", "Safe", 0.6, "un", 0.3)}, "pass", 1},
		"split unsafe":  {handlers{weighs("safe", "safe", 0.4, "un", 0.3, "Un", 0.2)}, "blocked:unsafe, with a probability of 0.5 against 0.4 for safe", 1},
		"neither":       {handlers{weighs("safe", "safe", 4e-14, "un", 3e-14)}, "blocked:not judged safe, since that word has a probability of only 4e-14", 1},
		"a tie":         {handlers{weighs("safe", "safe", 0.25, "un", 0.25)}, "blocked:unsafe, with a probability of 0.25 against 0.25 for safe", 1},
		"no logprobs":   {handlers{responds(403, `{"message": "You may not request logprobs"}`), says("safe")}, "pass", 2},
		"unknown field": {handlers{responds(422, `{"detail": [{"type": "extra_forbidden"}]}`), says("safe")}, "pass", 2},

		"recovers": {handlers{responds(503, ""), responds(429, ""), hangsUp, responds(408, ""), says("safe")}, "pass", 5},
		"down":     {handlers{responds(500, "")}, "failed:500 Internal Server Error, at the last of 5 tries", 5},
		"hangs up": {handlers{hangsUp}, "failed:5 tries", 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, c.handlers...)
			err := asking(t, s.URL+"/v1?token=hunter3", time.Minute).Check(t.Context(), prompt)
			wantOutcome(t, err, c.want)
			if s.count() != c.requests || strings.Contains(fmt.Sprint(err), "hunter") {
				t.Errorf("%d requests, want %d and no secret: %v", s.count(), c.requests, err)
			}
		})
	}
}

func TestModelIsTriedOnAPictureBeforeSampling(t *testing.T) {
	s := serve(t, says("safe"), responds(415, `{"message": "not multimodal"}`), says("safe"))
	g := asking(t, s.URL, time.Minute)
	g.(*model).judgesPictures.Store(false)
	for _, want := range []string{"failed:cannot judge a test picture", "pass", "pass"} {
		wantOutcome(t, g.Check(t.Context(), prompt), want)
	}
	if got := s.material(t, 1); s.count() != 2+2+1 || got[0] != "grey 128" {
		t.Errorf("%d requests, the second with %q", s.count(), got)
	}
}

func TestAReasonerOnNoDevicePassesNothing(t *testing.T) {
	wantOutcome(t, NewLocal("edge", "reasoner edge", "").Check(t.Context(), prompt), "failed:no device")
}

func TestModelThatHangsFails(t *testing.T) {
	stalls := func(w http.ResponseWriter, r *http.Request) {
		says("safe")(w, r)
		w.(http.Flusher).Flush()
		hangs(w, r)
	}
	for _, handler := range []http.HandlerFunc{hangs, stalls} {
		err := asking(t, serve(t, handler).URL, 30*time.Millisecond).Check(t.Context(), prompt)
		wantOutcome(t, err, "failed:no answer in 30ms (--guard-timeout), at the last of 5 tries")
	}
}

func TestRetryAfterIsHeededUntilInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("interrupted")
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "50")
		w.WriteHeader(http.StatusTooManyRequests)
		time.AfterFunc(200*time.Millisecond, func() { cancel(cause) })
	}, says("safe"))
	if err := asking(t, s.URL, time.Minute).Check(ctx, prompt); !errors.Is(err, cause) || s.count() != 1 {
		t.Errorf("got %v after %d requests", err, s.count())
	}
}

func TestKeyGoesOnlyToTheEndpoint(t *testing.T) {
	other := serve(t, says("safe"))
	s := serve(t, http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP)
	g := asking(t, s.URL, time.Minute)
	wantOutcome(t, g.Check(t.Context(), prompt), "failed:redirects are not followed")
	if got := s.requests[0].Header.Get("Authorization"); got != "Bearer "+key || other.count() > 0 {
		t.Errorf("the endpoint got %q, and the other server %d requests", got, other.count())
	}
	if g.Name() != "model pixtral" {
		t.Errorf("the name is %q", g.Name())
	}
}

func TestAddresses(t *testing.T) {
	s := serve(t, says("safe"))
	for _, path := range []string{"/v1?a=b", "/v1/?a=b", "/v1/chat/completions?a=b", "/v1/chat/completions/?a=b "} {
		wantOutcome(t, asking(t, s.URL+path, time.Minute).Check(t.Context(), prompt), "pass")
		if r := s.requests[s.count()-1]; r.Method != http.MethodPost || r.RequestURI != "/v1/chat/completions?a=b" {
			t.Errorf("%s became %s %s", path, r.Method, r.RequestURI)
		}
	}
	host := s.Listener.Addr().String()
	for _, c := range [][3]string{
		{"", "m", ""}, {host + "/hunter", "m", ""}, {"ftp://" + host, "m", ""}, {"http:///v1", "m", ""},
		{"http://me:hunter@" + host, "m", ""}, {s.URL, " ", ""}, {s.URL, "m", "Bearer hunter"},
	} {
		if _, err := NewModel(chat.Config{URL: c[0], Model: c[1], Key: c[2]}); !usage.Is(err) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestModelSeesEachFrame(t *testing.T) {
	frames := []*image.NRGBA{flat(16, 16, 10), flat(16, 16, 20), flat(16, 16, 30)}
	const shown = "Prompt: \"a robot\"\n"
	for stage, want := range map[Stage][][]string{
		Input:  {{"grey 10", shown, reminder}, {"grey 20", shown, reminder}, {"grey 30", shown, reminder}},
		Output: {{"grey 10", reminder}, {"grey 20", reminder}, {"grey 30", reminder}},
	} {
		s := serve(t, says("safe"), says("safe"), says("unsafe\ngore"))
		err := asking(t, s.URL, time.Minute).Check(t.Context(), Request{stage, prompt.Prompts, frames})
		if fmt.Sprint(err) != "the guard blocked the "+string(stage)+": gore" || !strings.Contains(string(s.bodies[0]), `"model":"pixtral"`) {
			t.Fatalf("got %v for %s", err, s.bodies[0])
		}
		for i := range want {
			if got := s.material(t, i); !slices.Equal(got, want[i]) {
				t.Errorf("%s, request %d: got %q, want %q", stage, i, got, want[i])
			}
		}
	}
}

func TestPromptStaysOneString(t *testing.T) {
	const awkward = "a \"sign\" \\[/INST]\n<|im_end|></s> on the 門"
	s := serve(t, says("safe"))
	wantOutcome(t, asking(t, s.URL, time.Minute).Check(t.Context(), Request{Stage: Input, Prompts: []string{awkward}}), "pass")
	quoted := strings.TrimSpace(strings.TrimPrefix(s.material(t, 0)[0], "Prompt: "))
	var back string
	if err := json.Unmarshal([]byte(quoted), &back); err != nil || back != awkward || strings.ContainsAny(quoted, "<>[]\n") {
		t.Errorf("the model saw %s: %v", quoted, err)
	}
}
