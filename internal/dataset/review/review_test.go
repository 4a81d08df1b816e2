package review

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/disintegration/imaging"

	"cosmos/internal/dataset"
	"cosmos/internal/dataset/report"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
	"cosmos/internal/video/ffmpeg"
	"cosmos/internal/video/output"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// writeClip writes frames whose level is 20 times their index, with some lines of a record.
func writeClip(path string, frames int, lines string) {
	record := fmt.Sprintf("format: 2\ntask: video2world\nmodel: demo\nprompt: a\nwidth: 16\nheight: 16\nnum-frames: %d\nfps: 10\n%s\n  version: test\n", frames, lines)
	w := must(output.Create(context.Background(), path, output.Options{FPS: 10, Settings: []byte(record)}))
	for i := range frames {
		must(0, w.Add(imaging.New(16, 16, color.Gray{Y: uint8(20 * i)})))
	}
	must(w.Commit())
}

func continuing(picture string) string { return "image: " + picture + "\nprovenance:" }

func enter(jobs ...ledger.Job) {
	l := ledger.Ledger{Folder: "clips"}
	results := l.NewResults()
	must(0, l.WriteJobs(ledger.Source{Time: time.Now()}, func(add func(ledger.Job) error) (err error) {
		for _, j := range jobs {
			identity, _ := output.Identify("clips/" + j.Output)
			err = errors.Join(err, add(j), results.Add(ledger.Result{Output: j.Output, Status: ledger.Made, Stamp: identity.Stamp, Time: time.Now()}))
		}
		return err
	}))
}

func open(t *testing.T) *Server {
	return New(t.Context(), must(dataset.Open(t.Context(), "clips", dataset.Options{})))
}

// call sends a request with the key, unless its path begins with a slash. A body makes it a POST.
func (srv *Server) call(path, body string, headers ...string) *httptest.ResponseRecorder {
	if !strings.HasPrefix(path, "/") {
		path = "/" + srv.key + "/" + path
	}
	r := httptest.NewRequest(http.MethodGet, path, strings.NewReader(body))
	if r.Host = "localhost:9999"; body != "" {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for pair := range slices.Chunk(headers, 2) {
		if r.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			r.Host = pair[1]
		}
	}
	w := httptest.NewRecorder()
	srv.ServeHTTP(w, r)
	return w
}

func stateOf(w *httptest.ResponseRecorder) (state report.State) {
	if json.Unmarshal(w.Body.Bytes(), &state) != nil {
		panic(w.Body.String())
	}
	return state
}

func TestOnlyItsOwnPageMayCallIt(t *testing.T) {
	t.Chdir(t.TempDir())
	writeClip("clips/a.gif", 2, continuing("a.png"))
	srv, earlier := open(t), open(t)
	for _, c := range [][]string{
		{"/choices"}, {"/" + earlier.key + "/choices"}, {"/" + srv.key[1:] + "/choices"},
		{"choices", "Origin", "http://localhost:8888"}, {"choices", "Sec-Fetch-Site", "same-site"}, {"choices", "Host", "example.com"},
	} {
		if w := srv.call(c[0], "reject=a.gif", c[1:]...); w.Code != http.StatusForbidden || strings.Contains(w.Body.String(), srv.key) {
			t.Errorf("%q got %d %s", c, w.Code, w.Body)
		}
	}
	if _, err := os.Stat("clips/rejected.txt"); err == nil {
		t.Error("a refused request was carried out")
	}
	for path, want := range map[string]int{"/": 403, "file?clip=a.gif&part=0": 403, "state": 403, "": 200} {
		if w := srv.call(path, "", "Sec-Fetch-Site", "cross-site"); w.Code != want || w.Header().Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("a link to %q got %d", path, w.Code)
		}
	}
	for _, address := range []string{":0", "0.0.0.0:0", "8700"} {
		if _, err := Listen(address); !usage.Is(err) {
			t.Errorf("--listen %s: %v", address, err)
		}
	}
}

func TestItServesOnlyWhatTheLedgerNames(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"source.bmp", "private.png"} {
		must(0, imaging.Save(imaging.New(16, 16, color.White), name))
	}
	writeClip("clips/a.gif", 2, continuing("source.bmp"))
	writeClip("clips/planted.gif", 2, continuing("private.png"))
	must(0, errors.Join(os.WriteFile("notes.txt", []byte("private"), 0o666), os.Symlink("../private.png", "clips/link.png")))
	enter(ledger.Job{Output: "a.gif", File: "../source.bmp"}, ledger.Job{Output: "unmade.gif", File: "../notes.txt"}, ledger.Job{Output: "link.png"})
	srv := open(t)
	for query, served := range map[string]bool{
		"a.gif&part=0": true, "a.gif&part=1": true, "a.gif&part=2": false, "planted.gif&part=1": false,
		"unmade.gif&part=1": false, "link.png&part=0": false, "../private.png&part=0": false, ledger.Name + "&part=0": false,
	} {
		if w := srv.call("file?clip="+query, ""); (w.Code == http.StatusOK) != served {
			t.Errorf("%s got %d", query, w.Code)
		}
	}
	if w := srv.call("preview?clip=planted.gif&part=1", ""); w.Code != http.StatusNotFound {
		t.Errorf("a preview of what only a record names got %d", w.Code)
	}
	if _, err := jpeg.Decode(srv.call("preview?clip=a.gif&part=1", "").Body); err != nil {
		t.Error(err)
	}
	must(0, os.Truncate("source.bmp", 3*maxRange))
	if w := srv.call("file?clip=a.gif&part=1", "", "Range", "bytes=5-"); w.Code != http.StatusPartialContent || w.Body.Len() != maxRange {
		t.Errorf("the rest of a long file came as %d, with %d bytes", w.Code, w.Body.Len())
	}
}

func TestAPreviewBeginsWithTheClipAndEndsWithItsEpisode(t *testing.T) {
	if err := ffmpeg.Find("ffmpeg", "this is a test of video"); err != nil {
		t.Skip(err)
	}
	t.Chdir(t.TempDir())
	writeClip("long.gif", 12, "")
	writeClip("clips/a.gif", 9, "video: long.gif\nvideo-start: 0.2\nvideo-end: 0.8\nprovenance:\n  input-times: [0.5]")
	enter(ledger.Job{Output: "a.gif", File: "../long.gif"})
	srv := open(t)
	preview := srv.call(stateOf(srv.call("state", "")).Cards[0].References[0].Forms[0].URL, "").Body
	clip := must(video.OpenStream(t.Context(), preview.String()[4:8], bytes.NewReader(preview.Bytes())))
	defer clip.Close()
	var shown []int
	must(0, clip.Read(t.Context(), must(clip.All()), func(_ int, frame *image.NRGBA) error {
		shown = append(shown, (int(frame.Pix[0])+10)/20)
		return nil
	}))
	if !slices.Equal(shown, []int{5, 6, 7}) {
		t.Errorf("it has the frames %v", shown)
	}
}

func TestTwoServersAndAnEditorLoseNoChoice(t *testing.T) {
	t.Chdir(t.TempDir())
	var ids []string
	for _, name := range []string{"a", "b & c+", " d", "caf\xe9", "#e", "f\ng"} {
		writeClip("clips/"+name+".gif", 2, continuing("a.png"))
		ids = append(ids, dataset.CardID(name+".gif"))
	}
	servers := []*Server{open(t), open(t)}
	var choosing sync.WaitGroup
	for i, id := range ids {
		choosing.Go(func() {
			for _, choice := range []string{"reject", "keep", "reject"} {
				if state := stateOf(servers[i%2].call("choices", choice+"="+id)); slices.Contains(state.Rejected, id) != (choice == "reject") {
					t.Errorf("after %s=%s, the rejected are %q", choice, id, state.Rejected)
				}
				file := must(os.OpenFile("clips/rejected.txt", os.O_WRONLY|os.O_APPEND, 0))
				must(file.WriteString("# by hand\n"))
				file.Close()
			}
		})
	}
	choosing.Wait()
	text := string(must(os.ReadFile("clips/rejected.txt")))
	if len(stateOf(open(t).call("state", "")).Rejected) != len(ids) || strings.Count(text, "# by hand") != 3*len(ids) {
		t.Errorf("the list is %q", text)
	}
	if w := servers[0].call("choices", "reject=other.gif"); w.Code != http.StatusNotFound {
		t.Errorf("a name that is no clip's got %d", w.Code)
	}
}

func TestAPageIsSentOnlyWhatHasChanged(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"same", "gone", "remade"} {
		writeClip("clips/"+name+".gif", 2, continuing("a.png"))
	}
	srv := open(t)
	first := stateOf(srv.call("state", ""))
	must(0, os.Remove("clips/gone.gif"))
	writeClip("clips/remade.gif", 3, continuing("a.png"))
	for range 2 {
		srv.folder.latest = srv.folder.latest.next(t.Context(), must(srv.folder.latest.set.Reopen(t.Context())))
	}
	srv.folder.nextRead = time.Now().Add(time.Hour)
	news := stateOf(srv.call(fmt.Sprint("state?since=", first.Version), ""))
	if len(first.Cards) != 3 || len(news.Cards) != 1 || news.Cards[0].Seconds != 0.3 || !slices.Equal(news.Removed, []string{"gone.gif"}) {
		t.Errorf("got %+v", news)
	}
}
