// Package video reads frames from stills, animations, folders of pictures and video files.
//
// Frames come out as a player shows them: upright, with square pixels, 8 bits a
// channel and any transparency over white. Each is an opaque *image.NRGBA with its
// origin at 0,0. Video files need the ffmpeg and ffprobe programs; nothing else does.
//
// [Open] lists a clip's frames, its methods choose among them, and [Clip.Read] decodes
// the chosen ones. A [Selection] gives a part of a clip at a model's frame rate.
package video

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"maps"
	"math/big"
	"os"
	"slices"

	"cosmos/internal/sys/usage"
)

// Limits on input. Each is checked before the memory is allocated.
const (
	MaxSide   = 65535      // of a frame
	MaxPixels = 1 << 27    // of a frame
	MaxFrames = 10_000_000 // of a clip
	MaxChosen = 1_000_000  // frames in one selection
)

// maxPictureBytes is the limit on a picture's file, which is read whole.
const maxPictureBytes = 1 << 30

// CheckSize returns a usage error if w x h, the size of what name names, is past the limits.
func CheckSize(name string, w, h int) error { return file{name: name}.checkSize(w, h) }

func (f file) checkSize(w, h int) error {
	switch {
	case w < 1 || h < 1:
		return usage.Errorf("%s is %dx%d; a picture must be at least 1x1", f.name, w, h)
	case w > MaxSide || h > MaxSide || w*h > f.pixelLimit():
		return f.tooLarge(fmt.Sprintf("%dx%d", w, h))
	}
	return nil
}

func (f file) pixelLimit() int { return cmp.Or(f.maxPixels, MaxPixels) }

func (f file) tooLarge(size string) error {
	return usage.Errorf("%s is %s, past the limit of %d pixels a side and %d megapixels; make it smaller", f.name, size, MaxSide, f.pixelLimit()/1_000_000)
}

// A Clip is a list of at least one frame. It holds no pixels.
type Clip struct {
	name    string
	source  source
	count   int
	ticks   []int64  // when each frame appears, ascending; nil for stills and folders
	tick    *big.Rat // seconds a tick
	rate    float64  // average frames a second
	cut     bool     // the file ends early, and count covers only the frames before the break
	skipped float64  // seconds of a video that come before the frames listed
	spool   string   // a temporary copy of a stream
}

// A source decodes the frames at indices, which ascend without repeats.
type source interface {
	read(ctx context.Context, indices []int, each func(*image.NRGBA) error) error
}

// Len returns the number of frames.
func (c *Clip) Len() int { return c.count }

// Timed reports whether the frames have times. Those of stills and folders do not.
func (c *Clip) Timed() bool { return c.ticks != nil }

// Rate returns the average number of frames a second, or 0 if the clip is not timed.
func (c *Clip) Rate() float64 { return c.rate }

// Time returns the seconds from the first frame to frame i, or 0 if the clip is not timed.
func (c *Clip) Time(i int) float64 {
	if !c.Timed() {
		return 0
	}
	seconds, _ := c.exactTime(i).Float64()
	return seconds
}

func (c *Clip) exactTime(i int) *big.Rat {
	t := big.NewRat(c.ticks[i]-c.ticks[0], 1)
	return t.Mul(t, c.tick)
}

// Read calls each with the frame indices[position] for every position in turn. It decodes
// a frame once, however often and wherever it comes. each may keep a frame but not change
// it: repeats may share one.
func (c *Clip) Read(ctx context.Context, indices []int, each func(position int, frame *image.NRGBA) error) error {
	if err := c.Check(indices); err != nil || len(indices) == 0 {
		return err
	}
	lastUse := make(map[int]int, len(indices))
	for position, index := range indices {
		lastUse[index] = position
	}
	var early reorderBuffer
	defer early.close()

	pending, position := slices.Sorted(maps.Keys(lastUse)), 0
	return c.source.read(ctx, pending, func(decoded *image.NRGBA) error {
		current := pending[0]
		pending = pending[1:]
		for ; position < len(indices) && indices[position] <= current; position++ {
			frame, err := decoded, ctx.Err()
			if err == nil && indices[position] != current {
				frame, err = early.get(indices[position])
			}
			if err == nil {
				err = each(position, frame)
			}
			if err != nil {
				return err
			}
		}
		if lastUse[current] >= position {
			return early.put(current, decoded)
		}
		return nil
	})
}

// Close removes the temporary copy of a clip that came from a stream.
func (c *Clip) Close() error {
	if c.spool == "" {
		return nil
	}
	return os.Remove(c.spool)
}
