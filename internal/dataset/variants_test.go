package dataset

import (
	"fmt"
	"testing"

	"cosmos/internal/job/ledger"
)

func TestAGroupsVariantIsChosenWhole(t *testing.T) {
	t.Chdir(t.TempDir())
	var jobs []ledger.Job
	for _, camera := range []string{"front", "left"} {
		for seed := range 4 {
			id := fmt.Sprint(camera, "-s", seed)
			jobs = append(jobs, ledger.Job{Output: id + ".gif", ID: id, Episode: &ledger.Episode{ID: camera, Name: camera, Group: "scene"}})
			if id != "left-s0" {
				makeClip("clips/"+id+".gif", "rain")
			}
		}
	}
	enter(jobs...)
	write("clips/rejected.txt", "front-s1.gif")
	s := must(Open(t.Context(), "clips", Options{}))
	for i, score := range []float64{9, 9, 8, 5, 9, 9, 1, 4} {
		s.Clips[i].Score = &score
	}
	for best, want := range map[bool]string{
		false: "[front-s2.gif front-s3.gif left-s2.gif left-s3.gif] map[pending:1 rejected:1 with another clip of their --group:2]",
		true:  "[front-s3.gif left-s3.gif] map[beaten by another seed:2 pending:1 rejected:1 with another clip of their --group:2]",
	} {
		chosen, leftOut, err := s.Choose(Choice{BestOfSeeds: best})
		var names []string
		for _, c := range chosen {
			names = append(names, c.Name)
		}
		if got := fmt.Sprint(names, leftOut); got != want || err != nil {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}
