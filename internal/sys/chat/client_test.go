package chat

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// The guard's tests cover retries, refusals and secrets, through its verdicts.

func says(content, finish string) string {
	return fmt.Sprintf(`{"choices": [{"message": {"content": %s}, "finish_reason": %q}]}`, content, finish)
}

// askTwice returns the second answer, and how many requests the two took.
func askTwice(t *testing.T, server func(request string) (int, string)) (answer Answer, requests int, err error) {
	var count atomic.Int32
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		request, _ := io.ReadAll(r.Body)
		if !strings.Contains(string(request), "the rules") {
			t.Errorf("the instructions are missing from %s", request)
		}
		status, body := server(string(request))
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	defer s.Close()
	c, err := New(Config{URL: s.URL, Model: "m", Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	if c.transport.Proxy != nil {
		t.Error("plain http may go through a proxy")
	}
	for range 2 {
		answer, err = c.Ask(t.Context(), Question{System: "the rules", Parts: []Part{{Text: "well?"}}, MaxTokens: 10})
	}
	return answer, int(count.Load()), err
}

func TestDialectIsLearntOnce(t *testing.T) {
	answer, requests, err := askTwice(t, func(request string) (int, string) {
		switch has := func(s string) bool { return strings.Contains(request, s) }; {
		case has(`"max_tokens"`):
			return 400, `{"error": {"message": "Use 'max_completion_tokens' instead."}}`
		case has(`"temperature"`):
			return 422, `{"detail": "Temperature must be 1"}`
		case has(`"system"`):
			return 500, `{"error": "System role not supported"}`
		case has(`"max_completion_tokens":10,`):
			return 200, says("null", "length")
		case has(`"max_completion_tokens":2058,`):
			return 200, says(`"<think>Perhaps"`, "length")
		}
		return 200, says(`"yes"`, "stop")
	})
	if !reflect.DeepEqual(answer, Answer{Text: "yes"}) || requests != 6+1 || err != nil {
		t.Errorf("got %+v and %v after %d requests", answer, err, requests)
	}
}

func TestNegotiationEnds(t *testing.T) {
	_, requests, err := askTwice(t, func(string) (int, string) {
		return 400, `{"message": "max_completion_tokens, temperature, system message"}`
	})
	if err == nil || requests != 2*4 {
		t.Errorf("got %v after %d requests", err, requests)
	}
	answer, requests, _ := askTwice(t, func(string) (int, string) { return 200, says(`"<think>"`, "length") })
	if !reflect.DeepEqual(answer, Answer{CutOff: true}) || requests != 5+1 {
		t.Errorf("got %+v after %d requests", answer, requests)
	}
}

func TestThinkingIsNoPartOfTheAnswer(t *testing.T) {
	for content, want := range map[string]string{
		`"<think>\nno\n</think>\n\nyes"`:            "yes",
		`"no</think>yes"`:                           "yes",
		`"[THINK]no[/THINK]yes"`:                    "yes",
		`"<think>no</think>\n<answer>yes</answer>"`: "yes",
		`"<think>yes"`:                              "",
		`"<think></think>no</think>yes"`:            "no</think>yes",
		`[{"type": "thinking", "text": "no"}, {"type": "text", "text": "yes"}]`: "yes",
	} {
		if answer, _, err := askTwice(t, func(string) (int, string) { return 200, says(content, "stop") }); answer.Text != want || err != nil {
			t.Errorf("%s: got %+v and %v, want %q", content, answer, err, want)
		}
	}
}
