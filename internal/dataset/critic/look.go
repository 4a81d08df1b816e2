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

// MaxSide is that of a frame which a critic sees.
const MaxSide = 768

const (
	sampleFrames  = 16
	outlineFrames = 128 // that are compared with a source

	// Flags go by the mean colours of a grid of cells, which average the codec's noise away and still show a small thing that moves.
	gridSide    = 64
	blackLevel  = 16 // no cell of a black frame is brighter, in any channel
	stillChange = 8  // no cell of a frozen clip changes by more
)

// A Sample is what is seen of a clip.
type Sample struct {
	Frames  []*image.NRGBA // evenly spaced, from the last of the context to the end
	Indices []int          // of those among the job's frames
	Digest  string         // of their pixels
	Flags   []string
}

// Look decodes a sample of an output of so many frames, which begins with some of context. It leaves out
// all of those but the last, since their motion and their light are the recording's and not the model's.
func Look(ctx context.Context, path string, frames, contextFrames int) (s Sample, err error) {
	pixels := sha256.New()
	var grids [][]byte
	s.Indices, err = readSpread(ctx, path, frames, max(contextFrames-1, 0), sampleFrames, func(frame *image.NRGBA) {
		pixels.Write(frame.Pix)
		small := resize.Within(frame, MaxSide, MaxSide)
		s.Frames, grids = append(s.Frames, small), append(grids, gridOf(small))
	})
	s.Digest, s.Flags = fmt.Sprintf("%.12x", pixels.Sum(nil)), flagsOf(grids)
	return s, err
}

// Outline decodes the frames that a [Fidelity] compares, which are smaller and more than a critic's.
func Outline(ctx context.Context, path string, frames int) (s Sample, err error) {
	s.Indices, err = readSpread(ctx, path, frames, 0, outlineFrames, func(frame *image.NRGBA) {
		s.Frames = append(s.Frames, resize.Within(frame, FineSide, FineSide))
	})
	return s, err
}

// readSpread reads up to n evenly spaced frames of an output, from a given one to the last.
// It returns their places among the job's frames, of which a fast GIF holds only some.
func readSpread(ctx context.Context, path string, frames, from, n int, each func(*image.NRGBA)) (places []int, err error) {
	clip, err := video.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer clip.Close()
	all, err := clip.All()
	if err != nil {
		return nil, err
	}
	rest := all[min(from, len(all)-1):]
	indices := make([]int, min(len(rest), n))
	for i := range indices {
		indices[i] = rest[i*(len(rest)-1)/max(len(indices)-1, 1)]
		places = append(places, indices[i]*frames/len(all))
	}
	return places, clip.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
		each(frame)
		return nil
	})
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
