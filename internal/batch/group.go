package batch

import (
	"cmp"
	"fmt"
	"regexp"

	"cosmos/internal/batch/episode"
	"cosmos/internal/sys/usage"
)

// A walk calls each with a folder's episodes.
type walk func(each func(episode.Episode) error) error

// groups are the episodes whose paths give a pattern the same match, or the same first part in parentheses.
type groups struct {
	pattern        *regexp.Regexp             // nil if there are none
	leads          map[string]episode.Episode // the first of each that has a caption of the user's, or else any
	grouped, alone int
}

func findGroups(pattern string, walk walk) (g groups, err error) {
	const example = `as in --group '^[^/]+' for each top folder, or --group '(.*)_[a-z]+\.mp4' for names that differ in their last word`
	if pattern == "" {
		return g, nil
	}
	if g.pattern, err = regexp.Compile(pattern); err != nil {
		return g, usage.Errorf("--group takes a regular expression, %s (%w)", example, err)
	}
	g.leads = map[string]episode.Episode{}
	var first string
	err = walk(func(e episode.Episode) error {
		first = cmp.Or(first, e.Name)
		group := g.of(e)
		if group == "" {
			g.alone++
			return nil
		}
		g.grouped++
		if lead, known := g.leads[group]; !known || !lead.Captioned && (e.Captioned || lead.Caption == "" && lead.CaptionErr == nil) {
			g.leads[group] = e
		}
		return nil
	})
	if err == nil && g.grouped == 0 && g.alone > 0 {
		err = usage.Errorf("--group %.80q matches no episode's path, such as %s; it is a regular expression, %s", pattern, first, example)
	}
	return g, err
}

// of returns the name of an episode's group, or "" if it has none.
func (g groups) of(e episode.Episode) string {
	if g.pattern == nil {
		return ""
	}
	match := g.pattern.FindStringSubmatch(e.Name)
	if match == nil {
		return ""
	}
	return match[min(1, len(match)-1)]
}

// lead returns the episode whose caption an episode takes.
func (g groups) lead(e episode.Episode) episode.Episode {
	if lead, ok := g.leads[g.of(e)]; ok {
		return lead
	}
	return e
}

func (g groups) remarks() []string {
	if g.pattern == nil {
		return nil
	}
	return []string{fmt.Sprintf("--group puts %d episodes in %d groups, and leaves %d alone", g.grouped, len(g.leads), g.alone)}
}
