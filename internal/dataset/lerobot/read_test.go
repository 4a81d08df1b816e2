package lerobot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video/ffmpeg"
)

// lerobot itself wrote the fixtures: see tools/fixtures_lerobot.py.
const (
	v2, v3, pictures = "lerobot/v2.1", "lerobot/v3.0", "lerobot-pictures"
	front, wrist     = "observation.images.front", "observation.images.wrist"
	episodeTable     = "meta/episodes/chunk-000/file-000.parquet"
	frameTable       = "data/chunk-000/file-000.parquet"
	pointer          = "version https://git-lfs.github.com/spec/v1\noid sha256:3c\nsize 2210\n"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func needFFmpeg(t *testing.T) {
	if err := ffmpeg.Find("ffmpeg", "this test reads videos"); err != nil {
		t.Skip(err)
	}
}

// A fixture is the folder of a copy that a test may change.
type fixture string

func copyOf(t testing.TB, name string) fixture {
	folder := t.TempDir()
	must(0, os.CopyFS(folder, os.DirFS("../../../testdata/"+name)))
	return fixture(folder)
}

func (f fixture) read(file string) []byte { return must(os.ReadFile(filepath.Join(string(f), file))) }

func (f fixture) write(file, text string) fixture {
	must(0, os.WriteFile(filepath.Join(string(f), file), []byte(text), 0o666))
	return f
}

func (f fixture) edit(file, old, replacement string) fixture {
	if !bytes.Contains(f.read(file), []byte(old)) {
		panic(file + " lacks " + old)
	}
	return f.write(file, strings.ReplaceAll(string(f.read(file)), old, replacement))
}

func (f fixture) table(file string, rows ...column) fixture {
	w := &tableWriter{folder: string(f), pattern: file}
	must(0, w.add(rows))
	must(0, w.close())
	return f
}

// episodes replaces the table of a v3 fixture, whose videos have 48 frames at 30 a second.
func (f fixture) episodes(lengths []int64, seconds ...float64) fixture {
	rows := columns{newColumn(episodeIndex, []int64{0, 1, 2}), newColumn("length", lengths)}
	if seconds != nil {
		rows = append(rows, newColumn("videos/"+front+"/from_timestamp", seconds[:3]), newColumn("videos/"+front+"/to_timestamp", seconds[1:]))
	}
	return f.table(episodeTable, rows...)
}

func (f fixture) open() *DataSet { return must(Open(string(f))) }

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !usage.Is(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestWhereAnEpisodeLies(t *testing.T) {
	for name, c := range map[string]struct {
		set  fixture
		want string // the frames of the second episode, or a part of the error
	}{
		"as recorded":             {copyOf(t, v3), "12 to 32"},
		"before a discarded take": {copyOf(t, v3).episodes([]int64{12, 15, 16}, 0, 12./30, 32./30, 48./30), "12 to 27"},
		"the same in version 2":   {copyOf(t, v2).edit("meta/episodes.jsonl", `"length": 20`, `"length": 15`), "0 to 15"},
		"with no times":           {copyOf(t, v3).episodes([]int64{12, 20, 16}), "12 to 32"},
		"in too short a time":     {copyOf(t, v3).episodes([]int64{12, 21, 16}, 0, 12./30, 32./30, 48./30), "has 20 of the 21 frames"},
		"past the end of a video": {copyOf(t, v3).episodes([]int64{12, 40, 16}, 0, 12./30, 52./30, 68./30), "has 36 of the 40 frames"},
		"in too short a video":    {copyOf(t, v2).edit("meta/episodes.jsonl", `"length": 20`, `"length": 21`), "has 20 of the 21 frames"},
		"outside the data set":    {copyOf(t, v2).edit(InfoPath, `"videos/`, `"../`), "no place in it"},
		"in a pointer":            {copyOf(t, v3).write("videos/"+front+"/chunk-000/file-000.mp4", pointer), "Git LFS pointer"},
	} {
		d := c.set.open()
		v, err := d.CheckedView(t.Context(), d.Episodes[1], front)
		if got := fmt.Sprintf("%.0f to %.0f", v.Start*30, v.End*30); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, c.want)
		}
	}
}

func TestDataSetsThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		set  fixture
		want string
	}{
		{copyOf(t, v2).edit(InfoPath, `"total_episodes": 3`, `"total_episodes": 4`), "lists 3 of the 4 episodes"},
		{copyOf(t, v3).edit(InfoPath, `"total_episodes": 3`, `"total_episodes": 9`), "lists 3 of the 9 episodes"},
		{copyOf(t, v2).edit("meta/episodes.jsonl", `"episode_index": 2`, `"episode_index": 1`), "there twice"},
		{copyOf(t, v2).edit(InfoPath, `"v2.1"`, `"v1.6"`), "reads v2 and v3"},
		{copyOf(t, v2).write("meta/episodes.jsonl", pointer), "episodes.jsonl is a Git LFS pointer"},
		{copyOf(t, v3).write(InfoPath, pointer), "info.json is a Git LFS pointer"},
		{copyOf(t, v3).write(episodeTable, "PAR1"), "has a damaged " + episodeTable},
	} {
		_, err := Open(string(c.set))
		if wantRefusal(t, err, c.want); !Is(string(c.set)) {
			t.Errorf("%s: it is not known as a data set", c.want)
		}
	}
}

func TestDepthCameras(t *testing.T) {
	var features Features
	must(0, json.Unmarshal([]byte(`{"a": {"info": {"is_depth_map": true}}, "b": {"info": {"video.is_depth_map": true}},
		"c": {"video_info": {"video.is_depth_map": true}}, "top_depth": {"shape": [4, 4, 1]},
		"grey": {"shape": [4, 4, 1], "info": {"is_depth_map": false}}, "depth_rig": {"shape": [4, 4, 3]}}`), &features))
	for i, f := range features {
		if f.IsDepth() != (i < 4) {
			t.Errorf("%s: %t", f.Key, f.IsDepth())
		}
	}
}

func TestAVerdictIsNoCaption(t *testing.T) {
	if got := (Episode{Tasks: []string{"wipe the shelf", "valid", "open a valid box"}}).Caption(); got != "open a valid box; wipe the shelf" {
		t.Error(got)
	}
}

func TestActionsInAnyOrder(t *testing.T) {
	for _, name := range []string{v2, v3, pictures} {
		d, r := copyOf(t, name).open(), new(Reader)
		for _, i := range []int{1, 2, 0, 0, 2} {
			var want []float64
			for frame := range d.Episodes[i].Length {
				want = append(want, float64(i), float64(frame))
			}
			if got, width, err := r.Actions(d, d.Episodes[i]); width != 2 || !slices.Equal(got, want) {
				t.Errorf("episode %d of %s has %v (%v)", i, name, got, err)
			}
		}
		r.Close()
	}
}

func TestRowsThatAreNotTheEpisodes(t *testing.T) {
	d := copyOf(t, v3).episodes([]int64{12, 19, 16}).open()
	r := new(Reader)
	defer r.Close()
	_, _, err := r.Actions(d, d.Episodes[1])
	wantRefusal(t, err, "has 20 rows of episode_000001, whose length is 19")
}

// Parquet holds millions of equal rows in a few kilobytes.
func TestAHugeTableIsRefusedUnread(t *testing.T) {
	var file bytes.Buffer
	w := parquet.NewWriter(&file, parquet.NewSchema("schema", parquet.Group{episodeIndex: parquet.Int(64)}), parquet.Compression(&parquet.Zstd))
	zeros := parquet.Int64Type.NewPage(0, 1e5, parquet.Int64Type.NewValues(make([]byte, 8e5), nil))
	values := make([]parquet.Value, 1e5)
	_, _ = zeros.Values().ReadValues(values)
	for range maxRows/len(values) + 1 {
		must(w.ColumnWriters()[0].WriteRowValues(values))
	}
	must(0, w.Close())

	var before, after runtime.MemStats
	episodes, frames := copyOf(t, v3).write(episodeTable, file.String()), copyOf(t, v3).write(frameTable, file.String()).open()
	runtime.ReadMemStats(&before)
	_, err := Open(string(episodes))
	wantRefusal(t, err, "past the limit of 1000000 rows")
	_, _, err = new(Reader).Actions(frames, frames.Episodes[0])
	wantRefusal(t, err, "past the limit of 20000000 rows")
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 10<<20 {
		t.Errorf("that took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

// FuzzDataSet replaces one of a data set's files, and reads all that a batch or an export would of its tables.
func FuzzDataSet(f *testing.F) {
	targets := [][2]string{
		{v2, InfoPath}, {v2, "meta/episodes.jsonl"}, {v2, "meta/tasks.jsonl"}, {v2, "data/chunk-000/episode_000000.parquet"},
		{v3, InfoPath}, {v3, episodeTable}, {v3, "meta/tasks.parquet"}, {v3, frameTable}, {v3, StatsPath}, {pictures, frameTable},
	}
	sets := make([]fixture, len(targets))
	for i, target := range targets {
		sets[i] = copyOf(f, target[0])
		f.Add(uint8(i), sets[i].read(target[1]))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		i := int(which) % len(targets)
		d, err := Open(string(sets[i].write(targets[i][1], string(data))))
		if err != nil {
			wantRefusal(t, err, string(sets[i]))
			return
		}
		r := new(Reader)
		defer r.Close()
		_, _ = d.readTasks()
		_ = r.WriteActionStats(new(bytes.Buffer), d, filepath.Join(string(sets[i]), "values"))
		for _, e := range d.Episodes[:min(len(d.Episodes), 3)] {
			for _, feature := range d.Features {
				if v, err := d.View(e, feature.Key); err == nil && !filepath.IsLocal(v.File) {
					t.Errorf("%s lies outside the data set", v.File)
				}
			}
			read, rows, _ := r.read(d, e, func(string) bool { return true })
			for _, c := range read {
				c.slice(0, rows).describe(Feature{})
			}
		}
	})
}
