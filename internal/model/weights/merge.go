package weights

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"cosmos/internal/ml/tensor"
)

// A Factor names a tensor of an adapter, or the two matrices whose product it is.
type Factor struct {
	Whole    string
	Up, Down string // [out, rank] and [rank, in]
}

// An Update adds Scale × Gain × Δ to a tensor. Δ is its Factor, or the product of that and one other.
type Update struct {
	Factor           // alone in a LoRA (Hu et al. 2021, equation 3)
	Hadamard  Factor // in a LoHa, the factor that it is multiplied by element by element (Yeh et al. 2023, section 4)
	Kronecker Factor // in a LoKr, the right factor of a Kronecker product (the same)

	// Magnitude, in a DoRA, names the lengths that the rows of W + Gain × Δ are scaled to (Liu et al. 2024, equation 5).
	// With the shape [1, in], they are the columns'. Scale then says how far to go from W towards that result.
	Magnitude string

	Gain  float64 // what the adapter was trained with; 0 means 1
	Scale float64 // the user's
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
	first := cmp.Or(u.Whole, u.Up)
	weight, err := m.Source.Info(name)
	if err != nil {
		return fmt.Errorf("%s is for %s: %w", first, name, err)
	}
	shape, err := m.shapeOf(u.Factor)
	if err != nil {
		return err
	}
	if second := cmp.Or(u.Hadamard, u.Kronecker); second != (Factor{}) {
		other, err := m.shapeOf(second)
		switch {
		case err != nil:
			return err
		case len(shape) != 2 || len(other) != 2 || second == u.Hadamard && !slices.Equal(shape, other):
			return fmt.Errorf("the factors %v and %v of %s do not fit each other", shape, other, first)
		case second == u.Kronecker:
			shape = tensor.Shape{shape[0] * other[0], shape[1] * other[1]}
		}
	}
	if !slices.Equal(shape, weight.Shape) || shape.Len() == 0 {
		return fmt.Errorf("%s gives an update of %v, which does not fit the weight %v", first, shape, weight.Shape)
	}
	if u.Magnitude == "" {
		return nil
	}
	lengths, err := m.adapter.Info(u.Magnitude)
	fits := func(s tensor.Shape) bool { return slices.Equal(lengths.Shape, s) }
	if err == nil && (len(shape) != 2 || !slices.ContainsFunc([]tensor.Shape{{shape[0]}, {shape[0], 1}, {1, shape[1]}}, fits)) {
		return fmt.Errorf("%s %v does not fit the weight %v", u.Magnitude, lengths.Shape, weight.Shape)
	}
	return err
}

func (m merged) shapeOf(f Factor) (tensor.Shape, error) {
	if f.Whole != "" {
		whole, err := m.adapter.Info(f.Whole)
		return whole.Shape, err
	}
	up, err1 := m.adapter.Info(f.Up)
	down, err2 := m.adapter.Info(f.Down)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	if len(up.Shape) != 2 || len(down.Shape) != 2 || up.Shape[1] != down.Shape[0] || up.Shape[1] == 0 {
		return nil, fmt.Errorf("%s %v and its partner %v do not fit each other", f.Up, up.Shape, down.Shape)
	}
	return tensor.Shape{up.Shape[0], down.Shape[1]}, nil
}

func (m merged) Info(name string) (Info, error) {
	info, err := m.Source.Info(name)
	if _, ok := m.updates[name]; ok {
		info.DType, info.Computed = tensor.F32, true
	}
	return info, err
}

func (m merged) Tensor(name string) (tensor.Tensor, error) {
	weight, err := m.Source.Tensor(name)
	u, ok := m.updates[name]
	if !ok || err != nil {
		return weight, err
	}
	gain := cmp.Or(u.Gain, 1)
	if u.Magnitude == "" {
		return m.add(weight, u, u.Scale*gain)
	}
	direction, err1 := m.add(weight, u, gain)
	lengths, err2 := m.adapter.Tensor(u.Magnitude)
	if err := errors.Join(err1, err2); err != nil {
		return tensor.Tensor{}, err
	}
	rescale(direction, lengths)
	values, share := direction.Floats(), float32(u.Scale)
	if share != 1 {
		for i, w := range weight.Floats() {
			values[i] = w + share*(values[i]-w)
		}
	}
	return direction, nil
}

// add returns weight + scale × Δ as a new float32 tensor.
func (m merged) add(weight tensor.Tensor, u Update, scale float64) (tensor.Tensor, error) {
	second := cmp.Or(u.Hadamard, u.Kronecker)
	if second == (Factor{}) {
		return m.addFactor(weight, u.Factor, scale)
	}
	a, err1 := m.factor(u.Factor)
	b, err2 := m.factor(second)
	if err := errors.Join(err1, err2); err != nil {
		return tensor.Tensor{}, err
	}
	if second == u.Kronecker {
		return addDiff(weight, kronecker(a, b), scale), nil
	}
	values := a.Floats()
	for i, x := range b.Floats() {
		values[i] *= x
	}
	return addDiff(weight, a, scale), nil
}

// factor returns a factor as a new float32 tensor.
func (m merged) factor(f Factor) (tensor.Tensor, error) {
	shape, err := m.shapeOf(f)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return m.addFactor(tensor.New(tensor.F32, shape...), f, 1)
}

func (m merged) addFactor(weight tensor.Tensor, f Factor, scale float64) (tensor.Tensor, error) {
	if f.Whole != "" {
		diff, err := m.adapter.Tensor(f.Whole)
		if err != nil {
			return tensor.Tensor{}, err
		}
		return addDiff(weight, diff, scale), nil
	}
	up, err1 := m.adapter.Tensor(f.Up)
	down, err2 := m.adapter.Tensor(f.Down)
	if err := errors.Join(err1, err2); err != nil {
		return tensor.Tensor{}, err
	}
	return addProduct(weight, up, down, scale, m.threads), nil
}

func (m merged) Check() error { return cmp.Or(m.Source.Check(), m.adapter.Check()) }
func (m merged) Close() error { return errors.Join(m.Source.Close(), m.adapter.Close()) }
