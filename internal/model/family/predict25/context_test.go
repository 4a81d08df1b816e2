package predict25

import (
	"slices"
	"testing"

	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
)

func TestARunThatStartsLateKeepsItsContextClean(t *testing.T) {
	plan, err := scheduler.New(scheduler.Spec{Sampler: "unipc", Schedule: "flow-nvidia", Steps: 10, Strength: 0.5})
	if err != nil {
		t.Fatal(err)
	}
	c := family.Chunk{Clean: []float32{1, 2}, Noise: []float32{-3, 5}, Plan: plan}
	c.Sampler.Steps = 10
	if got := contextEstimate(c); !slices.Equal(got, c.Clean) {
		t.Errorf("got %v", got)
	}
}
