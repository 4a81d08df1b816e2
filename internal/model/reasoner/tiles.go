package reasoner

import (
	"context"
	"fmt"
	"image"
	"math"

	"github.com/disintegration/imaging"
)

// lookAtTiles shows a picture as SmolVLM takes it: cut into squares, and then whole in one. Reference: Idefics3ImageProcessor in transformers.
func (c Config) lookAtTiles(picture *image.NRGBA, maxPixels int) sight {
	const pad, fence = "<image>", "<fake_token_around_image>"
	p, side, longest := c.picture, c.tower.Side(), min(c.picture.Size.Most, 4096)
	if maxPixels > 0 {
		longest = min(longest, max(int(math.Sqrt(float64(maxPixels))), side))
	}
	scaled := withLongest(picture.Rect.Size(), longest, 2)
	grid := withLongest(scaled, roundUp(longest, side), side).Div(side)
	if !p.Tiles || grid == image.Pt(1, 1) {
		grid = image.Point{}
	}

	s := sight{marker: pad, placeholder: pad, size: image.Pt(side, side), steps: grid.X*grid.Y + 1, levels: p.levels()}
	for row := range grid.Y {
		for column := range grid.X {
			s.text += fmt.Sprintf("%s<row_%d_col_%d>%s", fence, row+1, column+1, pad)
		}
		s.text += "\n"
	}
	if grid.Y > 0 {
		s.text += "\n"
	}
	s.text += fence + "<global-img>" + pad + fence
	s.read = func(context.Context) (steps [][]*image.NRGBA, _ error) {
		whole := p.scale(picture, scaled)
		if grid.Y > 0 {
			whole = p.scale(whole, grid.Mul(side))
		}
		for i := range grid.X * grid.Y {
			steps = append(steps, []*image.NRGBA{imaging.Crop(whole, image.Rectangle{Max: s.size}.Add(image.Pt(i%grid.X, i/grid.X).Mul(side)))})
		}
		return append(steps, []*image.NRGBA{p.scale(whole, s.size)}), nil
	}
	return s
}

// withLongest returns a size of the same shape with its longer side replaced, and the other a multiple of a unit.
func withLongest(size image.Point, longest, unit int) image.Point {
	aspect := float64(size.X) / float64(size.Y)
	if size.X >= size.Y {
		return image.Pt(longest, roundUp(int(float64(longest)/aspect), unit))
	}
	return image.Pt(roundUp(int(float64(longest)*aspect), unit), longest)
}

func roundUp(n, unit int) int { return (max(n, 1) + unit - 1) / unit * unit }
