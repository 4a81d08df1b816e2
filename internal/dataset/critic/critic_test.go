package critic

import (
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/disintegration/imaging"

	"cosmos/internal/sys/chat"
	"cosmos/internal/video/output"
)

var request = Request{Prompt: "a car", Frames: []*image.NRGBA{imaging.New(32, 16, color.White), imaging.New(32, 16, color.Black)}}

func outcome(v Verdict, err error) string {
	if err != nil {
		return "failed"
	}
	return fmt.Sprint(v.Score)
}

func TestOnlyAClearNumberFromAProgramIsAScore(t *testing.T) {
	for script, want := range map[string]string{
		`echo '{"score": 0}'`: "0", `echo '{"score": -7.5, "error": null}'`: "-7.5",
		`echo '{"score": 1}'; exit 1`: "failed", `true`: "failed", `echo '{}'`: "failed", `echo '{"score": null}'`: "failed",
		`echo '{"score": "1"}'`: "failed", `echo '{"score": NaN}'`: "failed", `echo '{"score": 1, "score": 0}'`: "failed",
		`echo '{"score": 0, "error": "out of memory"}'`: "failed",
	} {
		c, err := NewCommand(fmt.Sprintf("sh -c %q", script), time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		if got := outcome(c.Rate(t.Context(), request)); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestOnlyAClearNumberFromAModelIsAScore(t *testing.T) {
	for answer, want := range map[string]string{
		`{"reason": "fine", "score": 0.75}`: "0.75", "```json\n{\"score\": 1}\n```": "1", "0.5": "0.5", `<think>0.1?</think>{"score": 0}`: "0",
		"1": "0", "**4**\nthe arm jumps": "0.75", "5 - fine": "1", "2. It blurs": "0.25", "3 cars merge": "failed", "4.5": "failed", "6": "failed", "10": "failed",
		`{"score": 7}`: "failed", "I cannot rate 1 picture.": "failed", "": "failed", `{"score": 0.`: "failed",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			text, _ := json.Marshal(answer)
			fmt.Fprintf(w, `{"choices": [{"finish_reason": "stop", "message": {"content": %s}}]}`, text)
		}))
		c, err := NewModel(chat.Config{URL: server.URL, Model: "m", Timeout: time.Minute, Pause: time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		if got := outcome(c.Rate(t.Context(), request)); got != want {
			t.Errorf("%q: got %s, want %s", answer, got, want)
		}
		server.Close()
	}
}

func TestAScoreIsTheMeanOfTheGrades(t *testing.T) {
	if v, ok := verdictOf(chat.Answer{Text: "5\nfine", Probabilities: []float64{0.1, 0, 0.1, 0, 0.2}}); !ok || v != (Verdict{0.625, "fine"}) {
		t.Errorf("got %+v", v)
	}
}

// weighing is a model that always gives one answer.
type weighing chat.Answer

func (w weighing) Ask(context.Context, chat.Question) (chat.Answer, error) {
	return chat.Answer(w), nil
}
func (weighing) Excerpt(said string) string { return said }

func TestGradesThatAreAllRuledOutGiveNoScore(t *testing.T) {
	c := Asking(weighing{Text: "5", Probabilities: []float64{1e-14, 0, 0, 0, 3e-14}}, "m")
	if v, err := c.Rate(t.Context(), request); err == nil || !strings.Contains(err.Error(), "no grade a probability above 3e-14") {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestFlags(t *testing.T) {
	const frames, context = 13, 5
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name, want string
		scene      func(frame int) (light uint8, x int) // of the ground, and of a thing that covers 0.2% of it
	}{
		{"a small thing moves", "[]", func(i int) (uint8, int) { return 100, i }},
		{"at night", "[]", func(i int) (uint8, int) { return 4, i }},
		{"only the context moves", "[frozen]", func(i int) (uint8, int) { return 100, 5 * min(i, context-1) }},
		{"the end is black", "[black]", func(i int) (uint8, int) { return uint8(100 * (1 - i/9)), -100 }},
		{"all after the context is black", "[black frozen]", func(i int) (uint8, int) { return uint8(100 * (1 - min(i/context, 1))), -100 }},
	} {
		path := filepath.Join(t.TempDir(), "clip") + "/"
		w, err := output.Create(t.Context(), path, output.Options{})
		for i := 0; err == nil && i < frames; i++ {
			light, x := c.scene(i)
			frame := imaging.Paste(imaging.New(128, 64, color.Gray{Y: light}), imaging.New(4, 4, color.White), image.Pt(x, 30))
			for at := range frame.Pix {
				frame.Pix[at] += uint8(random.IntN(min(8, 256-int(frame.Pix[at])))) // noise
			}
			err = w.Add(frame)
		}
		if err == nil {
			_, err = w.Commit()
		}
		if err != nil {
			t.Fatal(err)
		}
		if sample, err := Look(t.Context(), path, 1, context); err != nil || fmt.Sprint(sample.Flags) != c.want {
			t.Errorf("%s: got %v (%v), want %s", c.name, sample.Flags, err, c.want)
		}
	}
}
