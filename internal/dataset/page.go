package dataset

import (
	"cmp"
	"path/filepath"
	"slices"

	"cosmos/internal/dataset/report"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/paths"
	"cosmos/internal/video"
	"cosmos/internal/video/output"
)

// WritePage writes the page on which the clips are watched and rejected.
func (s *Set) WritePage(path string) error {
	page := paths.Real(filepath.Dir(path))
	g := report.Gallery{Title: filepath.Base(s.root), Critic: s.Critic}
	type source struct {
		episode, file string
		start         float64
	}
	groups, rejectable := map[source]int{}, map[string]bool{}
	for _, c := range s.Clips {
		j := c.described()
		key := source{episodeOf(j), j.File, j.Start}
		if _, known := groups[key]; !known {
			groups[key] = len(g.Sources)
			g.Sources = append(g.Sources, sourceOf(j, page))
		}
		card := report.Card{
			Name: c.Name, Source: groups[key], Status: string(c.Status), Prompt: j.Prompt, Seed: j.Seed, Notes: j.Notes, Rejected: c.Rejected,
			Error: cmp.Or(c.Why, c.Error), Score: c.Score, Reason: c.Reason, Flags: c.Flags, DuplicateOf: c.DuplicateOf,
		}
		file := filepath.Join(s.root, c.Name)
		if c.made != nil {
			card.Link, card.ContextTimes = report.Link(page, output.Poster(file, c.made.frames)), c.made.inputTimes
		}
		g.Cards, rejectable[file] = append(g.Cards, card), true
	}
	lines, err := ledger.ReadRejects(s.Path(ledger.RejectsName))
	if err != nil {
		return err
	}
	g.OtherRejects = slices.DeleteFunc(lines, func(line string) bool {
		return slices.ContainsFunc(ledger.Readings(s.root, line), func(file string) bool { return rejectable[file] })
	})
	return g.Write(path)
}

func sourceOf(j ledger.Job, page string) report.Source {
	source := report.Source{Name: episodeOf(j), Start: j.Start, End: j.End}
	if j.Episode != nil {
		source.Camera = j.Episode.Camera
	}
	if j.Input != "" && j.File != "" && (video.NamesMovie(j.File) || video.NamesPicture(j.File)) {
		source.Link = report.Link(page, j.File)
	}
	return source
}
