package cosmos3_test

import (
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/job"
	"cosmos/internal/job/jobtest"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
)

// A gauge is an observer that notes the live heap as each chunk is about to be decoded.
type gauge struct {
	observer
	live []int
}

func (g *gauge) Begin(phase pipeline.Phase) {
	if phase.Stage != pipeline.DecodeStage {
		return
	}
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for what pools hold
	runtime.ReadMemStats(&stats)
	g.live = append(g.live, int(stats.HeapAlloc))
}

// longJob returns a job of some chunks, each of which adds 4 frames of 128x128.
func longJob(t *testing.T, kind string, chunks int) testCase {
	folder, actions := t.TempDir(), filepath.Join(t.TempDir(), "actions.csv")
	var frame strings.Builder
	err := errors.Join(png.Encode(&frame, image.NewGray(image.Rect(0, 0, 128, 128))), os.WriteFile(actions, []byte(strings.Repeat("0.5,1\n", 4*chunks)), 0o666))
	for i := range 4*chunks + 1 {
		err = errors.Join(err, os.WriteFile(fmt.Sprintf("%s/%d.png", folder, i), []byte(frame.String()), 0o666))
	}
	if err != nil {
		t.Fatal(err)
	}
	c := map[string]testCase{
		"transfer":   {"task": "transfer", "control": "depth=" + folder, "chunk-frames": 5, "width": 128, "height": 128},
		"action":     {"task": "action", "mode": "forward", "domain": "pusht", "horizon": 4, "actions": actions, "image": folder + "/0.png"},
		"init-video": {"task": "text2world", "init-video": folder, "chunk-frames": 5, "cond-frames": 1, "width": 128, "height": 128},
	}[kind]
	c["model"], c["prompt"], c["steps"], c["guidance-scale"] = "nano", "A robot.", 2, 1
	return c
}

func TestMemoryDoesNotGrowWithLength(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	readCases(t)
	const chunks, chunkBytes = 10, 2 * 8 * 8 * 5 * 4
	for _, kind := range []string{"transfer", "action", "init-video"} {
		t.Run(kind, func(t *testing.T) {
			s, err := longJob(t, kind, chunks).resolve(t)
			if err != nil {
				t.Fatal(err)
			}
			ctx, g := t.Context(), new(gauge)
			device, err := cpu.New(cpu.Options{Threads: 1}) // the runtime keeps a little of each goroutine
			if err == nil {
				_, err = jobtest.Run(ctx, job.Environment{Device: device, Precision: tensor.F32, Observer: g}, s)
			}
			live := g.live
			if err != nil || len(live) != chunks {
				t.Fatalf("%d chunks were decoded (%v)", len(live), err)
			}
			t.Log("live bytes at each chunk:", live)
			var added []int
			for i := range chunks - 1 {
				added = append(added, live[i+1]-live[i])
			}
			// What is kept grows at every chunk, while the output and the runtime take more only now and then.
			slices.Sort(added)
			if each := added[len(added)/4]; each > chunkBytes/2 {
				t.Errorf("each chunk adds %d bytes, and its latents are %d", each, chunkBytes)
			}
		})
	}
}
