package pipeline

import (
	"encoding/binary"
	"image"
	"math"
	"sync"

	"cosmos/internal/ml/backend/host"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cores"
)

// Pixels returns frames of one size as [frames, height, width, 3] in [-1, 1].
func Pixels(frames []*image.NRGBA) tensor.Tensor {
	var values [256]float32
	for level := range values {
		values[level] = float32(level)/255*2 - 1
	}
	size := frames[0].Rect.Size()
	t := tensor.New(tensor.F32, len(frames), size.Y, size.X, 3)
	cores.Split(len(frames)*size.Y, 3*size.X, func(from, to int) {
		for row := from; row < to; row++ {
			frame := frames[row/size.Y]
			rgba, rgb := frame.Pix[row%size.Y*frame.Stride:], t.Floats()[3*size.X*row:]
			for x := range size.X {
				rgb[3*x], rgb[3*x+1], rgb[3*x+2] = values[rgba[4*x]], values[rgba[4*x+1]], values[rgba[4*x+2]]
			}
		}
	})
	return t
}

// level rounds a value in [-1, 1] to 8 bits.
func level(x float32) uint8 {
	return uint8(math.RoundToEven(float64(min(max(x/2+0.5, 0), 1) * 255)))
}

// levelsOfBF16 has the level of each value of that format.
var levelsOfBF16 = sync.OnceValue(func() *[1 << 16]uint8 {
	levels := new([1 << 16]uint8)
	for bits := range levels {
		levels[bits] = level(math.Float32frombits(uint32(bits) << 16))
	}
	return levels
})

// picture rounds one frame [1, height, width, 3] to 8 bits.
func picture(pixels tensor.Tensor) *image.NRGBA {
	frame := image.NewNRGBA(image.Rect(0, 0, pixels.Shape[2], pixels.Shape[1]))
	host.PreferHugePages(frame.Pix)
	pixels.Shape = tensor.Shape{len(frame.Pix) / 4, 3}
	cores.Split(pixels.Shape[0], 3, func(from, to int) {
		if part := pixels.Slice(from, to); part.DType == tensor.BF16 {
			lookUpLevels(frame.Pix[4*from:], part.Data)
		} else {
			roundLevels(frame.Pix[4*from:], part.Floats())
		}
	})
	return frame
}

func roundLevels(rgba []byte, rgb []float32) {
	for ; len(rgb) >= 3 && len(rgba) >= 4; rgb, rgba = rgb[3:], rgba[4:] {
		rgba[0], rgba[1], rgba[2], rgba[3] = level(rgb[0]), level(rgb[1]), level(rgb[2]), 255
	}
}

func lookUpLevels(rgba, rgb []byte) {
	levels := levelsOfBF16()
	at := func(value []byte) uint32 { return uint32(levels[binary.LittleEndian.Uint16(value)]) }
	for ; len(rgb) >= 6 && len(rgba) >= 4; rgb, rgba = rgb[6:], rgba[4:] {
		binary.LittleEndian.PutUint32(rgba, at(rgb)|at(rgb[2:])<<8|at(rgb[4:])<<16|255<<24)
	}
}
