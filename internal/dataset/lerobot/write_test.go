package lerobot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/video"
)

// flatClip writes a video of one colour.
func flatClip(t *testing.T, size image.Point, frames int, colour ...byte) Clip {
	path := filepath.Join(t.TempDir(), "clip.mp4")
	frame := bytes.Repeat(append(colour, 255), size.X*size.Y)
	must(0, Encode(t.Context(), path, size, 30, Fine, func(add func([]byte) error) (err error) {
		for range frames {
			err = errors.Join(err, add(frame))
		}
		return err
	}))
	return Clip{Selection: video.Selection{Path: path, FPS: 30}, Copy: func(w io.Writer) error {
		_, err := w.Write(must(os.ReadFile(path)))
		return err
	}}
}

func write(t *testing.T, items ...Item) (fixture, error) {
	folder := filepath.Join(t.TempDir(), "set")
	return fixture(folder), Write(t.Context(), folder, items, func(int) {})
}

// wantColours checks each frame of an episode's video.
func wantColours(t *testing.T, d *DataSet, episode int, camera string, want func(frame int) []int) {
	t.Helper()
	e := d.Episodes[episode]
	frames := must(video.Selection{Path: d.path(must(d.View(e, camera)).File), FPS: 30}.Open(t.Context()))
	defer frames.Close()
	err := frames.Read(t.Context(), frames.Indices(0, frames.Len()), func(n int, frame *image.NRGBA) error {
		if frame.Rect.Size() != image.Pt(64, 64) || !slices.EqualFunc(frame.Pix[:3], want(n), func(got byte, want int) bool { return max(int(got)-want, want-int(got)) < 6 }) {
			return fmt.Errorf("frame %d is %v, of %v", n, frame.Pix[:3], frame.Rect.Size())
		}
		return nil
	})
	if err != nil || frames.Len() != e.Length {
		t.Errorf("%s of episode %d has %d of %d frames (%v)", camera, episode, frames.Len(), e.Length, err)
	}
}

func TestAVariantKeepsItsSourcesRowsAndOtherCameras(t *testing.T) {
	needFFmpeg(t)
	same, larger := flatClip(t, image.Pt(64, 64), 16, 200, 100, 0), flatClip(t, image.Pt(96, 80), 7, 0, 50, 250)
	for _, name := range []string{v2, v3, pictures} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := copyOf(t, name).open()
			set := must(write(t,
				Item{Set: source, Episode: source.Episodes[1], From: 3, Length: 7, Clips: map[string]Clip{front: larger}},
				Item{Set: source, Episode: source.Episodes[2], Clips: map[string]Clip{front: same}, Origin: Origin{Prompt: "at dusk"}}))
			d, r := set.open(), new(Reader)
			defer r.Close()
			numbers := func(episode int, name string) string {
				return fmt.Sprint(must(r.column(d, d.Episodes[episode], name)).numbers())
			}
			tasks, indices := must(d.readTasks()), must(r.column(d, d.Episodes[1], taskIndex)).numbers()
			for got, want := range map[string]string{
				numbers(0, Action):     "[1 3 1 4 1 5 1 6 1 7 1 8 1 9]",
				numbers(0, frameIndex): "[0 1 2 3 4 5 6]",
				numbers(1, rowIndex):   "[7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22]",
				tasks[int(indices[7])]: "a green circle",
				tasks[int(indices[8])]: "moving right",
			} {
				if got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
			table := must(openTable(d.path(episodeTable), 2))
			defer table.close()
			origins := must(table.read(1, 2, func(string) bool { return true }))
			if got := fmt.Sprint(origins.find("prompt").values(), origins.find("source_episode_index").values()); got != "[at dusk] [2]" {
				t.Errorf("the origin is %s", got)
			}

			wantColours(t, d, 0, front, func(int) []int { return []int{0, 50, 250} })
			if !bytes.Equal(set.read("videos/"+front+"/chunk-000/file-001.mp4"), must(os.ReadFile(same.Path))) {
				t.Error("a clip of the camera's size was encoded again")
			}
			if name != pictures {
				wantColours(t, d, 0, wrist, func(n int) []int { return []int{60, 8 * (n + 3), 200} })
				wantColours(t, d, 1, wrist, func(n int) []int { return []int{120, 8 * n, 200} })
			}
			var red [3][1][1]float64
			must(0, json.Unmarshal(d.storedStats(wrist)["mean"], &red))
			if want := (7*60 + 16*120) / 23. / 255; math.Abs(red[0][0][0]-want) > 0.01 {
				t.Errorf("the mean of red is %g, want %g", red[0][0][0], want)
			}
		})
	}
}

func TestWhatCannotBeWritten(t *testing.T) {
	needFFmpeg(t)
	source, slower := copyOf(t, v3).open(), copyOf(t, v2).edit(InfoPath, `"fps": 30`, `"fps": 10`).open()
	if _, err := write(t, Item{Set: source, Episode: source.Episodes[0]}, Item{Set: slower, Episode: slower.Episodes[0]}); !errors.Is(err, ErrUnlike) {
		t.Errorf("two frame rates: %v", err)
	}
	_, err := write(t, Item{Set: slower, Episode: slower.Episodes[0]})
	wantRefusal(t, err, "does not go with 10 frames a second")
	_, err = write(t, Item{Set: source, Episode: source.Episodes[0], Clips: map[string]Clip{front: flatClip(t, image.Pt(64, 64), 11, 0, 0, 0)}})
	if err == nil || !strings.Contains(err.Error(), "11 of the episode's 12 frames") {
		t.Errorf("a short clip: %v", err)
	}
}

func TestTwoRobotsDoNotShareADataSet(t *testing.T) {
	arm := func(robot any, joints ...any) Item {
		return Item{Set: &DataSet{Info: Info{Robot: robot, Features: Features{{Key: Action, Shape: []int{2}, Names: joints}}}}}
	}
	first := arm("so101", "pan", "lift")
	for i, other := range []Item{arm("so101", "pan", "lift"), arm(nil, "pan", "lift"), arm("koch", "pan", "lift"), arm("so101", "lift", "pan")} {
		if err := (&writer{first: first.Set}).checkSources([]Item{first, other}); errors.Is(err, ErrUnlike) != (i >= 2) {
			t.Errorf("arm %d: %v", i, err)
		}
	}
}

func TestAModelsLabelsStayMarkedWhenTheyAreRestyled(t *testing.T) {
	needFFmpeg(t)
	labelled := must(write(t, Item{
		Set: OneCamera(front, image.Pt(64, 64), 30), Length: 1, Clips: map[string]Clip{front: flatClip(t, image.Pt(64, 64), 1, 0, 0, 0)},
		Actions: func() ([]float32, error) { return []float32{1, 2}, nil },
	})).open()
	if got := fmt.Sprint(Item{Set: labelled}.provenance().find("action_source").values()); got != "[model-labelled]" {
		t.Errorf("the actions are %s", got)
	}
}

// The values are numpy's.
func TestStatisticsAreThoseOfAllTheFrames(t *testing.T) {
	sp := must(newSpool(filepath.Join(t.TempDir(), "values")))
	defer sp.close()
	must(sp.add("x", []int{2}, []float64{8, -1, 1, math.NaN(), 4, -1}))
	must(sp.add("x", []int{2}, []float64{16, -1, 2, -1}))
	s := must(sp.stats("x", []int{2}))
	for i, want := range []float64{1, 16, 6.2, 5.455272678794342, 1.04, 1.4, 4, 12.8, 15.68} {
		if got := s.values[i]; math.Abs(got[0]-want) > 1e-12 || got[1] != -1 && statNames[i] != "std" {
			t.Errorf("%s is %v, want %g", statNames[i], got, want)
		}
	}
}

func TestAHistogramAgreesWithItsSamples(t *testing.T) {
	rgb := make([]byte, 3*50)
	_, _ = rand.NewChaCha8([32]byte{}).Read(rgb)
	var h histogram
	var green []float64
	for pixel := range slices.Chunk(rgb, 3) {
		green = append(green, float64(pixel[1])/255)
	}
	var want stats
	h.add(rgb)
	want.addSamples(green)
	for i, got := range h.stats().values {
		if math.Abs(got[1]-want.values[i][0]) > 1e-12 {
			t.Errorf("%s is %g, want %g", statNames[i], got[1], want.values[i][0])
		}
	}
}
