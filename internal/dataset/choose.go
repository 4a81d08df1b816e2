package dataset

import (
	"crypto/sha256"
	"slices"

	"cosmos/internal/job"
	"cosmos/internal/sys/usage"
)

// A Choice narrows a set's finished clips.
type Choice struct {
	MinScore    *float64
	MinFidelity *float64 // which only restyled clips have to reach
	BestOfSeeds bool
	DropFlagged bool
}

// The reasons for which a clip is left out, besides its status.
const (
	rejected    = "rejected"
	flagged     = "flagged"
	unscored    = "not scored"
	lowScore    = "below --min-score"
	notCompared = "not compared with a source"
	lowFidelity = "below --min-fidelity"
	notBest     = "beaten by another seed"
)

// Choose returns the chosen clips in order, and counts the others by the reason.
func (s *Set) Choose(choice Choice) (chosen []*Clip, leftOut map[string]int, err error) {
	byScore := choice.MinScore != nil || choice.BestOfSeeds
	if byScore && !slices.ContainsFunc(s.Clips, func(c *Clip) bool { return c.Score != nil }) {
		return nil, nil, usage.Errorf("no clip in %s has a score; run cosmos score with --critic-url or --critic-cmd first", s.Folder)
	}
	if choice.DropFlagged && slices.ContainsFunc(s.Clips, func(c *Clip) bool { return c.usable() && c.pixels == "" && c.Error == "" }) {
		return nil, nil, usage.Errorf("--drop-flagged needs every clip to have been looked at; run cosmos score %s first", s.Folder)
	}
	if choice.MinFidelity != nil {
		if err := s.checkFidelities(); err != nil {
			return nil, nil, err
		}
	}
	leftOut = map[string]int{}
	for _, c := range s.Clips {
		switch {
		case c.Rejected:
			leftOut[rejected]++
		case c.Status != job.Finished:
			leftOut[string(c.Status)]++
		case choice.DropFlagged && (len(c.Flags) > 0 || c.pixels == ""):
			leftOut[flagged]++
		case choice.MinFidelity != nil && c.made.restyled && c.Fidelity == nil:
			leftOut[notCompared]++
		case choice.MinFidelity != nil && c.made.restyled && *c.Fidelity < *choice.MinFidelity:
			leftOut[lowFidelity]++
		case byScore && c.Score == nil:
			leftOut[unscored]++
		case choice.MinScore != nil && *c.Score < *choice.MinScore:
			leftOut[lowScore]++
		default:
			chosen = append(chosen, c)
		}
	}
	chosen = s.wholeGroups(chosen, choice.BestOfSeeds, leftOut)
	if all := len(chosen); choice.BestOfSeeds {
		chosen = bestOfSeeds(chosen)
		if len(chosen) < all {
			leftOut[notBest] += all - len(chosen)
		}
	}
	return chosen, leftOut, nil
}

func (s *Set) checkFidelities() error {
	switch {
	case slices.ContainsFunc(s.Clips, func(c *Clip) bool { return c.usable() && c.Error == "" && c.awaitsFidelity() }):
		return usage.Errorf("--min-fidelity needs every restyled clip to have been compared with its source; run cosmos score %s first", s.Folder)
	case !slices.ContainsFunc(s.Clips, func(c *Clip) bool { return c.Fidelity != nil }):
		return usage.Errorf("no clip in %s has a fidelity, which needs the video or the control that it was restyled from; leave out --min-fidelity", s.Folder)
	}
	return nil
}

// bestOfSeeds keeps the first of those that tie.
func bestOfSeeds(clips []*Clip) []*Clip {
	type rivals struct {
		episode string
		variant [sha256.Size]byte
	}
	of := func(c *Clip) rivals { return rivals{episodeOf(c.described()), c.made.variant} }
	best := map[rivals]*Clip{}
	for _, c := range clips {
		if other := best[of(c)]; other == nil || *c.Score > *other.Score {
			best[of(c)] = c
		}
	}
	return slices.DeleteFunc(clips, func(c *Clip) bool { return best[of(c)] != c })
}
