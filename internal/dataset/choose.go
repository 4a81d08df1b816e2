package dataset

import (
	"crypto/sha256"
	"slices"

	"cosmos/internal/sys/usage"
)

// A Choice narrows a set's finished clips.
type Choice struct {
	MinScore    *float64
	BestOfSeeds bool
	DropFlagged bool
}

// The reasons for which a clip is left out, besides its [Status].
const (
	rejected = "rejected"
	flagged  = "flagged"
	unscored = "not scored"
	lowScore = "below --min-score"
	notBest  = "beaten by another seed"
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
	leftOut = map[string]int{}
	for _, c := range s.Clips {
		switch {
		case c.Rejected:
			leftOut[rejected]++
		case c.Status != Finished:
			leftOut[string(c.Status)]++
		case choice.DropFlagged && (len(c.Flags) > 0 || c.pixels == ""):
			leftOut[flagged]++
		case byScore && c.Score == nil:
			leftOut[unscored]++
		case choice.MinScore != nil && *c.Score < *choice.MinScore:
			leftOut[lowScore]++
		default:
			chosen = append(chosen, c)
		}
	}
	if all := len(chosen); choice.BestOfSeeds {
		chosen = bestOfSeeds(chosen)
		if len(chosen) < all {
			leftOut[notBest] = all - len(chosen)
		}
	}
	return chosen, leftOut, nil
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
