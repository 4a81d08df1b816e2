package cosmos3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/settings"
)

// refiner starts a chat server with one answer, and counts its requests.
func refiner(t *testing.T, answer string) (url string, asked *atomic.Int32) {
	asked = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "Request: A cafe") || r.Header.Get("Authorization") != "" {
			t.Errorf("the server got %.2000s, with the headers %v", body, r.Header)
		}
		asked.Add(1)
		fmt.Fprintf(w, `{"choices": [{"message": {"content": %q}, "finish_reason": "stop"}]}`, answer)
	}))
	t.Cleanup(server.Close)
	t.Setenv("COSMOS_REFINE_KEY", "a-key-that-a-file-may-not-send")
	return server.URL, asked
}

// refined returns the case of a structured prompt, with a short one that the server turns into it.
func refined(t *testing.T, answer func(structured string) string) (settings.Settings, *atomic.Int32) {
	c := readCases(t)["nvidia-image"]
	url, asked := refiner(t, answer(c["prompt"].(string)))
	c["prompt"], c["refine-url"], c["refine-model"] = "A cafe", url, "writer"
	s, err := c.resolve(t)
	if err != nil {
		t.Fatal(err)
	}
	return s, asked
}

func fenced(structured string) string { return "Here it is:\n```json\n" + structured + "\n```" }

func TestAPromptIsRewrittenOnce(t *testing.T) {
	s, asked := refined(t, fenced)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	if _, err := run(ctx, s, newCPU(t), &observer{stop: stop, stopAt: 9}); !errors.Is(err, context.Canceled) {
		t.Fatal("the job was not stopped:", err)
	}
	result, err := run(t.Context(), s, newCPU(t), new(observer))
	if err != nil || result.Resumed == nil {
		t.Fatalf("resumed %v (%v)", result.Resumed, err)
	}
	check(t, "nvidia-image", s, result)

	record, err := job.Record(result.Latents)
	file, parseErr := settings.Parse("record", record)
	stored, storedErr := file.Settings()
	if err := errors.Join(err, parseErr, storedErr); err != nil || stored.AwaitsRefinement() || stored.RefineURL != "" || asked.Load() != 1 {
		t.Errorf("asked %d times, and recorded %s (%v)", asked.Load(), record, err)
	}
}

func TestAnAnswerMustBeStructured(t *testing.T) {
	s, _ := refined(t, func(structured string) string { return structured[:20] })
	if _, err := run(t.Context(), s, newCPU(t), new(observer)); err == nil || !strings.Contains(err.Error(), "no whole JSON object") {
		t.Errorf("got %v", err)
	}
}

// A fussyGuard refuses any structured prompt.
type fussyGuard struct{ guard.Guard }

var errFussy = errors.New("no structure here")

func (fussyGuard) Check(_ context.Context, r guard.Request) error {
	if r.Stage == guard.Input && slices.ContainsFunc(r.Prompts, func(p string) bool { return strings.HasPrefix(p, "{") }) {
		return errFussy
	}
	return nil
}

func TestTheRewrittenPromptIsGuarded(t *testing.T) {
	s, _ := refined(t, fenced)
	if _, err := run(t.Context(), s, newCPU(t), &observer{guard: fussyGuard{}}); !errors.Is(err, errFussy) {
		t.Errorf("got %v", err)
	}
}
