package vision

import (
	"cmp"
	"image"
	"math"
	"slices"

	"cosmos/internal/ml/tensor"
)

// An order is the sequence in which a picture passes through the tower: window by window, with windows of one size together.
type order struct {
	cells   []image.Point
	patches []image.Point // those of each cell in turn
	groups  []windowGroup
}

// newOrder arranges a picture of a size. The windows at its right and bottom edges may be smaller than the others.
func (c Config) newOrder(size image.Point) (o order) {
	grid, side := image.Rectangle{Max: size.Div(c.cell())}, c.Window/c.cell()
	var windows [][]image.Point
	for y := 0; y < grid.Dy(); y += side {
		for x := 0; x < grid.Dx(); x += side {
			windows = append(windows, points(image.Rect(x, y, x+side, y+side).Intersect(grid)))
		}
	}
	slices.SortStableFunc(windows, func(a, b []image.Point) int { return cmp.Compare(len(b), len(a)) })
	for i, window := range windows {
		if i == 0 || len(window) != len(windows[i-1]) {
			o.groups = append(o.groups, windowGroup{tokens: len(window) * c.Merge * c.Merge})
		}
		o.groups[len(o.groups)-1].windows++
	}
	o.cells = slices.Concat(windows...)
	o.patches = patchesOf(o.cells, c.Merge)
	return o
}

// patchesOf lists those of each cell in turn.
func patchesOf(cells []image.Point, merge int) (patches []image.Point) {
	for _, cell := range cells {
		patches = append(patches, points(image.Rect(0, 0, merge, merge).Add(cell.Mul(merge)))...)
	}
	return patches
}

// points lists those of a rectangle, row by row.
func points(r image.Rectangle) (list []image.Point) {
	for y := r.Min.Y; y < r.Max.Y; y++ {
		for x := r.Min.X; x < r.Max.X; x++ {
			list = append(list, image.Pt(x, y))
		}
	}
	return list
}

// patchify returns [patches, 3 · frames · rows · columns], from a first frame of pixels [frames, height, width, 3] on.
// The last frame stands for any that follow it.
func (c Config) patchify(pixels tensor.Tensor, first int, patches []image.Point) tensor.Tensor {
	all, height, width := pixels.Floats(), pixels.Shape[1], pixels.Shape[2]
	values := make([]float32, 0, len(patches)*c.patchDim())
	for _, patch := range patches {
		square := points(image.Rect(0, 0, c.Patch, c.Patch).Add(patch.Mul(c.Patch)))
		for channel := range 3 {
			for i := range c.PatchFrames {
				frame := min(first+i, pixels.Shape[0]-1)
				for _, p := range square {
					values = append(values, all[((frame*height+p.Y)*width+p.X)*3+channel])
				}
			}
		}
	}
	return tensor.Of(values, len(patches), c.patchDim())
}

// rope returns the tables [patches, head dim / 2]. Half of a head's pairs turn with the patch's row, and half with its column.
func rope(patches []image.Point, headDim int, theta float64) (cos, sin tensor.Tensor) {
	half := headDim / 4
	var cosines, sines []float32
	for _, patch := range patches {
		for _, position := range []int{patch.Y, patch.X} {
			for i := range half {
				sin, cos := math.Sincos(float64(position) * math.Pow(theta, -float64(i)/float64(half)))
				cosines, sines = append(cosines, float32(cos)), append(sines, float32(sin))
			}
		}
	}
	return tensor.Of(cosines, len(patches), 2*half), tensor.Of(sines, len(patches), 2*half)
}
