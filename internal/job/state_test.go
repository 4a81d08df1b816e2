package job

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/settings"
)

// A kill may leave the file as it was at any moment, or cut anywhere.
func TestFinishedChunksSurviveAKill(t *testing.T) {
	b, s := newBench(t), resolve(settings.Video2World, "{video: in.gif, cond-frames: 1, chunk-frames: 5, num-frames: 13, steps: 1}")
	var log []byte
	b.ticked = func() { log, _ = os.ReadFile(statePath(s.Output)) }
	r, j := b.open(s)
	must(r.Run(t.Context(), j, must(ReadInput(t.Context(), s)), b))
	want := must(os.ReadFile(s.Output))

	for size, chunks := range map[int]int{len(log): 3, len(log) - 1: 2, len(log) / 2: 1, 9: 0} {
		os.Remove(s.Output)
		write(statePath(s.Output), log[:size])
		var got Position
		if at := b.mustRun(s).Resumed; at != nil {
			got = *at
		}
		if got != (Position{Chunks: chunks}) || !bytes.Equal(must(os.ReadFile(s.Output)), want) || names("out/*") != "[out/a.gif]" {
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
	b.ticked = func() { os.Remove(statePath(s.Output)) }
	r, j := b.open(s)
	must(r.Run(t.Context(), j, must(ReadInput(t.Context(), s)), b))
	if !bytes.Equal(must(os.ReadFile(s.SaveLatents)), want) {
		t.Error("the latents differ")
	}
}

func TestStateOfFormat1IsReadWhole(t *testing.T) {
	p := decodeFormat1(must(os.ReadFile(filepath.Join(nntest.Testdata("released"), "square.state"))))
	if len(p.Picture.Chunks) != 1 || len(p.Clip.Chunks) != 1 {
		t.Fatalf("it is %v", p.position())
	}
	chunk, s := must(p.Clip.Chunks[0]()), p.Clip.Sampler
	size := len(chunk.Floats())
	if chunk.DType != tensor.F32 || chunk.Shape[0] != 3 || s.Step != 1 || len(s.X) != size || len(s.Previous) != size || len(s.Trend.Output) != size {
		t.Errorf("a chunk of %v has step %d, and %d, %d and %d values", chunk.Shape, s.Step, len(s.X), len(s.Previous), len(s.Trend.Output))
	}
}

func TestAJobBegunUnderOldDefaultsEndsUnderThem(t *testing.T) {
	b, s := newBench(t), resolve(settings.Video2World, "{video: in.gif, num-frames: 9, fps: 5}")
	s.Resample = true // as a default would
	r, j := b.open(s)
	old := j
	old.Settings = j.WithDefaults(1)
	a := r.newAttempt(old, must(ReadInput(t.Context(), old.Settings)), 1)
	must(0, r.generate(t.Context(), a, new(lastFrame)))

	resumed := b.mustRun(s).Resumed
	made, stored, err := readStored(s.Output)
	if err != nil || resumed == nil || stored.Resample || made.Provenance.Input != digest(a.input) {
		t.Errorf("it resumed %v, with resample %v (%v)", resumed, stored.Resample, err)
	}
	if review := r.Review(t.Context(), j); review.Action != Skip {
		t.Errorf("the next run would redo it for its %v", review.Differs)
	}
}
