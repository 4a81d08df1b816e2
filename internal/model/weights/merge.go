package weights

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"cosmos/internal/ml/tensor"
)

// An Update adds Scale × Up · Down to a weight [out, in] (Hu et al. 2021, equation 3),
// or Scale × Diff to a tensor of any shape.
type Update struct {
	Up, Down string // names in the adapter, of tensors [out, rank] and [rank, in]
	Scale    float64
	Diff     string // in place of Up and Down
}

// Merge returns base with an update added to each weight that updates has as a key.
// Closing the result closes base and adapter.
//
// A merged tensor is computed when it is asked for, and not kept. It is float32,
// so that several updates add up unrounded and the caller rounds once, if at all.
// A weight whose update has scale 0 is base's own.
func Merge(base, adapter Source, updates map[string]Update, threads int) (Source, error) {
	m := merged{base, adapter, map[string]Update{}, threads}
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		u := updates[name]
		if err := m.check(name, u); err != nil {
			return nil, err
		}
		if u.Scale != 0 {
			m.updates[name] = u
		}
	}
	return m, nil
}

type merged struct {
	Source
	adapter Source
	updates map[string]Update
	threads int
}

func (m merged) check(name string, u Update) error {
	if u.Diff != "" {
		return m.checkDiff(name, u)
	}
	weight, err1 := m.Source.Info(name)
	up, err2 := m.adapter.Info(u.Up)
	down, err3 := m.adapter.Info(u.Down)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	if len(up.Shape) != 2 || len(down.Shape) != 2 || up.Shape[1] != down.Shape[0] || up.Shape[1] == 0 ||
		!slices.Equal(weight.Shape, tensor.Shape{up.Shape[0], down.Shape[1]}) {
		return fmt.Errorf("%s %v and its partner %v do not fit the weight %v", u.Up, up.Shape, down.Shape, weight.Shape)
	}
	return nil
}

func (m merged) checkDiff(name string, u Update) error {
	weight, err := m.Source.Info(name)
	if err != nil {
		return fmt.Errorf("%s is for %s: %w", u.Diff, name, err)
	}
	diff, err := m.adapter.Info(u.Diff)
	if err == nil && !slices.Equal(diff.Shape, weight.Shape) {
		return fmt.Errorf("%s %v does not fit the weight %v", u.Diff, diff.Shape, weight.Shape)
	}
	return err
}

func (m merged) Info(name string) (Info, error) {
	info, err := m.Source.Info(name)
	if _, ok := m.updates[name]; ok {
		info.DType, info.Computed = tensor.F32, true
	}
	return info, err
}

func (m merged) Tensor(name string) (tensor.Tensor, error) {
	weight, err1 := m.Source.Tensor(name)
	u, ok := m.updates[name]
	if !ok {
		return weight, err1
	}
	if u.Diff != "" {
		diff, err2 := m.adapter.Tensor(u.Diff)
		if err := errors.Join(err1, err2); err != nil {
			return tensor.Tensor{}, err
		}
		return addDiff(weight, diff, u.Scale), nil
	}
	up, err2 := m.adapter.Tensor(u.Up)
	down, err3 := m.adapter.Tensor(u.Down)
	if err := errors.Join(err1, err2, err3); err != nil {
		return tensor.Tensor{}, err
	}
	return addProduct(weight, up, down, u.Scale, m.threads), nil
}

func (m merged) Check() error { return cmp.Or(m.Source.Check(), m.adapter.Check()) }
func (m merged) Close() error { return errors.Join(m.Source.Close(), m.adapter.Close()) }

// addDiff returns weight + scale × diff in float32.
func addDiff(weight, diff tensor.Tensor, scale float64) tensor.Tensor {
	sum := slices.Clone(weight.Floats())
	for i, d := range diff.Floats() {
		sum[i] += float32(scale) * d
	}
	return tensor.Of(sum, weight.Shape...)
}

// The product is computed a band of rows and a panel of columns at a time.
const band, panel = 8, 64

// addProduct returns weight + scale × up · down in float32.
func addProduct(weight, up, down tensor.Tensor, scale float64, threads int) tensor.Tensor {
	rows, cols, rank := weight.Shape[0], weight.Shape[1], down.Shape[0]
	factors, panels := slices.Clone(up.Floats()), toPanels(down)
	for i := range factors {
		factors[i] *= float32(scale)
	}
	out := tensor.New(tensor.F32, rows, cols)
	inParallel(threads, rows, band, func(from, to int) {
		dst := out.Slice(from, to).Floats()
		weight.DType.Decode(dst, weight.Slice(from, to).Data)
		for col := 0; col < cols; col += panel {
			width, basis := min(panel, cols-col), panels[col*rank:][:panel*rank]
			for row := range to - from {
				addRows(dst[row*cols+col:][:width], factors[(from+row)*rank:][:rank], basis)
			}
		}
	})
	return out
}

// toPanels reorders a matrix to [panels, rank, panel], padded with zeros. In place,
// a panel's rows would lie a power of two apart and evict each other from the cache.
func toPanels(down tensor.Tensor) []float32 {
	rank, cols, values := down.Shape[0], down.Shape[1], down.Floats()
	panels := make([]float32, (cols+panel-1)/panel*panel*rank)
	for r := range rank {
		row := values[r*cols:][:cols]
		for col := 0; col < cols; col += panel {
			copy(panels[col*rank+r*panel:][:panel], row[col:])
		}
	}
	return panels
}

// addRowsGo adds to dst the rows of a panel, each times its factor.
// It sums them first, so that the weight is rounded once.
func addRowsGo(dst, factors, rows []float32) {
	for j := 0; j < len(dst); j += 4 {
		var s0, s1, s2, s3 float32
		for r, f := range factors {
			x := (*[4]float32)(rows[r*panel+j:])
			s0, s1, s2, s3 = s0+f*x[0], s1+f*x[1], s2+f*x[2], s3+f*x[3]
		}
		sums := [...]float32{s0, s1, s2, s3}
		for k := range min(4, len(dst)-j) {
			dst[j+k] += sums[k]
		}
	}
}
