package lerobot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// The paths of version 3, and how much goes into a file.
const (
	filePattern   = "chunk-{chunk_index:03d}/file-{file_index:03d}"
	dataPath      = "data/" + filePattern + ".parquet"
	episodesPath  = "meta/episodes/" + filePattern + ".parquet"
	videoPath     = "videos/{video_key}/" + filePattern + ".mp4"
	filesPerChunk = 1000
	dataFileMB    = 100
	videoFileMB   = 200
)

// An Item is an episode to be written: some frames of another data set's, with other cameras or other actions.
type Item struct {
	Set          *DataSet
	Episode      Episode
	From, Length int // in frames; a Length of 0 is all that follow

	// Clips take the place of the source's cameras, by their keys. The other cameras are copied.
	Clips map[string]Clip
	// Actions returns those that take the place of the source's, row after row. It may be nil.
	Actions func() ([]float32, error)

	Origin Origin
}

// An Origin goes into the table of episodes, and says how one was made.
type Origin struct {
	Source        string // the name of the data set, or of the video
	Prompt, Model string // empty for an original
	Seed          int
}

// OneCamera returns a data set that stands for videos with no tables. It has no episodes of its own.
func OneCamera(key string, size image.Point, fps float64) *DataSet {
	return &DataSet{Info: Info{FPS: fps, Features: Features{{Key: key, Type: videoType, Shape: []int{size.Y, size.X, 3}}}}}
}

func (d *DataSet) hasTables() bool { return d.Folder != "" }

type writer struct {
	folder   string
	first    *DataSet // whose frame rate and features every source has
	features Features // complete once the first episode is written
	cameras  []camera
	tasks    taskList

	reader         Reader
	data, episodes *tableWriter
	spool          *spool
	numeric        []string // the features that the spool has
	count, frames  int
}

// Write makes a data set of version 3 in a new folder. It holds one episode's rows in memory at a
// time, and reads each table once if the items come in their sources' order. Each has its own videos.
func Write(ctx context.Context, folder string, items []Item, progress func(written int)) (err error) {
	w := &writer{folder: folder, first: items[0].Set}
	w.data, w.episodes = &tableWriter{folder: folder, pattern: dataPath, grouped: true}, &tableWriter{folder: folder, pattern: episodesPath}
	defer func() { w.reader.Close(); err = cmp.Or(err, w.data.close(), w.episodes.close()) }()
	if err := cmp.Or(w.checkSources(items), os.MkdirAll(w.path("meta"), 0o777)); err != nil {
		return err
	}
	if w.cameras, err = findCameras(ctx, items); err != nil {
		return err
	}
	if w.spool, err = newSpool(w.path(".values")); err != nil {
		return err
	}
	defer w.spool.close()
	for len(items) > 0 {
		const atOnce = 16
		n := 1
		for n < min(len(items), atOnce) && items[n].Set == items[0].Set && items[n].Episode.Index == items[0].Episode.Index && items[0].Set.hasTables() {
			n++
		}
		if err := w.addVariants(ctx, slices.Clone(items[:n])); err != nil {
			return err
		}
		items = items[n:]
		progress(w.count)
	}
	return w.writeMeta()
}

func (w *writer) path(file string) string { return filepath.Join(w.folder, file) }

// ErrUnlike says that episodes cannot share a data set.
var ErrUnlike = errors.New("a LeRobot data set has one robot, one frame rate and one set of features")

func (w *writer) checkSources(items []Item) error {
	agree := func(a, b any) bool { return a == nil || b == nil || reflect.DeepEqual(a, b) }
	alike := func(a, b Feature) bool { // six joints of one arm are not those of another
		return a.Key == b.Key && a.Type == b.Type && slices.Equal(a.Shape, b.Shape) && (a.IsCamera() || agree(a.Names, b.Names))
	}
	byKey := func(fs Features) Features {
		return slices.SortedFunc(slices.Values(fs), func(a, b Feature) int { return strings.Compare(a.Key, b.Key) })
	}
	for _, item := range items {
		if d := item.Set; d != w.first {
			_, indexed := d.Features.Find("subtask_index") // into a table of each source's own
			if d.FPS != w.first.FPS || !agree(d.Robot, w.first.Robot) || !slices.EqualFunc(byKey(d.Features), byKey(w.first.Features), alike) || indexed {
				return fmt.Errorf("%w, and %s is unlike %s", ErrUnlike, item.Origin.Source, items[0].Origin.Source)
			}
		}
		if (item.Actions == nil) != (items[0].Actions == nil) || item.isLabelled() != items[0].isLabelled() {
			return fmt.Errorf("%w, and the actions of only one of %s and %s are a model's", ErrUnlike, item.Origin.Source, items[0].Origin.Source)
		}
	}
	return nil
}

// addVariants writes items of one source episode, which is read once for them all.
func (w *writer) addVariants(ctx context.Context, items []Item) (err error) {
	set, episode := items[0].Set, items[0].Episode
	source, rows := columns{}, math.MaxInt
	if set.hasTables() {
		source, rows, err = w.reader.read(set, episode, func(name string) bool {
			f, _ := set.Features.Find(name)
			return name != pandasIndex && f.Type != videoType
		})
		if err = cmp.Or(err, set.checkTimes(episode, source)); err != nil {
			return err
		}
	}
	for i := range items {
		item := &items[i]
		if item.Length = cmp.Or(item.Length, rows-item.From); item.From+item.Length > rows {
			return set.Errorf("has %d rows in %s, and its clip has more frames; run the batch again", rows, episode.Name())
		}
	}
	levels, err := w.addCameras(ctx, items, source)
	for i := 0; err == nil && i < len(items); i++ {
		err = w.addRows(items[i], source, rows, levels[i])
	}
	return err
}

// checkTimes makes sure that row i goes with frame i of a video, as the batch took it to.
func (d *DataSet) checkTimes(e Episode, source columns) error {
	for row, seconds := range source.find(timestamp).numbers() {
		if !(math.Abs(seconds*d.FPS-float64(row)) < 0.5) {
			return d.Errorf("has frame %d of %s at %g s, which does not go with %g frames a second; delete that episode with LeRobot's tools", row, e.Name(), seconds, d.FPS)
		}
	}
	return nil
}

// addRows writes an item's frames, and its row of the table of episodes.
func (w *writer) addRows(item Item, source columns, sourceRows int, levels []*histogram) error {
	rows, tasks, err := w.rowsOf(item, source, sourceRows)
	if err == nil && w.count == 0 {
		err = w.declare(item, rows)
	}
	if err != nil {
		return err
	}
	if err := w.data.add(rows); err != nil {
		return fmt.Errorf("%s of %s: %w", item.Episode.Name(), item.Origin.Source, err)
	}

	integer := func(name string, n int) column { return single(name, int64(n)) }
	row := columns{
		integer(episodeIndex, w.count), newColumn("tasks", tasks, len(tasks)), integer("length", item.Length),
		integer("data/chunk_index", w.data.place().chunk), integer("data/file_index", w.data.place().file),
		integer("dataset_from_index", w.frames), integer("dataset_to_index", w.frames+item.Length),
	}
	for i, c := range w.cameras {
		if prefix, at := "videos/"+c.Key+"/", nthPlace(w.count); c.Type == videoType {
			row = append(row, integer(prefix+"chunk_index", at.chunk), integer(prefix+"file_index", at.file),
				single(prefix+"from_timestamp", 0.0), single(prefix+"to_timestamp", float64(item.Length)/w.first.FPS))
		}
		if c.stored == nil {
			c.levels.merge(levels[i])
			row = append(row, levels[i].stats().columns(c.Key)...)
		}
	}
	for _, key := range w.numeric {
		f, _ := w.features.Find(key)
		values := rows.find(key).numbers()
		if len(values) != item.Length*elements(f.Shape) {
			return fmt.Errorf("%w, and %s of %s does not have %d numbers in each row of %q", ErrUnlike, item.Episode.Name(), item.Origin.Source, elements(f.Shape), key)
		}
		s, err := w.spool.add(key, f.Shape, values)
		if err != nil {
			return err
		}
		row = append(row, s.columns(key)...)
	}
	w.episodes.roll()
	row = append(row, integer("meta/episodes/chunk_index", w.episodes.place().chunk), integer("meta/episodes/file_index", w.episodes.place().file))
	w.count, w.frames = w.count+1, w.frames+item.Length
	return w.episodes.add(append(row, item.provenance()...))
}

// modelLabelled marks the actions that a model has found in a video.
const modelLabelled = "model-labelled"

// isLabelled reports whether the item's actions are a model's, as they also are if its source's were.
func (item Item) isLabelled() bool {
	action, _ := item.Set.Features.Find(Action)
	return item.Actions != nil || action.Info["source"] == modelLabelled
}

// provenance returns our own columns of the table of episodes.
func (item Item) provenance() columns {
	index, labels := int64(item.Episode.Index), "recorded"
	if !item.Set.hasTables() {
		index = -1
	}
	if item.isLabelled() {
		labels = modelLabelled
	}
	var redrawn []string
	if item.Actions == nil {
		redrawn = slices.Sorted(maps.Keys(item.Clips))
	}
	return columns{
		single("source", item.Origin.Source), single("source_episode_index", index), single("source_from_frame", int64(item.From)),
		single("prompt", item.Origin.Prompt), single("model", item.Origin.Model), single("seed", int64(item.Origin.Seed)),
		single("redrawn_cameras", strings.Join(redrawn, ",")), single("action_source", labels),
	}
}

// rowsOf returns an item's frames with their numbers in the new data set, and its tasks.
func (w *writer) rowsOf(item Item, source columns, sourceRows int) (rows columns, tasks []string, err error) {
	for _, c := range source {
		if at := slices.IndexFunc(w.cameras, func(camera camera) bool { return camera.Key == c.name }); at >= 0 && w.cameras[at].Type == videoType {
			continue
		}
		if item.Length < sourceRows {
			c = c.slice(item.From, item.Length)
		}
		if _, depth := c.leaf(); c.width() == 1 && (depth > 0 || c.node.Leaf()) { // LeRobot keeps a feature of one value as that value
			c = c.flat()
		}
		rows = append(rows, c)
	}
	if item.Actions != nil {
		actions, err := item.Actions()
		if err != nil {
			return nil, nil, err
		}
		rows = rows.with(newColumn(Action, actions, len(actions)/item.Length))
	}
	count := func(name string, from int) column {
		return series(name, item.Length, func(row int) int64 { return int64(from + row) })
	}
	if item.From > 0 || rows.find(timestamp).node == nil {
		rows = rows.with(series(timestamp, item.Length, func(row int) float32 { return float32(float64(row) / w.first.FPS) }).flat())
	}
	rows = rows.with(count(frameIndex, 0)).with(series(episodeIndex, item.Length, func(int) int64 { return int64(w.count) })).with(count(rowIndex, w.frames))
	return w.tasks.renumber(item, rows)
}

// declare lists the features: those of the source that the rows have, in its order, and then any other columns.
func (w *writer) declare(item Item, rows columns) error {
	var keys []string
	for _, f := range w.first.Features {
		keys = append(keys, f.Key)
	}
	for _, c := range rows {
		if !slices.Contains(keys, c.name) {
			keys = append(keys, c.name)
		}
	}
	for _, key := range keys {
		if at := slices.IndexFunc(w.cameras, func(c camera) bool { return c.Key == key }); at >= 0 {
			w.features = append(w.features, w.cameras[at].Feature)
			continue
		}
		c := rows.find(key)
		if c.node == nil {
			continue
		}
		f, declared := w.first.Features.Find(key)
		if key == Action && item.Actions != nil {
			f = Feature{Info: map[string]any{"source": modelLabelled, "model": item.Origin.Model}}
		}
		if f = c.describe(f); f.Type == "" && !declared {
			return w.first.Errorf("has a column %q that %s does not describe; add it to the features there, or remove it", key, InfoPath)
		}
		if w.features = append(w.features, f); len(c.numbers()) == item.Length*elements(f.Shape) && len(f.Shape) > 0 {
			w.numeric = append(w.numeric, key)
		}
	}
	return nil
}

// numberTypes are the names that LeRobot takes for the type of a number.
var numberTypes = strings.Fields("bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64")

// describe corrects what a feature says of a column of numbers or texts, since LeRobot casts the one to the other. Many data sets are careless there.
func (c column) describe(f Feature) Feature {
	f.Key = c.name
	leaf, depth := c.leaf()
	if c.width() == 0 || depth > 1 {
		return f
	}
	stored := map[parquet.Kind]string{
		parquet.Boolean: "bool", parquet.Int32: "int32", parquet.Int64: "int64", parquet.Float: "float32", parquet.Double: "float64", parquet.ByteArray: "string",
	}[leaf.Type().Kind()]
	isFloat := func(name string) bool { return strings.HasPrefix(name, "float") }
	if stored != "" && (!slices.Contains(numberTypes, f.Type) || stored == "string" || isFloat(stored) && !isFloat(f.Type)) {
		f.Type = stored
	}
	f.Shape = []int{c.width()}
	return f
}

func (w *writer) writeMeta() error {
	all := map[string]any{}
	for _, c := range w.cameras {
		if all[c.Key] = c.stored; c.stored == nil {
			all[c.Key] = c.levels.stats()
		}
	}
	for _, key := range w.numeric {
		f, _ := w.features.Find(key)
		s, err := w.spool.stats(key, f.Shape)
		if err != nil {
			return err
		}
		all[key] = s
	}
	info := struct {
		Info
		Frames  int               `json:"total_frames"`
		Tasks   int               `json:"total_tasks"`
		DataMB  int               `json:"data_files_size_in_mb"`
		VideoMB int               `json:"video_files_size_in_mb"`
		Splits  map[string]string `json:"splits"`
	}{
		Info{"v3.0", w.first.Robot, w.count, w.first.FPS, filesPerChunk, dataPath, videoPath, w.features},
		w.frames, len(w.tasks.texts), dataFileMB, videoFileMB, map[string]string{"train": fmt.Sprint("0:", w.count)},
	}
	return cmp.Or(w.tasks.write(w.folder), w.copyMeta(), w.writeJSON(StatsPath, all), w.writeJSON(InfoPath, info))
}

// copyMeta takes over the tables that describe the source's columns: LeRobot's subtasks, and GR00T's parts of the state.
func (w *writer) copyMeta() error {
	for _, file := range []string{"meta/subtasks.parquet", "meta/modality.json"} {
		if _, err := os.Stat(w.first.path(file)); !w.first.hasTables() || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := copyFile(w.first.path(file), w.path(file)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) writeJSON(file string, value any) error {
	return create(w.path(file), func(out io.Writer) error {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "    ")
		return encoder.Encode(value)
	})
}

func create(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = write(file)
	return cmp.Or(err, file.Close())
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return create(to, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}
