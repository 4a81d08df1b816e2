package report

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"html"
	"image"
	"image/jpeg"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"cosmos/internal/video/output"
)

// save writes an output that has a flat frame for each grey.
func save(t *testing.T, path string, greys ...uint8) string {
	t.Helper()
	w, err := output.Create(t.Context(), path, output.Options{FPS: 10})
	if err != nil {
		t.Fatal(err)
	}
	for _, g := range greys {
		_ = w.Add(&image.NRGBA{Pix: slices.Repeat([]byte{g, g, g, 255}, 512*64), Stride: 4 * 512, Rect: image.Rect(0, 0, 512, 64)})
	}
	if _, err := w.Commit(); err != nil {
		t.Fatal(err)
	}
	return path
}

func render(ctx context.Context, t *testing.T, path string, rows ...Row) string {
	t.Helper()
	if err := Write(ctx, path, rows); err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// find returns the first group of each match, as a browser would read it.
func find(page, pattern string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func want(t *testing.T, page, pattern string, texts ...string) {
	t.Helper()
	if got := find(page, pattern); !slices.Equal(got, texts) {
		t.Errorf("%s: got %q, want %q", pattern, got, texts)
	}
}

func TestFailuresComeFirst(t *testing.T) {
	t.Chdir(t.TempDir())
	page := render(t.Context(), t, "r.html",
		Row{ID: "a", Status: "done", Seed: 7, Total: 90 * time.Second, Stages: []Stage{{"t5", 0}, {"transformer", 1500 * time.Millisecond}, {"vae", 20 * time.Millisecond}}},
		Row{ID: "b", Status: "skipped"}, Row{ID: "c", Status: "blocked", Error: "gore"},
		Row{ID: "d", Status: "failed", Error: "no input", Total: time.Second}, Row{ID: "e", Status: "done"})
	want(t, page, `<h2>(.*?)<`, "1 failed", "1 blocked", "2 done", "1 skipped")
	want(t, page, `<h3>(.*?)<`, "d", "c", "a", "e", "b")
	want(t, page, `"error">(.*?)<`, "no input", "gore")
	want(t, page, `(seed 7.*?)</p>`, "seed 7 · <b>1m30s</b> · <small>transformer 1.5 s</small> · <small>vae 20 ms</small>")
	want(t, page, `<span>(.*?)<`, "1m31s in all")
}

func TestThumbnailsShowTheLastFrameOfWhatWasPublished(t *testing.T) {
	t.Chdir(t.TempDir())
	rows := []Row{
		{Status: "done", Output: save(t, "a.png", 40)},
		{Status: "done", Output: save(t, "b.gif", 0, 0, 120)},
		{Status: "done", Output: "gone.png"},
		{Status: "skipped", Output: save(t, "c/", 0, 200)},
		{Status: "blocked", Output: save(t, "earlier.png", 255)},
		{Status: "failed", Output: "earlier.png"},
	}
	page := render(t.Context(), t, "pages/r.html", rows...)
	var got []string
	for _, data := range find(page, `src="data:image/jpeg;base64,(.*?)"`) {
		file, _ := base64.StdEncoding.DecodeString(data)
		picture, err := jpeg.Decode(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		grey, _, _, _ := picture.At(0, 0).RGBA()
		got = append(got, fmt.Sprint(picture.Bounds().Size(), (grey>>8+5)/10*10))
	}
	if want := []string{"(256,32) 40", "(256,32) 120", "(256,32) 200"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	want(t, page, `"picture" href="(.*?)"`, "./../a.png", "./../b.gif", "./../gone.png", "./../c")
	want(t, page, `href="([^"]*)">No thumbnail`, "./../gone.png")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	page = render(ctx, t, "interrupted.html", rows...)
	want(t, page, `<h2>(.*?)<`, "1 failed", "1 blocked", "3 done", "1 skipped")
	want(t, page, `(<img)`)
}

func TestUsersTextStaysText(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	const text = `javascript:"'><script>a &amp; b #1?%41 門`
	page := render(t.Context(), t, "r.html", Row{ID: text, Status: "done", Prompt: text, Error: text, Output: text, Stages: []Stage{{text, 1}}})
	want(t, page, `(<script)`)
	want(t, page, `>(javascript[^<]*)<`, text, text, text, text, text+" 0 ms")

	base := &url.URL{Scheme: "file", Path: filepath.Join(folder, "r.html")}
	target, err := base.Parse(find(page, `"picture" href="(.*?)"`)[0])
	if err != nil || target.Scheme != "file" || target.Path != filepath.Join(folder, text) {
		t.Errorf("the link leads to %v: %v", target, err)
	}
}

func TestEveryJobIsListedPastTheLimitOnThumbnails(t *testing.T) {
	t.Chdir(t.TempDir())
	rows := slices.Repeat([]Row{{Status: "done", Output: "gone.png"}}, maxThumbnails+1)
	rows[maxThumbnails-1].Output, rows[maxThumbnails].Output = save(t, "a.png", 0), "a.png"
	page := render(t.Context(), t, "r.html", rows...)
	if cards, pictures := strings.Count(page, "<article>"), strings.Count(page, "<img"); cards != len(rows) || pictures != 1 {
		t.Errorf("%d cards and %d pictures, want %d and 1", cards, pictures, len(rows))
	}
	want(t, page, `<span>(.*?)<`, "Only the first 10000 outputs have thumbnails.")
}
