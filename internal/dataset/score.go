package dataset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"cosmos/internal/dataset/critic"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// A Rating is what cosmos score has found of a clip.
type Rating struct {
	Score  *float64 // nil if the set's critic has given none
	Reason string
	Error  string // why the last try gave none

	Fidelity    *float64 // nil unless the clip is restyled, and has been compared with its source
	Flags       []string
	DuplicateOf string // the name of the first usable clip with the same pixels

	pixels string // their digest; empty until the clip has been looked at
}

const duplicate = "duplicate"

// addScores gives the clips the scores of one critic, since those of two cannot be compared.
func (s *Set) addScores(wanted string) error {
	byName := map[string]*Clip{}
	for _, c := range s.Clips {
		byName[c.Name] = c
	}
	lastUsed, scores := map[string]time.Time{}, map[*Clip][]ledger.Score{}
	for _, l := range s.ledgers {
		err := l.Scores(func(score ledger.Score) {
			name, _ := s.nameOf(filepath.Join(l.Folder, score.Output))
			c := byName[name]
			applies := c != nil && c.made != nil && c.made.stamp == score.Stamp
			if applies {
				scores[c] = append(scores[c], score)
			}
			if score.Critic != "" && (applies || l.Folder == s.root) && score.Time.After(lastUsed[score.Critic]) {
				lastUsed[score.Critic] = score.Time
			}
		})
		if err != nil {
			return err
		}
	}
	s.Critics = slices.SortedFunc(maps.Keys(lastUsed), func(a, b string) int { return lastUsed[b].Compare(lastUsed[a]) })
	s.Critic = wanted
	if wanted == "" && len(s.Critics) > 0 {
		s.Critic = s.Critics[0]
	}
	originals := map[string]string{}
	for _, c := range s.Clips {
		for _, score := range scores[c] {
			if score.Critic == "" || score.Critic == s.Critic {
				c.take(score)
			}
		}
		c.findOriginal(originals)
	}
	return nil
}

// CheckCritic returns a usage error if the critic that was asked for has scored nothing here.
func (s *Set) CheckCritic() error {
	if s.Critic == "" || slices.Contains(s.Critics, s.Critic) {
		return nil
	}
	return usage.Errorf("--critic-name %.80q has scored nothing in %s; its critics are %q", s.Critic, s.Folder, s.Critics)
}

// take adds a ledger's entry to the rating. A failure never displaces a score.
func (r *Rating) take(score ledger.Score) {
	switch {
	case score.Pixels != "":
		r.pixels, r.Flags, r.Error = score.Pixels, slices.Concat(score.Flags, r.fidelityFlags()), ""
	case score.Fidelity != nil:
		r.Fidelity, r.Error = score.Fidelity, ""
		r.Flags = append(slices.DeleteFunc(r.Flags, func(flag string) bool { return flag == critic.Strayed }), r.fidelityFlags()...)
	case score.Score != nil:
		r.Score, r.Reason, r.Error = score.Score, score.Reason, ""
	case r.Score == nil:
		r.Error = score.Error
	}
}

func (r *Rating) fidelityFlags() []string {
	if r.Fidelity != nil && *r.Fidelity < critic.StrayedBelow {
		return []string{critic.Strayed}
	}
	return nil
}

// findOriginal flags a clip whose pixels are among those seen so far, or else adds them.
func (c *Clip) findOriginal(originals map[string]string) {
	if c.pixels == "" || !c.usable() || c.DuplicateOf != "" {
		return
	}
	originals[c.pixels] = cmp.Or(originals[c.pixels], c.Name)
	if originals[c.pixels] != c.Name {
		c.DuplicateOf, c.Flags = originals[c.pixels], append(slices.Clip(c.Flags), duplicate)
	}
}

// A Scoring is one run of cosmos score.
type Scoring struct {
	Critic  critic.Critic // may be nil; if not, the set was opened for it
	Shard   settings.Part
	Workers int
	// Report is called with each clip, one at a time. fresh is false if an earlier run had done it.
	Report func(c *Clip, fresh bool, err error) error
}

// toScore returns a shard's usable clips. The others count too, so a clip stays in its shard while its batch runs.
func (s *Set) toScore(shard settings.Part) (clips []*Clip) {
	for i, c := range s.Clips {
		if i%max(shard.Count, 1) == shard.Index && c.usable() {
			clips = append(clips, c)
		}
	}
	return clips
}

func (run Scoring) needs(c *Clip) bool {
	return c.pixels == "" || run.Critic != nil && c.Score == nil || c.awaitsFidelity()
}

// Unscored counts the clips that a run has work for.
func (s *Set) Unscored(run Scoring) int {
	return len(slices.DeleteFunc(s.toScore(run.Shard), func(c *Clip) bool { return !run.needs(c) }))
}

// Score looks at each clip of a shard, and asks the critic, unless that has been done. Each answer is in the ledger
// before it is reported. A clip's failure stops nothing, but makes Score return an error at the end.
func (s *Set) Score(ctx context.Context, run Scoring) error {
	journal := ledger.Ledger{Folder: s.root}.NewScores()
	defer journal.Close()
	if run.Critic != nil && (len(s.Critics) == 0 || s.Critics[0] != s.Critic) {
		if err := journal.Add(ledger.Score{Critic: s.Critic, Time: time.Now()}); err != nil {
			return usage.Errorf("cannot keep scores in %s: %w", s.Folder, err)
		}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	originals := map[string]string{}
	for _, c := range s.Clips {
		c.findOriginal(originals)
	}

	var reporting sync.Mutex
	var failed int
	clips := s.toScore(run.Shard)
	inParallel(ctx, clips, run.Workers, func(c *Clip) {
		enter := func(score ledger.Score) {
			score.Output, score.Stamp, score.Time = c.Name, c.made.stamp, time.Now()
			if err := journal.Add(score); err != nil {
				stop(fmt.Errorf("cannot keep scores in %s: %w", s.Folder, err))
			}
			c.take(score)
		}
		var err error
		fresh := run.needs(c)
		if fresh {
			err = s.rate(ctx, c, run.Critic, enter)
		}
		if ctx.Err() != nil {
			return
		}
		reporting.Lock()
		defer reporting.Unlock()
		if err != nil {
			enter(ledger.Score{Critic: s.Critic, Error: err.Error()})
			failed++
		}
		c.findOriginal(originals)
		if err := run.Report(c, fresh, err); err != nil {
			stop(err)
		}
	})
	if err := context.Cause(ctx); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d of %d clips could not be scored; run the command again to retry them", failed, len(clips))
}

func (s *Set) rate(ctx context.Context, c *Clip, judge critic.Critic, enter func(ledger.Score)) error {
	path := s.Path(c.Name)
	if strings.HasPrefix(path, "-") { // a critic may pass it on to a program
		path = "./" + path
	}
	sample, err := critic.Look(ctx, path, c.made.frames, c.made.contextFrames)
	if err != nil {
		return err
	}
	if c.pixels == "" {
		enter(ledger.Score{Pixels: sample.Digest, Flags: sample.Flags})
	}
	if c.awaitsFidelity() {
		fidelity, err := s.fidelity(ctx, c)
		if err != nil {
			return err
		}
		enter(ledger.Score{Fidelity: &fidelity})
	}
	if judge == nil || c.Score != nil {
		return nil
	}
	source, err := s.sourceFrames(ctx, c, sample)
	if err != nil {
		return err
	}
	j := c.described()
	verdict, err := judge.Rate(ctx, critic.Request{Output: path, Prompt: j.Prompt, Input: j.Input, Seed: j.Seed, Frames: sample.Frames, Source: source})
	if err == nil {
		enter(ledger.Score{Critic: s.Critic, Score: &verdict.Score, Reason: verdict.Reason})
	}
	return err
}
