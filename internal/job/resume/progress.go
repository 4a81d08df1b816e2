package resume

import (
	"fmt"

	"cosmos/internal/pipeline"
)

// Progress is the sampling that a job has behind it.
type Progress struct {
	Picture pipeline.Progress // text2world's first frame
	Clip    pipeline.Progress
	Refined string // the rewritten prompt that the sampling follows
}

// A Position says how many whole chunks, and steps of the next, lie behind a job.
// Both are 0 in text2world's first frame.
type Position struct {
	Chunks int `json:"chunks"`
	Steps  int `json:"steps"`
}

func (p Position) String() string {
	switch {
	case p == Position{}:
		return "in its first frame"
	case p.Chunks == 0:
		return fmt.Sprintf("after step %d", p.Steps)
	case p.Steps == 0:
		return fmt.Sprintf("after chunk %d", p.Chunks)
	}
	return fmt.Sprintf("after chunk %d and %d more steps", p.Chunks, p.Steps)
}

// Position returns nil if nothing is done.
func (p Progress) Position() *Position {
	at := Position{len(p.Clip.Chunks), p.Clip.Sampler.Step}
	if at == (Position{}) && len(p.Picture.Chunks) == 0 && p.Picture.Sampler.Step == 0 {
		return nil
	}
	return &at
}

// FinishedChunks leaves out the steps under way, which a failure may have spoilt.
func (p Progress) FinishedChunks() Progress {
	return Progress{pipeline.Progress{Chunks: p.Picture.Chunks}, pipeline.Progress{Chunks: p.Clip.Chunks, Actions: p.Clip.Actions}, p.Refined}
}

// A count says how many chunks of each stage are finished.
type count struct{ picture, clip int }

func (p Progress) count() count { return count{len(p.Picture.Chunks), len(p.Clip.Chunks)} }
