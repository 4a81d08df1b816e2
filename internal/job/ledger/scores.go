package ledger

import (
	"slices"
	"time"
)

// A Score is a critic's answer about a clip, or with no critic, what the clip's pixels show.
// One with no output only says that the critic is the one in use.
type Score struct {
	Output   string    `json:"output,omitempty"`
	Stamp    string    `json:"stamp,omitempty"`
	Critic   string    `json:"critic,omitempty"`
	Score    *float64  `json:"score,omitempty"` // nil if the critic failed
	Fidelity *float64  `json:"fidelity,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Error    string    `json:"error,omitempty"`
	Flags    []string  `json:"flags,omitempty"`
	Pixels   string    `json:"pixels,omitempty"` // their digest
	Time     time.Time `json:"time"`
}

// NewScores starts this process's journal of scores.
func (l Ledger) NewScores() *Journal[Score] { return newJournal(l, "scores", latestScores) }

// Scores calls each with the latest score of each kind for each output and critic, the oldest first.
func (l Ledger) Scores(each func(Score)) error {
	var all []Score
	err := readJournals(l, "scores", func(s Score) { all = append(all, s) })
	for _, s := range latestScores(all) {
		each(s)
	}
	return err
}

func latestScores(scores []Score) []Score {
	type subject struct {
		output, critic          string
		score, fidelity, pixels bool
	}
	slices.SortStableFunc(scores, func(a, b Score) int { return b.Time.Compare(a.Time) })
	seen := map[subject]bool{}
	scores = slices.DeleteFunc(scores, func(s Score) bool {
		of := subject{s.Output, s.Critic, s.Score != nil, s.Fidelity != nil, s.Pixels != ""}
		outdated := seen[of]
		seen[of] = true
		return outdated
	})
	slices.Reverse(scores)
	return scores
}
