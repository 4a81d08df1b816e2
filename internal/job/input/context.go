package input

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"math"
	"os"
	"slices"

	"github.com/disintegration/imaging"

	"cosmos/internal/settings"
	"cosmos/internal/sys/prefetch"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// continuing is the task of a job that goes on from a picture or from some frames of a video, its context, or from nothing.
type continuing struct{}

// selectionOf returns the frames of a picture or a video that a job's settings ask for.
func selectionOf(s settings.Settings, path string) video.Selection {
	return video.Selection{
		Path: path, Start: s.VideoStart, End: s.VideoEnd, FPS: s.FPS, Resample: s.Resample,
		FromStart: s.ContextFirst, Plain: !s.AsDisplayed,
	}
}

func contextOf(s settings.Settings) Source {
	if s.Task != settings.Video2World || contextPath(s) == "" {
		return Source{}
	}
	source := Source{
		context: selectionOf(s, contextPath(s)), fit: s.Fit, frames: s.InputFrames(),
		width: s.Width, height: s.Height, windows: s.TimeWindow.Count, needsShape: s.NeedsShape(),
	}
	if s.Image != "" { // the times are the init's
		source.context.Start, source.context.End = 0, 0
	}
	return source
}

func (continuing) measure(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	selection := contextOf(s).context
	if selection.Path == "" || isStream(selection.Path) {
		return s, nil
	}
	if !s.NeedsShape() {
		if _, err := os.Stat(selection.Path); err == nil { // or else opening it says what is wrong
			return s, nil
		}
	}
	shape, err := shapeOf(ctx, selection)
	return s.ForShape(shape), err
}

func (continuing) like(s, stored settings.Settings) settings.Settings {
	if contextPath(s) == "" {
		return s
	}
	return s.ForShape(sizeOf(stored))
}

func (c continuing) check(ctx context.Context, s settings.Settings) error {
	source := contextOf(s)
	if source.context.Path == "" || source.headerShowsEnough(0) {
		return nil
	}
	_, err := c.read(ctx, []settings.Settings{s})
	return err
}

// headerShowsEnough reports whether the file's header alone shows that it has the context, and some frames to spare.
func (src Source) headerShowsEnough(spare int) bool {
	c := src.context
	header, _ := video.ReadHeader(c.Path)
	if header.Size.X > 0 && src.frames+spare == 1 && c.Start == 0 {
		return true
	}
	seconds := min(cmp.Or(c.End, header.Seconds), header.Seconds) - c.Start
	return seconds*min(header.Rate, c.FPS) > float64(src.frames+spare+1)
}

func (continuing) read(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	inputs := make([]Input, len(jobs))
	if contextOf(jobs[0]).context.Path == "" {
		return inputs, nil
	}
	windows, err := readWindows(ctx, jobs)
	for i := 0; err == nil && i < len(jobs); i++ {
		if i > 0 && SameVariant(jobs[i-1], jobs[i]) {
			inputs[i] = inputs[i-1]
		} else {
			inputs[i] = brighten(windows[jobs[i].TimeWindow.Index], jobs[i].Brightness)
		}
	}
	return inputs, err
}

// FirstWindows returns, for each of a job's time windows, the first that has the same frames. It is nil if
// each has its own, as it does unless the video is too short for so many, or if the video cannot be read.
func FirstWindows(ctx context.Context, s settings.Settings) []int {
	src := contextOf(s)
	if src.windows < 2 || isStream(src.context.Path) || src.headerShowsEnough(src.windows) {
		return nil
	}
	sequence, err := src.context.Open(ctx)
	if err != nil {
		return nil
	}
	defer sequence.Close()
	if sequence.Len() < src.frames {
		return nil
	}
	firsts := make([]int, src.windows)
	for i := 1; i < len(firsts); i++ {
		firsts[i] = i
		if slices.Equal(src.indices(sequence, i), src.indices(sequence, i-1)) {
			firsts[i] = firsts[i-1]
		}
	}
	return firsts
}

// SameVariant reports whether two jobs make the same input of a source.
func SameVariant(a, b settings.Settings) bool {
	return a.TimeWindow == b.TimeWindow && a.Brightness == b.Brightness
}

// readWindows returns the jobs' inputs by the index of their time window, which is 0 if they have none.
func readWindows(ctx context.Context, jobs []settings.Settings) (map[int]Input, error) {
	s, source := jobs[0], contextOf(jobs[0])
	sequence, err := source.open(ctx)
	if err != nil {
		return nil, err
	}
	defer sequence.Close()
	if sequence.Len() < source.frames {
		return nil, tooShort(s, sequence)
	}
	var windows, indices []int
	for _, j := range jobs {
		windows = append(windows, j.TimeWindow.Index)
	}
	slices.Sort(windows)
	windows = slices.Compact(windows)
	for _, window := range windows {
		indices = append(indices, source.indices(sequence, window)...)
	}

	inputs := map[int]Input{}
	err = sequence.Read(ctx, indices, func(position int, frame *image.NRGBA) error {
		window := windows[position/source.frames]
		input := inputs[window]
		s = s.ForShape(frame.Rect.Size()) // the first frame decides it
		input.Frames = append(input.Frames, Fit(frame, s))
		input.shape = cmp.Or(inputs[windows[0]].shape, frame.Rect.Size())
		if index, seconds := sequence.Place(indices[position]); sequence.Timed() {
			input.Indices, input.Times = append(input.Indices, index), append(input.Times, math.Round(seconds*1e6)/1e6)
		} else if s.Video != "" {
			input.Indices = append(input.Indices, index)
		}
		inputs[window] = input
		return nil
	})
	return inputs, err
}

func (src Source) open(ctx context.Context) (*video.Sequence, error) {
	if src.windows > 0 {
		return src.context.Open(ctx)
	}
	return src.context.OpenEnd(ctx, src.frames)
}

// indices returns the frames of one time window or, if there are no windows, those at one end of the sequence.
func (src Source) indices(sequence *video.Sequence, window int) []int {
	spare := sequence.Len() - src.frames
	switch {
	case src.windows > 0:
		return sequence.WindowIndices(prefetch.WindowStart(spare, window, src.windows), src.frames)
	case src.context.FromStart:
		return sequence.Indices(0, src.frames)
	}
	return sequence.Indices(spare, src.frames)
}

func tooShort(s settings.Settings, sequence *video.Sequence) error {
	n, rate := sequence.Len(), ""
	remedy := fmt.Sprintf("--cond-frames %d", n-(n-1)%4)
	if s.Resample && sequence.Rate() > s.FPS {
		rate, remedy = fmt.Sprintf(" at %g a second", s.FPS), remedy+", or --resample=false to slow it down"
	}
	return s.Errorf("video", "%s has %d of the %d frames that the context needs%s; give a longer one, or %s", s.Video, n, s.CondFrames, rate, remedy)
}

// Fit brings a frame to the job's size.
func Fit(frame *image.NRGBA, s settings.Settings) *image.NRGBA {
	switch s.Fit {
	case settings.Crop:
		return resize.Crop(frame, s.Width, s.Height)
	case settings.Pad:
		return resize.Pad(frame, s.Width, s.Height)
	case settings.Interpolate: // as diffusers' VideoProcessor does when it is given a picture as a tensor, and a clip as pictures
		if s.Image != "" {
			return resize.Nearest(frame, s.Width, s.Height)
		}
		return resize.Scale(frame, s.Width, s.Height, resize.Bilinear)
	}
	return resize.Stretch(frame, s.Width, s.Height)
}

// brighten multiplies the levels by a factor, up to white. A factor of 0 stands for none.
func brighten(input Input, factor float64) Input {
	if factor == 0 {
		return input
	}
	bright := make([]*image.NRGBA, len(input.Frames))
	for i, frame := range input.Frames {
		bright[i] = imaging.Clone(frame)
		for at, level := range bright[i].Pix {
			if at%4 != 3 {
				bright[i].Pix[at] = uint8(min(math.Round(float64(level)*factor), 255))
			}
		}
	}
	input.Frames = bright
	return input
}
