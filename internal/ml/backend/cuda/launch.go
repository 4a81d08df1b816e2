//go:build cuda

package cuda

import (
	"fmt"
	"math"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// overElements appends a kernel that has a thread for each pack of count elements.
// unit divides all the offsets and extents that the kernel works with.
func (c *compiler) overElements(kernel string, count, unit int, args ...any) {
	width := widthFor(unit)
	c.launch(kernel, width, count/width, append([]any{count}, args...))
}

// overRows appends a kernel that has a thread for each pack of a row, up to a block of them.
func (c *compiler) overRows(kernel string, rows, length int, args ...any) {
	width := widthFor(length)
	lanes := lanesFor(length / width)
	c.launch(kernel, width, rows*lanes, append([]any{rows, lanes}, args...))
}

// lanesFor returns how many threads share a row of so many packs.
func lanesFor(packs int) int {
	lanes := 1
	for lanes < min(packs, block) {
		lanes *= 2
	}
	return lanes
}

func widthFor(unit int) int {
	if unit%wide == 0 {
		return wide
	}
	return 1
}

// launch appends a kernel. A value or a view becomes an Array, an int an Index, and a float32 a double.
func (c *compiler) launch(kernel string, width, threads int, args []any) {
	name := fmt.Sprintf("%s_%d", kernel, width)
	function, err := c.modules[width].Function(name)
	if c.fail(err) {
		return
	}
	var views []view
	var slots []int // of the views
	words := make([]uint64, len(args))
	for i, arg := range args {
		if v, ok := arg.(*graph.Value); ok {
			arg = whole(v)
		}
		switch arg := arg.(type) {
		case view:
			if arg.Value != nil {
				views, slots = append(views, arg), append(slots, i)
			}
		case int:
			words[i] = uint64(arg)
		case float32:
			words[i] = math.Float64bits(float64(arg))
		default:
			c.fail(fmt.Errorf("kernel %s cannot take a %T", name, arg))
		}
	}
	c.step(name, func(at []nvidia.Address) error {
		for i, v := range views {
			words[slots[i]] = array(at[i], v.DType)
		}
		return function.Launch((threads+block-1)/block, block, words)
	}, views...)
}

// array returns a kernel's Array.
func array(at nvidia.Address, dtype tensor.DType) uint64 {
	if dtype == tensor.BF16 {
		return uint64(at) + 1
	}
	return uint64(at)
}
