package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"math"
	"math/big"
	"slices"

	"github.com/disintegration/imaging"

	"cosmos/internal/replay"
	"cosmos/internal/resize"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// An Input is the frames that a video2world job continues, at the job's size. Other tasks have none.
type Input struct {
	Frames  []*image.NRGBA
	Indices []int     // of the frames in the video or the folder; none for a picture
	Times   []float64 // seconds from the video's first frame; none if the frames have no times
}

// A Source is an input before its time window and brightness are chosen. Jobs with equal ones can share its decoding.
type Source struct {
	path, fit                      string
	frames, width, height, windows int
	fps                            float64 // 0 for the video's own
}

// SourceOf returns the job's source.
func SourceOf(s settings.Settings) Source {
	if s.Task != settings.Video2World {
		return Source{}
	}
	source := Source{cmp.Or(s.Image, s.Video), s.Fit, s.InputFrames(), s.Width, s.Height, s.TimeWindow.Count, 0}
	if s.Resample {
		source.fps = s.FPS
	}
	return source
}

// ReadInput returns a job's input.
func ReadInput(ctx context.Context, s settings.Settings) (Input, error) {
	inputs, err := ReadInputs(ctx, []settings.Settings{s})
	return inputs[0], err
}

// ReadInputs returns the inputs of jobs that have one [Source], and decodes it once. Equal inputs share their frames.
func ReadInputs(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	s, inputs := jobs[0], make([]Input, len(jobs))
	if s.Task != settings.Video2World {
		return inputs, nil
	}
	windows := map[int]Input{}
	var err error
	if s.TimeWindow.Count == 0 {
		windows[0], err = readEnd(ctx, s)
	} else {
		err = readWindows(ctx, jobs, windows)
	}
	for i := 0; err == nil && i < len(jobs); i++ {
		if i > 0 && SameVariant(jobs[i-1], jobs[i]) {
			inputs[i] = inputs[i-1]
		} else {
			inputs[i] = brighten(windows[jobs[i].TimeWindow.Index], jobs[i].Brightness)
		}
	}
	return inputs, err
}

// SameVariant reports whether two jobs make the same input of a source.
func SameVariant(a, b settings.Settings) bool {
	return a.TimeWindow == b.TimeWindow && a.Brightness == b.Brightness
}

func readEnd(ctx context.Context, s settings.Settings) (input Input, err error) {
	source := SourceOf(s)
	err = video.Tail(ctx, source.path, source.frames, source.fps, func(frame *image.NRGBA) error {
		input.Frames = append(input.Frames, fit(frame, s))
		return nil
	})
	if err == nil && len(input.Frames) < source.frames {
		err = tooShort(s, len(input.Frames))
	}
	return input, err
}

func readWindows(ctx context.Context, jobs []settings.Settings, into map[int]Input) error {
	s := jobs[0]
	clip, err := video.Open(ctx, s.Video)
	if err != nil {
		return err
	}
	defer clip.Close()
	if _, err := clip.Uniform(1); err != nil { // the windows of a file that was cut short would all move
		return err
	}
	var windows, indices []int
	for _, j := range jobs {
		windows = append(windows, j.TimeWindow.Index)
	}
	slices.Sort(windows)
	windows = slices.Compact(windows)
	for _, window := range windows {
		frames, err := windowFrames(clip, s, window)
		if err != nil {
			return err
		}
		indices = append(indices, frames...)
	}
	return clip.Read(ctx, indices, func(position int, frame *image.NRGBA) error {
		window := windows[position/s.CondFrames]
		input := into[window]
		input.Frames, input.Indices = append(input.Frames, fit(frame, s)), append(input.Indices, indices[position])
		if clip.Timed() {
			input.Times = append(input.Times, clip.Time(indices[position]))
		}
		into[window] = input
		return nil
	})
}

// windowFrames returns the indices of one time window's frames.
func windowFrames(clip *video.Clip, s settings.Settings, window int) ([]int, error) {
	n, length, timed := s.CondFrames, clip.Len(), s.Resample && clip.Timed()
	end := clip.Time(length - 1)
	if timed { // count in steps of 1/fps back from the last frame, with video.Tail's allowance for rounded times
		length = 1 + int((end+0.25/max(clip.Rate(), s.FPS))*s.FPS)
	}
	if length < n {
		return nil, tooShort(s, length)
	}
	start := replay.WindowStart(length-n, window, s.TimeWindow.Count)
	indices, times := make([]int, n), make([]*big.Rat, n)
	for i := range indices {
		indices[i], times[i] = start+i, new(big.Rat).SetFloat64(max(end-float64(length-1-start-i)/s.FPS, 0))
	}
	if timed {
		return clip.AtTimes(times)
	}
	return indices, nil
}

func tooShort(s settings.Settings, n int) error {
	return s.Errorf("video", "%s has %d of the %d frames that the context needs; give a longer one, or --cond-frames %d",
		s.Video, n, s.CondFrames, n-(n-1)%4)
}

func fit(frame *image.NRGBA, s settings.Settings) *image.NRGBA {
	if s.Fit == settings.Crop {
		return resize.Crop(frame, s.Width, s.Height)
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

// digest identifies an input's pixels. It is empty if there are none.
func digest(input Input) string {
	if len(input.Frames) == 0 {
		return ""
	}
	h := sha256.New()
	for _, frame := range input.Frames {
		for y := range frame.Rect.Dy() {
			h.Write(frame.Pix[y*frame.Stride:][:4*frame.Rect.Dx()])
		}
	}
	return fmt.Sprintf("sha256:%x", h.Sum(nil))
}
