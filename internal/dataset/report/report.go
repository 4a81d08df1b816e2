// Package report writes web pages that need no server. That of a batch has its thumbnails inside, runs
// no script and loads nothing. A [Gallery] plays a folder's clips.
package report

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

// A Row is one job.
type Row struct {
	ID     string
	Status string // done, skipped, failed, blocked or rejected
	Prompt string
	Output string // a path that this process can open; read only if the job is done or skipped
	Error  string
	Seed   int

	Warnings []string

	Total  time.Duration // 0 if the job did not run
	Stages []Stage
}

// A Stage is a part of a job's time.
type Stage struct {
	Name string
	Time time.Duration
}

// published reports whether Output is this job's. Under a failed job's name may lie an earlier run's file.
func (r *Row) published() bool { return r.Status == "done" || r.Status == "skipped" }

// Check returns a usage error if the page could not be written at path, or would replace a file that is no such page.
// flag is the one that named it.
func Check(flag, path string) error {
	if ending := strings.ToLower(filepath.Ext(path)); ending != ".html" && ending != ".htm" {
		return usage.Errorf("%s %s is a web page; end its name in .html", flag, path)
	}
	if err := atomicfile.Check(path); err != nil {
		return err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	defer file.Close()
	if start, err := io.ReadAll(io.LimitReader(file, 1024)); err != nil || len(start) > 0 && !ourTitle.Match(start) {
		return usage.Errorf("%s %s is not a report that cosmos wrote, and would be lost; move it, or choose another path", flag, path)
	}
	return nil
}

var ourTitle = regexp.MustCompile("<title>cosmos (batch|report): ")

// Write publishes the page at path. It makes the thumbnails from the outputs. If ctx ends,
// it goes without those that are left, so that an interrupted batch still gets its page.
func Write(ctx context.Context, path string, rows []Row) error {
	if err := Check("--report", path); err != nil {
		return err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	p := page{Jobs: len(rows), MaxThumbnails: maxThumbnails}
	byStatus := map[string][]*card{}
	var pictured []*card
	for i := range rows {
		c := &card{Row: &rows[i]}
		if c.published() {
			c.Link = Link(folder, c.Output)
			pictured = append(pictured, c)
		}
		byStatus[c.Status] = append(byStatus[c.Status], c)
		p.Total += c.Total
	}
	p.Capped = len(pictured) > maxThumbnails
	addThumbnails(ctx, pictured[:min(len(pictured), maxThumbnails)])

	for status, cards := range byStatus {
		p.Sections = append(p.Sections, section{status, len(cards), slices.Collect(slices.Chunk(cards, groupSize))})
	}
	slices.SortFunc(p.Sections, func(a, b section) int { return slices.Index(order, a.Status) - slices.Index(order, b.Status) })
	return atomicfile.Save(path, func(w io.Writer) error { return layout.Execute(w, p) })
}

// order puts first what needs attention.
var order = []string{"failed", "blocked", "done", "skipped", "rejected"}

// groupSize is how many cards a browser lays out at a time. It fills rows of 1 to 6, 8 and 10.
const groupSize = 120

type page struct {
	Jobs          int
	Total         time.Duration
	Sections      []section
	Capped        bool
	MaxThumbnails int
}

type section struct {
	Status string
	Jobs   int
	Groups [][]*card
}

type card struct {
	*Row
	Link      string
	Thumbnail template.URL
}

// Link returns the way from a page's folder to an output, so that the two can be moved together.
func Link(folder, output string) string {
	full, _ := filepath.Abs(output) // the working directory is known: it gave folder
	relative, _ := filepath.Rel(folder, full)
	return (&url.URL{Path: "./" + relative}).EscapedPath()
}

func brief(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// hideHome writes ~ for the home folder, since a page is made to be shared.
func hideHome(text string) string {
	if home, _ := os.UserHomeDir(); len(home) > 1 {
		return strings.ReplaceAll(text, filepath.Clean(home)+"/", "~/")
	}
	return text
}

//go:embed page.html
var source string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{"brief": brief, "hideHome": hideHome}).Parse(source))
