package lerobot

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// The columns that every table of frames has.
const (
	timestamp    = "timestamp"
	frameIndex   = "frame_index"
	episodeIndex = "episode_index"
	rowIndex     = "index"
	taskIndex    = "task_index"
)

// pandasIndex is the column in which pandas keeps an index that has no name.
const pandasIndex = "__index_level_0__"

// Limits on what is read of a table at once. Parquet compresses so well that a file's size says nothing.
const (
	maxValues = 20_000_000
	maxBytes  = 1 << 30
)

// A table is an open Parquet file. Reading its rows in order decodes each page once.
type table struct {
	*parquet.File
	file    *os.File
	rows    int
	cursors []*cursor // for each leaf of the schema
}

// recovered turns a panic into an error. parquet-go panics on some kinds of damage.
func recovered(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func openTable(path string, maxRows int) (t *table, err error) {
	file, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	defer recovered(&err)
	t = &table{file: file}
	if t.File, err = parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err != nil {
		return nil, err
	}
	for _, group := range t.RowGroups() {
		if group.NumRows() < 0 || group.NumRows() > int64(maxRows-t.rows) {
			return nil, pastLimit(maxRows, "rows")
		}
		t.rows += int(group.NumRows())
	}
	for leaf, path := range t.Schema().Columns() {
		t.cursors = append(t.cursors, &cursor{table: t, name: path[0], leaf: leaf, group: -1})
	}
	return t, nil
}

func (t *table) close() {
	for _, c := range t.cursors {
		c.close()
	}
	t.file.Close()
}

func (t *table) has(name string) bool {
	return slices.ContainsFunc(t.cursors, func(c *cursor) bool { return c.name == name })
}

// scan calls each with all the values of a column that the table has. A column of lists has several for a row.
func (t *table) scan(name string, each func(row int, v parquet.Value) error) error {
	c := t.cursors[slices.IndexFunc(t.cursors, func(c *cursor) bool { return c.name == name })]
	defer c.close()
	return c.read(0, t.rows, each)
}

// read returns the wanted columns of some rows.
func (t *table) read(from, to int, wanted func(name string) bool) (read columns, err error) {
	values, bytes := 0, 0
	for _, field := range t.Schema().Fields() {
		if !wanted(field.Name()) {
			continue
		}
		col := column{name: field.Name(), node: field}
		for _, c := range t.cursors {
			if c.name != col.name {
				continue
			}
			var leaf []parquet.Value
			err := c.read(from, to, func(_ int, v parquet.Value) error {
				if values++; v.Kind() == parquet.ByteArray || v.Kind() == parquet.FixedLenByteArray {
					bytes += len(v.ByteArray())
				}
				if values > maxValues || bytes > maxBytes {
					return limitError{fmt.Errorf("has an episode past the limit of %d values or %d GiB; store its pictures as videos, or split it", maxValues, maxBytes>>30)}
				}
				leaf = append(leaf, v.Clone())
				return nil
			})
			if err != nil {
				return nil, err
			}
			col.leaves = append(col.leaves, leaf)
		}
		if len(col.leaves) > 0 {
			read = append(read, col)
		}
	}
	return read, nil
}

// A cursor is a place in one leaf column.
type cursor struct {
	*table
	name        string
	leaf, group int
	reader      parquet.ColumnChunkValueReader // of the group; nil if none is open
	row, end    int                            // of the last value taken, and after the group's last
	buffer      []parquet.Value
	pending     []parquet.Value // the part of buffer that is yet to be taken
}

func (c *cursor) close() {
	if c.reader != nil {
		c.reader.Close()
	}
	c.reader, c.pending = nil, nil
}

// read calls each with the values of the rows from one up to another. A value is valid only during the call.
func (c *cursor) read(from, to int, each func(row int, v parquet.Value) error) (err error) {
	defer recovered(&err)
	for from < to {
		if c.reader == nil || from <= c.row || from >= c.end {
			if err := c.open(from); err != nil {
				return err
			}
		}
		last := min(to, c.end) - 1
		if err := c.readInGroup(from, last, each); err != nil {
			c.close()
			return err
		}
		from = last + 1
	}
	return nil
}

// open goes to the start of the group that has a row.
func (c *cursor) open(row int) error {
	c.close()
	groups := c.RowGroups()
	for c.group, c.end = -1, 0; c.end <= row; c.end += int(groups[c.group].NumRows()) {
		c.group++
		c.row = c.end - 1
	}
	if meta := c.Metadata().RowGroups[c.group].Columns[c.leaf].MetaData; meta.NumValues > 10*maxValues || meta.TotalUncompressedSize > 2*maxBytes {
		return pastLimit(10*maxValues, "values or 2 GiB in one column of a group of rows")
	}
	c.reader = parquet.NewColumnChunkValueReader(groups[c.group].ColumnChunks()[c.leaf])
	if c.buffer == nil {
		c.buffer = make([]parquet.Value, 256)
	}
	return nil
}

func (c *cursor) readInGroup(first, last int, each func(row int, v parquet.Value) error) error {
	for {
		if len(c.pending) == 0 {
			n, err := c.reader.ReadValues(c.buffer)
			switch {
			case n == 0 && errors.Is(err, io.EOF) && c.row == last:
				return nil
			case n == 0 && errors.Is(err, io.EOF):
				return fmt.Errorf("its column %q lacks rows", c.name)
			case n == 0:
				return fmt.Errorf("its column %q: %w", c.name, err)
			}
			c.pending = c.buffer[:n]
		}
		v := c.pending[0]
		if v.RepetitionLevel() == 0 {
			if c.row == last {
				return nil
			}
			c.row++
		}
		c.pending = c.pending[1:]
		if c.row >= first {
			if err := each(c.row, v); err != nil {
				return err
			}
		}
	}
}

// isNumber reports whether [number] takes a value.
func isNumber(v parquet.Value) bool {
	return slices.Contains([]parquet.Kind{parquet.Boolean, parquet.Int32, parquet.Int64, parquet.Float, parquet.Double}, v.Kind())
}

// number takes any numeric type, since pandas turns a column of integers into floats when it joins tables. Anything else is NaN.
func number(v parquet.Value) float64 {
	switch v.Kind() {
	case parquet.Boolean:
		return float64(v.Byte())
	case parquet.Int32:
		return float64(v.Int32())
	case parquet.Int64:
		return float64(v.Int64())
	case parquet.Float:
		return float64(v.Float())
	case parquet.Double:
		return v.Double()
	}
	return math.NaN()
}
