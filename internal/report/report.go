// Package report shows a batch's results as one HTML page, which has its thumbnails
// inside, runs no script and loads nothing.
package report

import (
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"cosmos/internal/atomicfile"
)

// A Row is one job.
type Row struct {
	ID     string
	Status string // done, skipped, failed or blocked
	Prompt string
	Output string // a path that this process can open; read only if the job is done or skipped
	Error  string
	Seed   int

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

// Write publishes the page at path. It makes the thumbnails from the outputs. If ctx ends,
// it goes without those that are left, so that an interrupted batch still gets its page.
func Write(ctx context.Context, path string, rows []Row) error {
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
			c.Link = link(folder, c.Output)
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
	return atomicfile.Write(path, func(w io.Writer) error { return layout.Execute(w, p) })
}

// order puts first what needs attention.
var order = []string{"failed", "blocked", "done", "skipped"}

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

// link returns the way from the page to an output, so that the two can be moved together.
func link(folder, output string) string {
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

//go:embed page.html
var source string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{"brief": brief}).Parse(source))
