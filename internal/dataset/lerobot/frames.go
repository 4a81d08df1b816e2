package lerobot

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/parquet-go/parquet-go"

	"cosmos/internal/sys/usage"
)

// maxRows bounds one table of frames. LeRobot begins another at 100 MB.
const maxRows = 20_000_000

// A Reader reads episodes' rows from the tables of frames. It keeps the last table open,
// so episodes that come in order take one pass. Its zero value is ready.
type Reader struct {
	mu       sync.Mutex
	path     string
	table    *table
	episodes map[int][2]int // the first row of each in the table, and the one after its last
}

// Close closes the last table.
func (r *Reader) Close() {
	if r.table != nil {
		r.table.close()
	}
	r.path, r.table = "", nil
}

// read returns the wanted columns of an episode, and the number of its rows.
func (r *Reader) read(d *DataSet, e Episode, wanted func(name string) bool) (columns, int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file := d.Table(e)
	if !filepath.IsLocal(file) {
		return nil, 0, d.unreadable(InfoPath, errors.New("its data_path is no place in the data set"))
	}
	if err := r.open(d, file); err != nil {
		return nil, 0, d.unreadable(file, err)
	}
	span := r.episodes[e.Index]
	if d.isVersion2() { // the file is the episode's own, whatever number its rows give
		span = [2]int{0, r.table.rows}
	}
	rows := span[1] - span[0]
	if rows == 0 || e.Length > 0 && rows != e.Length {
		return nil, 0, usage.Errorf("%s has %d rows of %s, whose length is %d; download it again, or delete that episode with LeRobot's tools", d.path(file), rows, e.Name(), e.Length)
	}
	read, err := r.table.read(span[0], span[1], wanted)
	if err != nil {
		return nil, 0, d.unreadable(file, err)
	}
	return read, rows, nil
}

func (r *Reader) open(d *DataSet, file string) error {
	if r.path == d.path(file) {
		return nil
	}
	r.Close()
	t, err := openTable(d.path(file), maxRows)
	if err != nil {
		return err
	}
	if !d.isVersion2() {
		if r.episodes, err = findEpisodes(t); err != nil {
			t.close()
			return err
		}
	}
	r.path, r.table = d.path(file), t
	return nil
}

func findEpisodes(t *table) (map[int][2]int, error) {
	if !t.has(episodeIndex) {
		return nil, errors.New("it has no column " + episodeIndex)
	}
	spans := map[int][2]int{}
	return spans, t.scan(episodeIndex, func(row int, v parquet.Value) error {
		episode := int(number(v))
		span, known := spans[episode]
		switch {
		case !known && len(spans) == maxEpisodes:
			return pastLimit(maxEpisodes, "episodes")
		case !known:
			span[0] = row
		case span[1] != row:
			return fmt.Errorf("the rows of episode %d do not follow each other", episode)
		}
		spans[episode] = [2]int{span[0], row + 1}
		return nil
	})
}

func (r *Reader) column(d *DataSet, e Episode, name string) (column, error) {
	read, _, err := r.read(d, e, func(column string) bool { return column == name })
	if err == nil && len(read) == 0 {
		err = d.unreadable(d.Table(e), fmt.Errorf("it has no column %q", name))
	}
	return read.find(name), err
}

// Digest tells a recording from any other by the numbers in its rows. It stays the same when episodes or tasks are numbered anew.
func (r *Reader) Digest(d *DataSet, e Episode) (string, error) {
	read, _, err := r.read(d, e, func(name string) bool {
		f, declared := d.Features.Find(name)
		return declared && !f.IsCamera() && name != episodeIndex && name != rowIndex && name != taskIndex
	})
	slices.SortFunc(read, func(a, b column) int { return strings.Compare(a.name, b.name) })
	var data []byte
	for _, c := range read {
		for _, x := range c.numbers() {
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(x))
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(data)), err
}

// Actions returns an episode's actions, one row after another, and the number of values in each.
func (r *Reader) Actions(d *DataSet, e Episode) (actions []float64, width int, err error) {
	c, err := r.column(d, e, Action)
	if err != nil {
		return nil, 0, err
	}
	if actions, width = c.numbers(), c.width(); actions == nil {
		return nil, 0, d.unreadable(d.Table(e), errors.New("its actions are not rows of numbers of one width"))
	}
	for i, x := range actions {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, 0, d.Errorf("has no number in the action of frame %d of %s; delete that episode with LeRobot's tools", i/width, e.Name())
		}
	}
	return actions, width, nil
}
