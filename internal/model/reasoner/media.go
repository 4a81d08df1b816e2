package reasoner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"cosmos/internal/model/llm/vision"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// A processor is the config of one of transformers' image or video processors.
type processor struct {
	Mean      [3]float32 `json:"image_mean"`
	Deviation [3]float32 `json:"image_std"`
	Normalize bool       `json:"do_normalize"`
	Rescale   bool       `json:"do_rescale"`
	Factor    float32    `json:"rescale_factor"`
	Resample  int        `json:"resample"` // as Pillow numbers its filters
	// Size bounds the pixels of all the frames together. For Idefics3 it is a side.
	Size struct {
		Fewest int `json:"shortest_edge"`
		Most   int `json:"longest_edge"`
	} `json:"size"`
	MinPixels int  `json:"min_pixels"` // these two are older names, and take precedence
	MaxPixels int  `json:"max_pixels"`
	Tiles     bool `json:"do_image_splitting"`

	Sample    bool     `json:"do_sample_frames"`
	Frames    int      `json:"num_frames"`
	FPS       *float64 `json:"fps"` // nil takes every frame, within the bounds
	MinFrames int      `json:"min_frames"`
	MaxFrames int      `json:"max_frames"`
	// Capped gives a frame no more than FrameTokens, however short the video.
	Capped      bool `json:"cap_pixels_per_frame"`
	FrameTokens int  `json:"max_video_tokens"`
}

func newProcessor(fewest, most int) processor {
	half := [3]float32{0.5, 0.5, 0.5}
	p := processor{
		Mean: half, Deviation: half, Normalize: true, Rescale: true, Factor: 1.0 / 255, Resample: 3,
		Sample: true, FPS: new(2.0), MinFrames: 4, MaxFrames: 768, FrameTokens: 768,
	}
	p.Size.Fewest, p.Size.Most = fewest, most
	return p
}

var filters = map[int]resize.Filter{1: resize.Lanczos, 2: resize.Bilinear, 3: resize.Bicubic}

func (p processor) check() error {
	switch _, known := filters[p.Resample]; {
	case !known:
		return fmt.Errorf("has a resample of %d, which must be 1, 2 or 3", p.Resample)
	case min(p.Size.Most, p.MaxFrames) < 1 || p.Frames < 0 || p.FPS != nil && *p.FPS <= 0 || slices.Min(p.Deviation[:]) <= 0:
		return errors.New("has a size, a number of frames, an fps or an image_std that is not positive")
	}
	return nil
}

func (p processor) levels() *vision.Levels {
	var levels vision.Levels
	for channel := range levels {
		for level := range levels[channel] {
			value := float32(level)
			if p.Rescale {
				value *= p.Factor
			}
			if p.Normalize {
				value = (value - p.Mean[channel]) / p.Deviation[channel]
			}
			levels[channel][level] = value
		}
	}
	return &levels
}

// scale resizes the width first, as torchvision does.
func (p processor) scale(frame *image.NRGBA, size image.Point) *image.NRGBA {
	return resize.Scale(resize.Scale(frame, size.X, frame.Rect.Dy(), filters[p.Resample]), size.X, size.Y, filters[p.Resample])
}

// fit returns the size at which so many frames are seen.
func (p processor) fit(size image.Point, cell, frames, maxPixels int) image.Point {
	most := min(cmp.Or(p.MaxPixels, p.Size.Most), cmp.Or(maxPixels, math.MaxInt))
	return vision.FitCells(size, cell, frames, min(cmp.Or(p.MinPixels, p.Size.Fewest), most), most)
}

// A sight is a picture or a video as the model takes it: steps of one size, each with a placeholder in the text.
type sight struct {
	marker      string // what the chat template writes for it
	text        string // what takes the marker's place
	placeholder string
	size        image.Point
	steps       int
	levels      *vision.Levels
	read        func(context.Context) ([][]*image.NRGBA, error) // returns each step's frames
}

const visionStart, visionEnd = "<|vision_start|>", "<|vision_end|>"

// widest is the reference's limit on the ratio of a frame's sides.
const widest = 200

// look plans how a picture or a video is seen, and reads no pixel. maxPixels, unless it is 0, lowers the model's own limit.
func (c Config) look(part chat.Part, maxPixels int) (sight, error) {
	var size image.Point
	if part.Video != nil {
		size = part.Video.Size
	} else {
		size = part.Picture.Rect.Size()
	}
	switch {
	case max(size.X, size.Y) > widest*min(size.X, size.Y):
		return sight{}, usage.Errorf("the reasoner cannot see %dx%d pixels, since one side may be at most %d times the other; crop it", size.X, size.Y, widest)
	case c.tower.Kind == vision.Idefics3 && part.Video != nil:
		return sight{}, usage.Errorf("this model sees pictures, but no video; use Cosmos 3 or Qwen3-VL")
	case c.tower.Kind == vision.Idefics3:
		return c.lookAtTiles(part.Picture, maxPixels), nil
	case part.Video != nil:
		return c.watch(part.Video, maxPixels), nil
	case c.tower.Kind == vision.Edge:
		size = atLeast(size, c.tower.Cell())
	}
	const pad = "<|image_pad|>"
	size = c.picture.fit(size, c.tower.Cell(), 1, maxPixels)
	return sight{pad, pad, pad, size, 1, c.picture.levels(), func(context.Context) ([][]*image.NRGBA, error) {
		return [][]*image.NRGBA{{c.picture.scale(part.Picture, size)}}, nil
	}}, nil
}

// atLeast enlarges a size until neither side is under a cell's.
func atLeast(size image.Point, cell int) image.Point {
	scale := max(1, float64(cell)/float64(min(size.X, size.Y)))
	return image.Pt(int(float64(size.X)*scale), int(float64(size.Y)*scale))
}

// watch takes evenly spaced frames, and writes each step's time before it. Reference: Qwen3VLVideoProcessor and Qwen3VLProcessor in transformers.
func (c Config) watch(v *chat.Video, maxPixels int) sight {
	const pad = "<|video_pad|>"
	p, fps := c.video, cmp.Or(v.FPS, 24)
	indices := make([]int, p.taken(v.Frames, fps))
	for i := range indices {
		indices[i] = int(math.RoundToEven(float64(i) * (float64(v.Frames-1) / float64(max(len(indices)-1, 1)))))
	}
	s := sight{marker: visionStart + pad + visionEnd, placeholder: pad, levels: p.levels()}
	for step := range slices.Chunk(indices, c.tower.PatchFrames) {
		s.text += fmt.Sprintf("<%.1f seconds>%s", (float64(step[0])/fps+float64(step[len(step)-1])/fps)/2, s.marker)
		s.steps++
	}
	if p.Capped {
		p.Size.Most = len(indices) * max(min(p.FrameTokens*c.tower.Cell()*c.tower.Cell(), p.Size.Most/len(indices)), int(float64(p.Size.Fewest)*1.05))
	}
	s.size = p.fit(atLeast(v.Size, c.tower.Cell()), c.tower.Cell(), s.steps*c.tower.PatchFrames, maxPixels)
	s.read = func(ctx context.Context) ([][]*image.NRGBA, error) {
		frames := make([]*image.NRGBA, len(indices))
		err := v.Read(ctx, indices, func(i int, frame *image.NRGBA) error {
			frames[i] = p.scale(frame, s.size)
			return nil
		})
		return slices.Collect(slices.Chunk(frames, c.tower.PatchFrames)), err
	}
	return s
}

// taken returns how many of a video's frames are seen. MaxFrames always holds, so that memory has a bound.
func (p processor) taken(frames int, fps float64) int {
	n := max(frames, p.MinFrames)
	switch {
	case !p.Sample:
		n = frames
	case p.Frames > 0:
		n = p.Frames
	case p.FPS != nil:
		n = min(max(int(float64(frames)/fps**p.FPS), p.MinFrames, 1), frames)
	}
	return min(n, p.MaxFrames)
}

// VideoOf returns a sequence as a part of a question. It must stay open until that is answered.
func VideoOf(ctx context.Context, q *video.Sequence) (*chat.Video, error) {
	size, err := q.Size(ctx)
	return &chat.Video{Size: size, Frames: q.Len(), FPS: q.Rate(), Read: func(ctx context.Context, steps []int, each func(int, *image.NRGBA) error) error {
		indices := make([]int, len(steps))
		for i, step := range steps {
			indices[i] = q.Indices(step, 1)[0]
		}
		return q.Read(ctx, indices, each)
	}}, err
}
