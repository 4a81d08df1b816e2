package input

import (
	"context"
	"image"
	"math"
	"slices"

	"cosmos/internal/job/control"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// A track is a picture or a clip that runs beside a job's frames from the first on. It is read again for each chunk.
type track struct {
	key, path string
	offset    float64 // the seconds by which its times are later than the job's

	// fit brings a frame to the size and the form in which the model takes it. If it is nil, [Fit] does.
	fit   func(*image.NRGBA, settings.Settings) *image.NRGBA
	depth *control.DepthScale // set if its samples are not levels of grey

	size    image.Point  // its own, once it has been opened
	first   *image.NRGBA // once it has been read, if it is kept
	isStill bool         // first stands for every frame
}

func (t track) selection(s settings.Settings) video.Selection {
	selection := selectionOf(s, t.path)
	selection.FromStart, selection.Start = true, max(s.VideoStart+t.offset, 0)
	if s.VideoEnd > 0 {
		selection.End = max(s.VideoEnd+t.offset, math.SmallestNonzeroFloat64)
	}
	if s.HasInit() { // which is taken at the job's frame rate, so that its motion keeps its speed
		selection.Resample, selection.Plain = s.InitVideo != "" && !s.EveryFrame, false
	}
	return selection
}

// A header is what a track tells before it is decoded.
type header struct {
	track
	frames int     // at the job's frame rate
	rate   float64 // its own, or 0 if it has none
}

func (t track) header(ctx context.Context, s settings.Settings) (header, error) {
	if isStream(t.path) {
		return header{}, t.refuseStream(s)
	}
	sequence, err := t.selection(s).Open(ctx)
	if err != nil {
		return header{}, err
	}
	defer sequence.Close()
	t.size, err = sequence.Size(ctx)
	return header{t, sequence.Len(), sequence.Rate()}, err
}

func (t track) refuseStream(s settings.Settings) error {
	return s.Errorf(t.key, "%s is a stream, but it is read more than once; save it as a file", t.path)
}

// lead returns a job with the frame rate of a track, unless the user gave one, and the track's header at that rate.
func (t track) lead(ctx context.Context, s settings.Settings) (settings.Settings, header, error) {
	h, err := t.header(ctx, s)
	own := min(max(math.Round(h.rate*1000)/1000, 0.1), 240)
	if err != nil || h.rate == 0 || s.Given("fps") || s.FPS == own {
		return s, h, err
	}
	if s.FPS = own; t.selection(s).Resample {
		h, err = t.header(ctx, s)
	}
	return s, h, err
}

// timedLike returns a job with the length and the frame rate of a record, unless the user gave them.
func timedLike(s, stored settings.Settings) settings.Settings {
	if !s.Given("fps") {
		s.FPS = stored.FPS
	}
	if !s.Given("num-frames") {
		s.Frames = stored.Frames
	}
	return s
}

// checkInStep refuses a track that shows another view than the lead does, or runs at another speed.
func (h header) checkInStep(s settings.Settings, lead header) error {
	const shapes, rates = 0.04, 0.0002 // that are alike differ by less
	switch {
	case math.Abs(math.Log(float64(h.size.X*lead.size.Y)/float64(h.size.Y*lead.size.X))) > shapes:
		return s.Errorf(h.key, "%s is %dx%d, and %s has another shape, %dx%d; crop them to show the same view",
			h.path, h.size.X, h.size.Y, lead.path, lead.size.X, lead.size.Y)
	case h.selection(s).Resample, h.rate == 0, lead.rate == 0, math.Abs(h.rate/lead.rate-1) <= rates:
		return nil
	}
	remedy := "add --resample"
	if s.EveryFrame {
		remedy = "give --every-frame=false"
	}
	return s.Errorf(h.key, "%s has %.5g frames a second, and %s has %.5g; %s to bring them into step", h.path, h.rate, lead.path, lead.rate, remedy)
}

// read calls each with n frames at their own size, from a given one on.
func (t track) read(ctx context.Context, s settings.Settings, from, n int, each func(*image.NRGBA) error) error {
	if t.isStill || t.first != nil && from+n == 1 {
		for range n {
			if err := each(t.first); err != nil {
				return err
			}
		}
		return nil
	}
	sequence, err := t.selection(s).Open(ctx)
	if err != nil {
		return err
	}
	defer sequence.Close()
	if sequence.Len() < from+n {
		return s.Errorf(t.key, "%s has become shorter since the job began; run it again", t.path)
	}
	if t.depth != nil {
		return readSamples(ctx, sequence, from, n, func(frame *image.Gray16) error { return each(t.depth.Levels(frame)) })
	}
	return sequence.Read(ctx, sequence.Indices(from, n), func(_ int, frame *image.NRGBA) error { return each(frame) })
}

// scan decodes all that a job will use of a track, which finds any damage before the work begins.
func (t track) scan(ctx context.Context, s settings.Settings, each func(*image.NRGBA)) error {
	n := s.Frames
	if t.isStill {
		n = 1
	}
	return t.read(ctx, s, 0, n, func(frame *image.NRGBA) error {
		each(frame)
		return nil
	})
}

func (t track) fitted(frame *image.NRGBA, s settings.Settings) *image.NRGBA {
	if t.fit != nil {
		return t.fit(frame, s)
	}
	return Fit(frame, s)
}

// video returns the track as the model takes it.
func (t track) video(s settings.Settings) pipeline.Video {
	return func(ctx context.Context, from, n int) (frames []*image.NRGBA, err error) {
		if t.isStill {
			return slices.Repeat([]*image.NRGBA{t.fitted(t.first, s)}, n), nil
		}
		err = t.read(ctx, s, from, n, func(frame *image.NRGBA) error {
			frames = append(frames, t.fitted(frame, s))
			return nil
		})
		return frames, err
	}
}
