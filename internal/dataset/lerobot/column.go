package lerobot

import (
	"slices"

	"github.com/parquet-go/parquet-go"
)

// A column is some rows of one of a table's fields, as Parquet lays them out: the
// values of each leaf of its type in one series, with levels that say where a list begins.
type column struct {
	name   string
	node   parquet.Node
	leaves [][]parquet.Value
}

// columns are the same rows of several fields.
type columns []column

// find returns the column with a name, or one with no values.
func (cs columns) find(name string) column {
	if i := slices.IndexFunc(cs, func(c column) bool { return c.name == name }); i >= 0 {
		return cs[i]
	}
	return column{}
}

// with returns the columns with one replaced or added.
func (cs columns) with(c column) columns {
	cs = slices.Clone(cs)
	if i := slices.IndexFunc(cs, func(old column) bool { return old.name == c.name }); i >= 0 {
		cs[i] = c
		return cs
	}
	return append(cs, c)
}

// values returns those of the first leaf. Numbers, texts and lists of them have no other.
func (c column) values() []parquet.Value {
	if len(c.leaves) == 0 {
		return nil
	}
	return c.leaves[0]
}

// rowStarts returns where each row begins among a leaf's values, and then where the last ends.
func rowStarts(values []parquet.Value) (starts []int) {
	for i, v := range values {
		if v.RepetitionLevel() == 0 {
			starts = append(starts, i)
		}
	}
	return append(starts, len(values))
}

// slice returns n rows from a given one.
func (c column) slice(from, n int) column {
	c.leaves = slices.Clone(c.leaves)
	for i, values := range c.leaves {
		starts := rowStarts(values)
		c.leaves[i] = values[starts[from]:starts[from+n]]
	}
	return c
}

// width returns the number of values in each row, or 0 if the rows differ or have several leaves.
func (c column) width() int {
	starts := rowStarts(c.values())
	if len(c.leaves) != 1 || len(starts) < 2 {
		return 0
	}
	for i, start := range starts {
		if start != i*starts[1] {
			return 0
		}
	}
	return starts[1]
}

// numbers returns a column's values, row after row, or nil if they are not numbers of one width. A null is NaN.
func (c column) numbers() []float64 {
	if c.width() == 0 || !slices.ContainsFunc(c.values(), isNumber) {
		return nil
	}
	numbers := make([]float64, len(c.values()))
	for i, v := range c.values() {
		numbers[i] = number(v)
	}
	return numbers
}

// leaf returns the first leaf of the column's type, and the number of lists around it.
func (c column) leaf() (node parquet.Node, depth int) {
	for node = c.node; ; node = node.Fields()[0] {
		if node.Repeated() {
			depth++
		}
		if node.Leaf() || len(node.Fields()) == 0 {
			return node, depth
		}
	}
}

// A cell is what our own columns hold.
type cell interface {
	bool | int64 | float32 | float64 | string
}

func nodeOf[T cell]() parquet.Node {
	switch any(*new(T)).(type) {
	case bool:
		return parquet.Leaf(parquet.BooleanType)
	case int64:
		return parquet.Int(64)
	case float32:
		return parquet.Leaf(parquet.FloatType)
	case float64:
		return parquet.Leaf(parquet.DoubleType)
	}
	return parquet.String()
}

// newColumn makes a column whose rows each have a shape, of nested lists. With no shape, a row is one cell.
func newColumn[T cell](name string, cells []T, shape ...int) column {
	node := nodeOf[T]()
	for range shape {
		node = parquet.List(node)
	}
	values := make([]parquet.Value, len(cells))
	for i, x := range cells {
		// The repetition level is the depth of the outermost list that goes on.
		level := len(shape)
		for rest := i; level > 0 && rest%shape[level-1] == 0; level-- {
			rest /= shape[level-1]
		}
		values[i] = parquet.ValueOf(x).Level(level, len(shape), 0)
	}
	return column{name, node, [][]parquet.Value{values}}
}

// series returns a column with a cell for each of n rows.
func series[T cell](name string, n int, at func(row int) T) column {
	cells := make([]T, n)
	for i := range cells {
		cells[i] = at(i)
	}
	return newColumn(name, cells)
}

// single returns a column of one row.
func single[T cell](name string, x T) column { return newColumn(name, []T{x}) }

// flat returns a column of single values, or of lists of one, as optional values, which is how Arrow writes them.
func (c column) flat() column {
	leaf, _ := c.leaf()
	values := make([]parquet.Value, len(c.values()))
	for i, v := range c.values() {
		if values[i] = v.Level(0, 1, 0); v.IsNull() {
			values[i] = v.Level(0, 0, 0)
		}
	}
	return column{c.name, parquet.Optional(parquet.Leaf(leaf.Type())), [][]parquet.Value{values}}
}
