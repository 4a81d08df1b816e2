package vision

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// Config is the vision_config of a Qwen2.5-VL model.
type Config struct {
	Layers     int    `json:"depth"`
	Dim        int    `json:"hidden_size"`
	HiddenDim  int    `json:"intermediate_size"`
	OutDim     int    `json:"out_hidden_size"`
	Heads      int    `json:"num_heads"`
	Activation string `json:"hidden_act"`

	Patch       int `json:"patch_size"`          // in pixels
	PatchFrames int `json:"temporal_patch_size"` // the frames in a patch
	Merge       int `json:"spatial_merge_size"`  // a cell of Merge x Merge patches gives one feature
	Window      int `json:"window_size"`         // in pixels
	// FullLayers attend to the whole picture, and the others within a window.
	FullLayers []int `json:"fullatt_block_indexes"`

	RoPE struct {
		Theta float64 `json:"rope_theta"`
	} `json:"rope_parameters"`
}

// ParseConfig reads the config.json of the whole model. Absent keys take transformers' defaults.
func ParseConfig(data []byte) (Config, error) {
	c := Config{
		Layers: 32, Dim: 3584, HiddenDim: 3420, OutDim: 3584, Heads: 16, Activation: "silu",
		Patch: 14, PatchFrames: 2, Merge: 2, Window: 112, FullLayers: []int{7, 15, 23, 31},
	}
	c.RoPE.Theta = 10000
	var file struct {
		Vision json.RawMessage `json:"vision_config"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return c, err
	} else if file.Vision == nil {
		return c, errors.New("it has no vision_config")
	}
	if err := json.Unmarshal(file.Vision, &c); err != nil {
		return c, fmt.Errorf("vision_config: %w", err)
	}
	return c, c.check()
}

func (c Config) check() error {
	err := nn.CheckBounds(
		nn.Count("depth", c.Layers), nn.Width("hidden_size", c.Dim), nn.Width("intermediate_size", c.HiddenDim),
		nn.Width("out_hidden_size", c.OutDim), nn.Count("num_heads", c.Heads), nn.Count("patch_size", c.Patch),
		nn.Count("temporal_patch_size", c.PatchFrames), nn.Count("spatial_merge_size", c.Merge),
	)
	switch {
	case err != nil:
		return err
	case c.Dim%(4*c.Heads) != 0:
		return fmt.Errorf("hidden_size is %d, but RoPE needs a multiple of 4 for each of the %d heads", c.Dim, c.Heads)
	case c.Window < c.cell():
		return fmt.Errorf("window_size is %d, but must be %d or more", c.Window, c.cell())
	case c.RoPE.Theta <= 0:
		return fmt.Errorf("rope_theta is %g, but must be positive", c.RoPE.Theta)
	case c.Activation != "silu":
		return fmt.Errorf("hidden_act is %q, but must be silu", c.Activation)
	}
	return nil
}

// cell is the side, in pixels, of the square that gives one feature.
func (c Config) cell() int { return c.Patch * c.Merge }

func (c Config) headDim() int { return c.Dim / c.Heads }

func (c Config) patchDim() int { return 3 * c.PatchFrames * c.Patch * c.Patch }

// Resized returns the size at which the tower takes frames: the nearest of whole cells, and from 4 to 16384 of them,
// as in the released preprocessor_config.json.
func (c Config) Resized(size image.Point) image.Point {
	cell := c.cell()
	return FitCells(size, cell, 1, 4*cell*cell, 16384*cell*cell)
}

// FitCells returns the size nearest to a frame's that is made of whole cells, and at which so many frames
// have from fewest to most pixels in all. Reference: smart_resize in transformers.
func FitCells(size image.Point, cellSide, frames, fewest, most int) image.Point {
	width, height, cell, n := float64(size.X), float64(size.Y), float64(cellSide), float64(frames)
	columns, rows := math.RoundToEven(width/cell), math.RoundToEven(height/cell)
	switch pixels := n * columns * rows * cell * cell; {
	case pixels > float64(most):
		shrink := math.Sqrt(n * width * height / float64(most))
		columns, rows = math.Floor(width/shrink/cell), math.Floor(height/shrink/cell)
	case pixels < float64(fewest):
		grow := math.Sqrt(float64(fewest) / (n * width * height))
		columns, rows = math.Ceil(width*grow/cell), math.Ceil(height*grow/cell)
	}
	return image.Pt(max(int(columns), 1), max(int(rows), 1)).Mul(cellSide)
}

const kernelName = "patch_embed.proj.weight"

func blockPrefix(i int) string { return fmt.Sprintf("blocks.%d.", i) }

// Layout lists the tower's tensors, with no "visual." before their names.
func (c Config) Layout() nn.Layout {
	layout, b := nn.Layout{kernelName: {c.Dim, 3, c.PatchFrames, c.Patch, c.Patch}}, builder{c, tensor.F32, c.Merge * c.Merge}
	block := b.block(b.whole())
	for i := range c.Layers {
		layout.Add(blockPrefix(i), block)
	}
	layout.Add("", b.merger())
	return layout
}
