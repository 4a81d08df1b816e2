package job

import (
	"bytes"
	"os"
	"testing"

	"cosmos/internal/job/input"
	"cosmos/internal/job/resume"
	"cosmos/internal/settings"
)

// A kill may leave the file as it was at any moment, or cut anywhere.
func TestFinishedChunksSurviveAKill(t *testing.T) {
	b, s := newBench(t), resolve(settings.Video2World, "{video: in.gif, cond-frames: 1, chunk-frames: 5, num-frames: 13, steps: 1}")
	var log []byte
	b.ticked = func() { log, _ = os.ReadFile(resume.Path(s.Output)) }
	must(0, b.do(Request{Job: First(s), Remake: true}).Err)
	want := must(os.ReadFile(s.Output))

	for size, chunks := range map[int]int{len(log): 3, len(log) - 1: 2, len(log) / 2: 1, 9: 0} {
		os.Remove(s.Output)
		write(resume.Path(s.Output), log[:size])
		var got resume.Position
		if at := b.mustRun(s).Resumed; at != nil {
			got = *at
		}
		if got != (resume.Position{Chunks: chunks}) || !bytes.Equal(must(os.ReadFile(s.Output)), want) || names("out/*") != "[out/a.gif]" {
			t.Errorf("with %d of %d bytes, it resumed %v and left %s", size, len(log), got, names("out/*"))
		}
	}
}

// Finished chunks are only on the disk, so they must outlast their file's name.
func TestTheStateMayBeDeletedWhileAJobRuns(t *testing.T) {
	b := newBench(t)
	s := resolve(settings.Video2World, "{video: in.gif, cond-frames: 1, chunk-frames: 5, num-frames: 13, steps: 1, save-latents: l.safetensors}")
	b.mustRun(s)
	want := must(os.ReadFile(s.SaveLatents))
	os.Remove(s.SaveLatents)
	b.ticked = func() { os.Remove(resume.Path(s.Output)) }
	must(0, b.do(Request{Job: First(s), Remake: true}).Err)
	if !bytes.Equal(must(os.ReadFile(s.SaveLatents)), want) {
		t.Error("the latents differ")
	}
}

func TestAJobBegunUnderOldDefaultsEndsUnderThem(t *testing.T) {
	b, s := newBench(t), resolve(settings.Video2World, "{video: in.gif, num-frames: 9, fps: 5}")
	s.Resample = true // as a default would
	r, j := b.open(s)
	old := j
	old.Settings = j.WithDefaults(1)
	a := r.newAttempt(old, must(input.ReadOne(t.Context(), old.Settings)), 1)
	must(0, r.generate(t.Context(), a, new(lastFrame)))

	resumed := b.mustRun(s).Resumed
	made, stored, err := readStored(s.Output)
	if err != nil || resumed == nil || stored.Resample || made.Provenance.Input != a.input.Digest() {
		t.Errorf("it resumed %v, with resample %v (%v)", resumed, stored.Resample, err)
	}
	if got := b.review(Request{Job: First(s)}); got != "finished []" {
		t.Errorf("the next run finds it %s", got)
	}
}
