package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"image"
	"math"
	"slices"

	"github.com/disintegration/imaging"

	"cosmos/internal/settings"
	"cosmos/internal/sys/prefetch"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// An Input is the frames that a job continues, at the job's size, and what steers it.
type Input struct {
	Frames  []*image.NRGBA
	Indices []int       // of the frames in the video or the folder, as in [video.Sequence.Place]; none for a picture
	Times   []float64   // seconds from the video's first frame; none if the frames have no times
	Shape   image.Point // before the frames were resized, for [Input.Settle]

	Init     *Init    // may be nil
	Steering Steering // of gen action and gen transfer
}

// A Source is an input before its time window and brightness are chosen. Jobs with equal ones can share its decoding.
type Source struct {
	video.Selection
	fit                            string
	frames, width, height, windows int
	needsShape                     bool
	steering                       string // all that decides the input of a steered job

	init       video.Selection
	initFrames int // 0 for all
}

// SourceOf returns the job's source.
func SourceOf(s settings.Settings) Source {
	if s.Task.Steered() {
		s.Prompts, s.Seed = nil, 0
		return Source{steering: fmt.Sprint(s.Key(), s.ControlTexts, Job{Settings: s}.Inputs())}
	}
	if s.Task != settings.Video2World && !s.HasInit() {
		return Source{}
	}
	source := Source{
		Selection: SelectionOf(s, cmp.Or(s.Image, s.Video)), fit: s.Fit, frames: s.InputFrames(),
		width: s.Width, height: s.Height, windows: s.TimeWindow.Count, needsShape: s.NeedsShape(), init: initSelection(s),
	}
	if s.Image != "" { // the times are the init's
		source.Start, source.End = 0, 0
	}
	if s.HasInit() && !s.NeedsLength() {
		source.initFrames = s.Frames
	}
	return source
}

// SelectionOf returns the frames of a picture or a video that a job's settings ask for.
func SelectionOf(s settings.Settings, path string) video.Selection {
	return video.Selection{
		Path: path, Start: s.VideoStart, End: s.VideoEnd, FPS: s.FPS, Resample: s.Resample,
		FromStart: s.ContextFirst, Plain: !s.AsDisplayed,
	}
}

// ReadInput returns a job's input.
func ReadInput(ctx context.Context, s settings.Settings) (Input, error) {
	inputs, err := ReadInputs(ctx, []settings.Settings{s})
	return inputs[0], err
}

// ReadInputs returns the inputs of jobs that have one [Source], and decodes it once. Equal inputs share their frames.
func ReadInputs(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	inputs, err := readContexts(ctx, jobs)
	if err != nil || !jobs[0].HasInit() {
		return inputs, err
	}
	init, err := readInit(ctx, jobs[0])
	for i := 0; err == nil && i < len(jobs); i++ {
		inputs[i] = inputs[i].withInit(init, jobs[i])
	}
	return inputs, err
}

func readContexts(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	s, inputs := jobs[0], make([]Input, len(jobs))
	if s.Task.Steered() {
		input, err := readSteered(ctx, s)
		return slices.Repeat([]Input{input}, len(jobs)), err
	}
	if SourceOf(s).Path == "" {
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

// SameVariant reports whether two jobs make the same input of a source.
func SameVariant(a, b settings.Settings) bool {
	return a.TimeWindow == b.TimeWindow && a.Brightness == b.Brightness
}

// readWindows returns the jobs' inputs by the index of their time window, which is 0 if they have none.
func readWindows(ctx context.Context, jobs []settings.Settings) (map[int]Input, error) {
	s, source := jobs[0], SourceOf(jobs[0])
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
		s = s.ForShape(frame.Rect.Size()) // The first frame settles it.
		input.Frames = append(input.Frames, Fit(frame, s))
		input.Shape = cmp.Or(inputs[windows[0]].Shape, frame.Rect.Size())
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
		return src.Open(ctx)
	}
	return src.OpenEnd(ctx, src.frames)
}

// indices returns the frames of one time window or, if there are no windows, those at one end of the sequence.
func (src Source) indices(sequence *video.Sequence, window int) []int {
	spare := sequence.Len() - src.frames
	switch {
	case src.windows > 0:
		return sequence.WindowIndices(prefetch.WindowStart(spare, window, src.windows), src.frames)
	case src.FromStart:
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

// digest identifies an input's pixels, its steering and its init. It is empty if there is none of them.
func digest(input Input) string {
	if len(input.Frames)+len(input.Steering.digest) == 0 && input.Init == nil {
		return ""
	}
	h := sha256.New()
	for _, frame := range input.Frames {
		hashFrame(h, frame)
	}
	h.Write(input.Steering.digest)
	if input.Init != nil {
		h.Write(input.Init.digest)
	}
	return fmt.Sprintf("sha256:%x", h.Sum(nil))
}

func hashFrame(h hash.Hash, frame *image.NRGBA) {
	for y := range frame.Rect.Dy() {
		h.Write(frame.Pix[y*frame.Stride:][:4*frame.Rect.Dx()])
	}
}
