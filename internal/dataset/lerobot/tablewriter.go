package lerobot

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"
)

// episodesPerFile bounds the memory of a table's writer, which holds a footer or a group of rows until it closes.
const episodesPerFile = 1000

// A tableWriter writes a series of Parquet files with the columns of its first rows.
type tableWriter struct {
	folder, pattern string
	grouped         bool // each episode is a group of rows, so that a reader can take one alone
	options         []parquet.WriterOption

	schema          *parquet.Schema
	file            *os.File // nil until the next rows
	writer          *parquet.GenericWriter[any]
	files, episodes int // that are closed, and in the open one
	err             error
}

func nthPlace(n int) place { return place{chunk: n / filesPerChunk, file: n % filesPerChunk} }

func (p place) path(pattern, camera string) string { return fill(pattern, p.fields(Episode{}, camera)) }

// place is that of the file with the last rows, or after [tableWriter.roll] of the one for the next.
func (t *tableWriter) place() place { return nthPlace(t.files) }

// roll closes a file that is full.
func (t *tableWriter) roll() {
	if t.file != nil && (t.episodes == episodesPerFile || t.writer.Size() >= dataFileMB<<20) {
		t.err = t.close()
		t.files++
	}
}

func (t *tableWriter) close() error {
	if t.file != nil {
		t.err = cmp.Or(t.err, t.writer.Close(), t.file.Close())
		t.file, t.episodes = nil, 0
	}
	return t.err
}

func (t *tableWriter) open(rows columns) (err error) {
	if t.schema == nil {
		root := ordered{Group: parquet.Group{}}
		for _, c := range rows {
			root.fields = append(root.fields, plain{parquet.Group{c.name: c.node}.Fields()[0]})
		}
		t.schema = parquet.NewSchema("schema", root)
	}
	path := filepath.Join(t.folder, t.place().path(t.pattern, ""))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if t.file, err = os.Create(path); err == nil {
		t.writer = parquet.NewGenericWriter[any](t.file, append(t.options, t.schema, parquet.Compression(&parquet.Snappy), parquet.PageBufferSize(64<<10))...)
	}
	return err
}

// add writes one episode's rows.
func (t *tableWriter) add(rows columns) (err error) {
	defer recovered(&err)
	if t.roll(); t.file == nil && t.err == nil {
		t.err = t.open(rows)
	}
	if t.err != nil {
		return t.err
	}
	if len(rows) != len(t.schema.Fields()) {
		return fmt.Errorf("%w, and it has %d columns where the first episode has %d", ErrUnlike, len(rows), len(t.schema.Fields()))
	}
	leaves := t.writer.ColumnWriters()
	for _, field := range t.schema.Fields() {
		c, ok := rows.find(field.Name()).as(field)
		if !ok {
			return fmt.Errorf("%w, and its column %q is unlike the first episode's", ErrUnlike, field.Name())
		}
		for _, values := range c.leaves {
			if _, err := leaves[0].WriteRowValues(values); err != nil {
				return err
			}
			leaves = leaves[1:]
		}
	}
	if t.episodes++; t.grouped {
		return t.writer.Flush()
	}
	return nil
}

// as returns a column in another's type, if the two differ at most in the width of their floating-point numbers.
// pandas widens those of the episodes that it has touched.
func (c column) as(want parquet.Node) (column, bool) {
	if c.node == nil || !sameLevels(c.node, want) {
		return c, false
	}
	have, _ := c.leaf()
	need, _ := column{node: want}.leaf()
	from, to := have.Type().Kind(), need.Type().Kind()
	if from == to {
		return c, true
	}
	values := make([]parquet.Value, len(c.values()))
	for i, v := range c.values() {
		switch {
		case v.IsNull():
		case from == parquet.Float && to == parquet.Double:
			v = parquet.DoubleValue(number(v)).Level(v.RepetitionLevel(), v.DefinitionLevel(), 0)
		case from == parquet.Double && to == parquet.Float:
			v = parquet.FloatValue(float32(number(v))).Level(v.RepetitionLevel(), v.DefinitionLevel(), 0)
		default:
			return c, false
		}
		values[i] = v
	}
	return column{c.name, want, [][]parquet.Value{values}}, len(c.leaves) == 1
}

// sameLevels reports whether two types nest alike, and have the same kinds of value in all their leaves but the first.
func sameLevels(a, b parquet.Node) bool {
	if a.Optional() != b.Optional() || a.Repeated() != b.Repeated() || a.Leaf() != b.Leaf() || len(a.Fields()) != len(b.Fields()) {
		return false
	}
	for i, field := range a.Fields() {
		other := b.Fields()[i]
		if !sameLevels(field, other) || i > 0 && (field.Name() != other.Name() || field.Leaf() && field.Type().Kind() != other.Type().Kind()) {
			return false
		}
	}
	return true
}

// ordered is a group whose fields keep their order. Those of a parquet.Group are sorted.
type ordered struct {
	parquet.Group
	fields []parquet.Field
}

func (o ordered) Fields() []parquet.Field { return o.fields }

// plain is a field without the encoding and the compression that its source's file had.
type plain struct{ parquet.Field }

func (p plain) Compression() compress.Codec { return nil }

func (p plain) Encoding() encoding.Encoding {
	if p.Leaf() {
		return &parquet.Plain
	}
	return nil
}

func (p plain) Fields() (fields []parquet.Field) {
	for _, field := range p.Field.Fields() {
		fields = append(fields, plain{field})
	}
	return fields
}
