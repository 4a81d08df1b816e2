package episode

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// readEpisodeTable reads one of version 3's tables. It leaves alone the hundreds of columns of statistics.
func readEpisodeTable(path string, cameras []string) (recordings []recording, err error) {
	defer func() { // parquet-go panics on some kinds of damage
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	table, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}

	err = readColumn(table, "episode_index", func(_ int, v parquet.Value) {
		recordings = append(recordings, recording{Index: int(number(v)), spans: make([]span, len(cameras))})
	})
	read := func(name string, set func(*recording, parquet.Value)) {
		if err == nil {
			err = readColumn(table, name, func(row int, v parquet.Value) { set(&recordings[row], v) })
		}
	}
	read("tasks", func(r *recording, v parquet.Value) {
		if !v.IsNull() {
			r.Tasks = append(r.Tasks, string(v.ByteArray()))
		}
	})
	for i, camera := range cameras {
		prefix := "videos/" + camera + "/"
		read(prefix+"chunk_index", func(r *recording, v parquet.Value) { r.spans[i].chunk = int(number(v)) })
		read(prefix+"file_index", func(r *recording, v parquet.Value) { r.spans[i].file = int(number(v)) })
		read(prefix+"from_timestamp", func(r *recording, v parquet.Value) { r.spans[i].start = number(v) })
		read(prefix+"to_timestamp", func(r *recording, v parquet.Value) { r.spans[i].end = number(v) })
	}
	return recordings, err
}

// readColumn calls each with the values of a column and their rows. A column of lists has several for a row.
func readColumn(table *parquet.File, name string, each func(row int, v parquet.Value)) error {
	column := slices.IndexFunc(table.Schema().Columns(), func(path []string) bool { return path[0] == name })
	if column < 0 {
		return fmt.Errorf("it has no column %q", name)
	}
	row, values := -1, make([]parquet.Value, 1024)
	for _, group := range table.RowGroups() {
		reader := parquet.NewColumnChunkValueReader(group.ColumnChunks()[column])
		var err error
		for err == nil {
			var n int
			n, err = reader.ReadValues(values)
			for _, v := range values[:n] {
				if v.RepetitionLevel() == 0 {
					row++
				}
				each(row, v)
			}
		}
		reader.Close()
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// number takes any numeric type, since pandas turns a column of integers into floats when it joins tables.
func number(v parquet.Value) float64 {
	switch v.Kind() {
	case parquet.Int32:
		return float64(v.Int32())
	case parquet.Int64:
		return float64(v.Int64())
	case parquet.Float:
		return float64(v.Float())
	}
	return v.Double()
}
