package critic

import (
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"slices"

	"github.com/disintegration/imaging"

	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// The flags that one clip's pixels can raise.
const (
	Black  = "black"
	Frozen = "frozen"
)

const (
	sampleFrames = 16
	maxSide      = 768 // of a frame that a critic sees

	// Flags go by the mean colours of a grid of cells, which average the codec's noise away and still show a small thing that moves.
	gridSide    = 64
	blackLevel  = 16 // no cell of a black frame is brighter, in any channel
	stillChange = 8  // no cell of a frozen clip changes by more
)

// A Sample is what is seen of a clip.
type Sample struct {
	Frames []*image.NRGBA // evenly spaced, from the last of the context to the end
	Digest string         // of their pixels
	Flags  []string
}

// Look decodes a sample of an output that begins with so many frames of context. It leaves out all of
// those but the last, since their motion and their light are the recording's and not the model's.
func Look(ctx context.Context, path string, contextFrames int) (s Sample, err error) {
	clip, err := video.Open(ctx, path)
	if err != nil {
		return s, err
	}
	defer clip.Close()
	all, err := clip.All()
	if err != nil {
		return s, err
	}
	all = all[min(max(contextFrames-1, 0), len(all)-1):]
	indices := make([]int, min(len(all), sampleFrames))
	for i := range indices {
		indices[i] = all[i*(len(all)-1)/max(len(indices)-1, 1)]
	}

	pixels := sha256.New()
	var grids [][]byte
	err = clip.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
		pixels.Write(frame.Pix)
		small := resize.Within(frame, maxSide, maxSide)
		s.Frames, grids = append(s.Frames, small), append(grids, gridOf(small))
		return nil
	})
	s.Digest, s.Flags = fmt.Sprintf("%.12x", pixels.Sum(nil)), flagsOf(grids)
	return s, err
}

// gridOf returns the red, green and blue of each cell. A cell has 4 x 4 pixels or more.
func gridOf(frame *image.NRGBA) (levels []byte) {
	cells := func(pixels int) int { return min(gridSide, max(pixels/4, 1)) }
	for cell := range slices.Chunk(imaging.Resize(frame, cells(frame.Rect.Dx()), cells(frame.Rect.Dy()), imaging.Box).Pix, 4) {
		levels = append(levels, cell[:3]...)
	}
	return levels
}

// flagsOf calls a clip black if a quarter of its frames are, and frozen if none differs from the second.
// The first may be the context, and a model's frames can differ from that by their sharpness alone.
func flagsOf(grids [][]byte) (flags []string) {
	black, moves := 0, false
	for i, grid := range grids {
		if slices.Max(grid) <= blackLevel {
			black++
		}
		moves = moves || i > 1 && !slices.EqualFunc(grid, grids[1], func(a, b byte) bool { return max(a, b)-min(a, b) <= stillChange })
	}
	if black > 0 && 4*black >= len(grids) {
		flags = append(flags, Black)
	}
	if len(grids) > 2 && !moves {
		flags = append(flags, Frozen)
	}
	return flags
}
