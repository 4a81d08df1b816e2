package dataset

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cosmos/internal/dataset/report"
	"cosmos/internal/job/input"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/paths"
	"cosmos/internal/video"
)

// WritePage writes the page on which the clips are watched and rejected, as a file that links to them.
func (s *Set) WritePage(path string) error {
	folder, own := paths.Real(filepath.Dir(path)), filepath.Join(s.root, ledger.RejectsName)
	snapshot := &report.Snapshot{
		State: report.State{Critic: s.Critic, Warnings: slices.Clone(s.Warnings)},
		Key:   shortDigest(s.root), Written: time.Now().UnixMilli(), Link: report.Link(folder, own),
	}
	snapshot.Cards = s.Cards(func(_ *Clip, part Part) (file, preview string) {
		if part.File != "" {
			file = report.Link(folder, part.File)
		}
		return file, ""
	})
	lines, err := ledger.ReadRejects(own) // before the others, so that a line which has come since the set was read still counts
	if err != nil {
		return err
	}
	for _, text := range lines {
		line := report.Line{Text: text}
		for _, reading := range ledger.Readings(s.root, text) {
			if name, inside := s.nameOf(reading); inside && s.Find(name) != nil && !slices.Contains(line.Cards, CardID(name)) {
				line.Cards = append(line.Cards, CardID(name))
			}
		}
		snapshot.Lines, snapshot.Rejected = append(snapshot.Lines, line), append(snapshot.Rejected, line.Cards...)
	}
	for i, c := range s.Clips {
		lists, _ := s.rejects.By(filepath.Join(s.root, c.Name)) // they have been read
		for _, list := range slices.DeleteFunc(slices.Clone(lists), func(list string) bool { return list == own }) {
			name, _ := filepath.Rel(s.root, list) // both are full paths
			snapshot.Cards[i].RejectedBy, snapshot.Rejected = append(snapshot.Cards[i].RejectedBy, name), append(snapshot.Rejected, CardID(c.Name))
		}
	}
	return report.Gallery{Title: s.Title(), Snapshot: snapshot}.Write(path)
}

// Title is the last name of the set's folder.
func (s *Set) Title() string { return filepath.Base(s.root) }

// CardID spells a clip's name so that any bytes in it survive JSON, and a URL's query gives it back.
func CardID(name string) string { return url.QueryEscape(name) }

func shortDigest(parts ...any) string { return ledger.Digest(fmt.Appendln(nil, parts...))[:12] }

// A Linker returns the addresses of a part's file and of its preview. Either may be empty.
type Linker func(*Clip, Part) (file, preview string)

// Cards returns one for each clip, in order.
func (s *Set) Cards(link Linker) []report.Card {
	cards, rates := make([]report.Card, len(s.Clips)), frameRates{}
	for i, c := range s.Clips {
		j := c.described()
		card := report.Card{
			ID: CardID(c.Name), Name: c.Name, Episode: episodeOf(j), Recording: shortDigest(episodeOf(j), j.File, j.Start, j.Controls),
			Status: string(c.Status), Error: cmp.Or(c.Why, c.Error), Prompt: j.Prompt, Seed: j.Seed, Notes: j.Notes,
			Score: c.Score, Fidelity: c.Fidelity, Reason: c.Reason, Flags: c.Flags, DuplicateOf: c.DuplicateOf,
		}
		if line := ledger.RejectLine(c.Name); line != c.Name {
			card.Line = line
		}
		if j.Episode != nil {
			card.Camera = j.Episode.Camera
		}
		if j.File == "" && j.Controls == nil {
			card.Recording = shortDigest(j.Prompt)
		}
		var moment []any
		for _, part := range s.Parts(c) {
			file, preview := link(c, part)
			switch view := part.view(file, preview, rates); {
			case part.Index == 0:
				card.View = &view
			case view.Forms != nil || !part.reference.Computed():
				card.References, moment = append(card.References, view), append(moment, part.reference.Start, part.reference.Resample)
			}
		}
		if m := c.made; m != nil {
			card.Moment, card.Variant = shortDigest(moment, m.frames, m.fps), shortDigest(m.variant)
			if m.frames > 1 && m.fps > 0 {
				card.Seconds = float64(m.frames) / m.fps
			}
		}
		cards[i] = card
	}
	return cards
}

// view puts the file first if a browser can be expected to play it in step, and otherwise the preview.
func (p Part) view(file, preview string, rates frameRates) report.View {
	r, view := p.reference, report.View{}
	ending := strings.ToLower(filepath.Ext(p.File))
	animation := ending == ".gif" || ending == ".apng"
	original := report.Form{URL: file, Picture: animation || video.NamesPicture(p.File)}
	if p.Index > 0 {
		view.Label = label(r)
	}
	if p.Index > 0 && !original.Picture && file != "" {
		original.Start, original.End, original.Speed = r.Start, r.End, rates.speed(r)
	}
	view.Forms = []report.Form{original, {URL: preview, Picture: p.Still(), Preview: true}}
	if animation || p.File != r.Path || r.End > 0 || r.Control.Kind == "depth" {
		slices.Reverse(view.Forms)
	}
	if view.Forms = slices.DeleteFunc(view.Forms, func(f report.Form) bool { return f.URL == "" }); len(view.Forms) == 0 {
		view.Forms = nil
	}
	return view
}

func label(r input.Reference) string {
	text := cmp.Or(r.Control.Kind, "source")
	if r.Start > 0 {
		text += fmt.Sprintf(", from %.2f s of its file", r.Start)
	}
	return text
}

// frameRates has that of each file, or 0 if its header does not say.
type frameRates map[string]float64

// speed is 0 unless the job took every frame of a video that has another rate.
func (rates frameRates) speed(r input.Reference) float64 {
	if r.Resample {
		return 0
	}
	if _, known := rates[r.Path]; !known {
		header, _ := video.ReadHeader(r.Path)
		rates[r.Path] = header.Rate
	}
	if rate := rates[r.Path]; rate > 0 && rate != r.FPS {
		return r.FPS / rate
	}
	return 0
}
