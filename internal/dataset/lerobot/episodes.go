package lerobot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// Limits on a table of episodes, which are far above real use.
const (
	maxEpisodes  = 1_000_000
	maxViews     = 8_000_000 // episodes times cameras
	maxTextBytes = 256 << 20 // of a table in JSON, and of all the episodes' tasks
)

// An Episode is a row of a data set's table of episodes.
type Episode struct {
	Index  int
	Length int // in frames; 0 if the table does not say
	Tasks  []string

	rows   place   // of its frames' table
	videos []place // for each of the data set's videos; version 3 only
}

// A place is a file of version 3, and the seconds that an episode takes of it.
type place struct {
	chunk, file int
	start, end  float64
}

// Caption joins the episode's tasks. LeRobot keeps them as a set, so they are sorted. GR00T lists
// its verdict on the episode among them, which describes nothing.
func (e Episode) Caption() string {
	tasks := slices.DeleteFunc(slices.Sorted(slices.Values(e.Tasks)), func(task string) bool {
		return slices.Contains([]string{"", "valid", "invalid"}, strings.ToLower(strings.TrimSpace(task)))
	})
	return strings.TrimSpace(strings.ReplaceAll(strings.Join(tasks, "; "), "\x00", ""))
}

// Name is that of the episode's file in version 2.
func (e Episode) Name() string { return fmt.Sprintf("episode_%06d", e.Index) }

func (d *DataSet) isVersion2() bool { return strings.HasPrefix(d.Version+".", "v2.") }

func (d *DataSet) readEpisodes() (err error) {
	switch {
	case d.isVersion2():
		err = d.readVersion2()
	case strings.HasPrefix(d.Version+".", "v3."):
		err = d.readVersion3()
	default:
		err = d.Errorf("is in format %.20q, and cosmos reads v2 and v3; convert it with LeRobot's tools", d.Version)
	}
	if err != nil {
		return err
	}
	if len(d.Episodes) < d.Total {
		return d.Errorf("lists %d of the %d episodes that %s counts; download all of meta/, or correct total_episodes if you removed the others", len(d.Episodes), d.Total, InfoPath)
	}
	seen := make(map[int]bool, len(d.Episodes))
	for _, e := range d.Episodes {
		if seen[e.Index] || e.Index < 0 || e.Length < 0 {
			return d.unreadable("table of episodes", fmt.Errorf("episode %d is there twice, or has a negative number or length", e.Index))
		}
		seen[e.Index] = true
	}
	return nil
}

// readLines decodes each object of a file of JSON Lines.
func readLines[T any](d *DataSet, file string, each func(T)) error {
	text, err := readFile(d.path(file), maxTextBytes)
	decoder := json.NewDecoder(bytes.NewReader(text))
	for rows := 0; err == nil; rows++ {
		var row T
		if err = decoder.Decode(&row); errors.Is(err, io.EOF) {
			return nil
		} else if rows == maxEpisodes {
			err = pastLimit(maxEpisodes, "rows")
		} else if err == nil {
			each(row)
		}
	}
	return d.unreadable(file, err)
}

// texts are a list of strings in JSON, or one alone.
type texts []string

func (t *texts) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]string)(t))
}

func (d *DataSet) readVersion2() error {
	type row struct {
		Index  float64 `json:"episode_index"`
		Length float64 `json:"length"`
		Tasks  texts   `json:"tasks"`
	}
	return readLines(d, "meta/episodes.jsonl", func(r row) {
		e := Episode{Index: int(r.Index), Length: int(r.Length), Tasks: r.Tasks}
		e.rows.chunk = e.Index / max(d.ChunkSize, 1)
		d.Episodes = append(d.Episodes, e)
	})
}

func (d *DataSet) readVersion3() error {
	files, _ := fs.Glob(os.DirFS(d.Folder), "meta/episodes/*/[^.]*.parquet")
	if len(files) == 0 {
		return d.unreadable("meta/episodes", fs.ErrNotExist)
	}
	room := maxTextBytes
	for _, file := range files {
		if err := d.readEpisodeTable(file, &room); err != nil {
			return d.unreadable(file, err)
		}
	}
	return d.placeInTurn()
}

// readEpisodeTable leaves alone the hundreds of columns of statistics. room is the memory that is left for tasks.
func (d *DataSet) readEpisodeTable(file string, room *int) error {
	t, err := openTable(d.path(file), maxEpisodes)
	if err != nil {
		return err
	}
	defer t.close()
	if all := len(d.Episodes) + t.rows; all > maxEpisodes || all*len(d.videos) > maxViews {
		return pastLimit(min(maxEpisodes, maxViews/max(len(d.videos), 1)), "episodes")
	}
	if !t.has(episodeIndex) {
		return errors.New("it has no column " + episodeIndex)
	}
	episodes := make([]Episode, t.rows)
	for i := range episodes {
		episodes[i].videos = make([]place, len(d.videos))
	}
	read := func(name string, set func(e *Episode, x float64)) {
		if err == nil && t.has(name) {
			err = t.scan(name, func(row int, v parquet.Value) error { set(&episodes[row], number(v)); return nil })
		}
	}
	read(episodeIndex, func(e *Episode, x float64) { e.Index = int(x) })
	read("length", func(e *Episode, x float64) { e.Length = int(x) })
	read("data/chunk_index", func(e *Episode, x float64) { e.rows.chunk = int(x) })
	read("data/file_index", func(e *Episode, x float64) { e.rows.file = int(x) })
	for i, camera := range d.videos {
		for k := range episodes {
			episodes[k].videos[i] = place{chunk: episodes[k].rows.chunk, file: episodes[k].rows.file, start: unplaced}
		}
		prefix := "videos/" + camera + "/"
		read(prefix+"chunk_index", func(e *Episode, x float64) { e.videos[i].chunk = int(x) })
		read(prefix+"file_index", func(e *Episode, x float64) { e.videos[i].file = int(x) })
		read(prefix+"from_timestamp", func(e *Episode, x float64) { e.videos[i].start = x })
		read(prefix+"to_timestamp", func(e *Episode, x float64) { e.videos[i].end = x })
	}
	if err == nil && t.has("tasks") {
		err = t.scan("tasks", func(row int, v parquet.Value) error {
			if v.Kind() != parquet.ByteArray {
				return nil
			}
			if *room -= len(v.ByteArray()) + 32; *room < 0 {
				return pastLimit(maxTextBytes>>20, "MiB of tasks")
			}
			episodes[row].Tasks = append(episodes[row].Tasks, string(v.ByteArray()))
			return nil
		})
	}
	d.Episodes = append(d.Episodes, episodes...)
	return err
}

// unplaced is the start of an episode whose table has no times.
const unplaced = -1 << 40

// placeInTurn lays episodes that have no times one after another in their files, as in NVIDIA's examples.
func (d *DataSet) placeInTurn() error {
	frames := map[[3]int]int{}
	for _, e := range d.Episodes {
		for i := range e.videos {
			p := &e.videos[i]
			if p.start != unplaced {
				continue
			} else if e.Length == 0 {
				return d.unreadable("table of episodes", errors.New("it has neither the episodes' lengths nor their times"))
			}
			file := [3]int{i, p.chunk, p.file}
			p.start, p.end = float64(frames[file])/d.FPS, float64(frames[file]+e.Length)/d.FPS
			frames[file] += e.Length
		}
	}
	return nil
}

// readTasks returns the data set's tasks by their indices. A data set may lack that table.
func (d *DataSet) readTasks() (map[int]string, error) {
	const lines, table = "meta/tasks.jsonl", "meta/tasks.parquet"
	tasks := map[int]string{}
	if _, err := os.Stat(d.path(table)); err == nil {
		if err := readTaskTable(d.path(table), tasks); err != nil {
			return nil, d.unreadable(table, err)
		}
		return tasks, nil
	} else if _, err := os.Stat(d.path(lines)); err != nil {
		return tasks, nil
	}
	type row struct {
		Index int    `json:"task_index"`
		Task  string `json:"task"`
	}
	return tasks, readLines(d, lines, func(r row) { tasks[r.Index] = r.Task })
}

func readTaskTable(path string, tasks map[int]string) error {
	t, err := openTable(path, maxEpisodes)
	if err != nil {
		return err
	}
	defer t.close()
	name := "task"
	if !t.has(name) {
		name = pandasIndex
	}
	if !t.has(name) || !t.has(taskIndex) {
		return errors.New("it has no tasks and their indices")
	}
	columns, err := t.read(0, t.rows, func(column string) bool { return column == name || column == taskIndex })
	if err != nil {
		return err
	}
	indices, names := columns.find(taskIndex).values(), columns.find(name).values()
	for i := range min(len(indices), len(names)) {
		tasks[int(number(indices[i]))] = names[i].String()
	}
	return nil
}
