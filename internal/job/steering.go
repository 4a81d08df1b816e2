package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"math"
	"slices"

	"cosmos/internal/guard"
	"cosmos/internal/job/action"
	"cosmos/internal/job/control"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// A Steering is the actions and the videos that steer a clip. The videos stay on the disk until their chunk is due.
type Steering struct {
	actions tensor.Tensor // in the model's units
	stats   action.Stats
	videos  []pipeline.Video

	sample []*image.NRGBA // of the videos, for the guard
	digest []byte
}

// A track is a video that a steered job reads from its start.
type track struct {
	key, path string
	convert   func(*image.NRGBA) *image.NRGBA // after it is brought to size; may be nil
}

// tracksOf returns a job's controls in their order, or else its picture or video.
func tracksOf(s settings.Settings) (tracks []track) {
	if s.Image != "" && s.Task == settings.Action {
		return []track{{key: "image", path: s.Image}}
	} else if s.Task == settings.Action {
		return []track{{key: "video", path: s.Video}}
	}
	for _, c := range s.Controls() {
		t := track{key: "control", path: c.Path}
		if c.Path == "" {
			compute, preset := control.Edges, control.Presets[s.EdgeThreshold]
			if c.Kind == "blur" {
				compute, preset = control.Blur, control.Presets[s.BlurStrength]
			}
			t = track{"video", s.Video, func(frame *image.NRGBA) *image.NRGBA { return compute(frame, preset) }}
		}
		tracks = append(tracks, t)
	}
	return tracks
}

func (t track) selection(s settings.Settings) video.Selection {
	selection := SelectionOf(s, t.path)
	selection.FromStart = true
	return selection
}

// A measure is what a track's headers tell.
type measure struct {
	track
	size   image.Point
	frames int     // at the job's frame rate
	rate   float64 // its own, or 0 if it has none
}

func (t track) measure(ctx context.Context, s settings.Settings) (m measure, err error) {
	selection := t.selection(s)
	sequence, err := selection.Open(ctx)
	if err != nil {
		return m, err
	}
	defer sequence.Close()
	if !(Source{Selection: selection}).rereadable() {
		return m, s.Errorf(t.key, "%s is a stream, and gen %s reads its input more than once; save it as a file", t.path, s.Task)
	}
	size, err := selection.Size(ctx)
	return measure{t, size, sequence.Len(), sequence.Rate()}, err
}

// Measure returns a steered job with the size, the length and the frame rate that its inputs give it, and any other job as it is.
func Measure(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	switch s.Task {
	case settings.Action:
		return measureAction(ctx, s)
	case settings.Transfer:
		return measureTransfer(ctx, s)
	}
	return s, nil
}

// ownRate returns a job with the frame rate of its video, unless the user gave one.
func ownRate(s settings.Settings, m measure) settings.Settings {
	if m.rate > 0 && !s.Given("fps") {
		s.FPS = min(max(math.Round(m.rate*1000)/1000, 0.1), 240)
	}
	return s
}

func measureAction(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	m, err := tracksOf(s)[0].measure(ctx, s)
	if err != nil {
		return s, err
	}
	if s.Mode == settings.Inverse && m.frames < s.Frames {
		return s, s.Errorf("video", "%s has %d frames, but %d actions lie between %d; give a longer one, or a smaller --horizon", s.Video, m.frames, s.Frames-1, s.Frames)
	}
	s = ownRate(s, m).OnCanvas(contentShape(s, m.size))
	content := contentSize(s, m.size)
	s.Width, s.Height = wholeUnits(content.X), wholeUnits(content.Y)
	if s.Mode != settings.Forward {
		return s, nil
	}

	actions, err := readActions(s)
	if err != nil {
		return s, err
	}
	steps, width := actions.Shape[0], actions.Shape[1]
	switch want := s.Family.Domains[s.Domain].Width; {
	case want > 0 && width != want:
		return s, s.Errorf("actions", "%s has %d actions of %d values, but an action of %s has %d; give a row for each step, or another --domain",
			s.ActionsFile, steps, width, s.Domain, want)
	case s.Given("num-frames") && steps < s.Frames-1:
		return s, s.Errorf("actions", "%s has %d actions, but %d frames need %d; give more, or --num-frames %d", s.ActionsFile, steps, s.Frames, s.Frames-1, steps+1)
	case !s.Given("num-frames") && steps < s.Horizon:
		return s, s.Errorf("actions", "%s has %d actions, but the horizon is %d; give that many or more, or a smaller --horizon", s.ActionsFile, steps, s.Horizon)
	case !s.Given("num-frames") && steps >= settings.MaxFrames:
		return s, s.Errorf("actions", "%s has %d actions, and the limit is %d; split it", s.ActionsFile, steps, settings.MaxFrames-1)
	case !s.Given("num-frames"):
		s.Frames = steps + 1
	}
	s.ActionWidth = width
	return s, nil
}

func readActions(s settings.Settings) (tensor.Tensor, error) {
	actions, err := action.Read(s.ActionsFile)
	if err != nil {
		return actions, s.Errorf("actions", "%s %v", s.ActionsFile, err)
	}
	return actions, nil
}

func wholeUnits(side int) int { return max(side/settings.SideUnit, 1) * settings.SideUnit }

// contentShape returns the size of an action's input after --fit stretch has made its sides whole numbers of latent pixels.
func contentShape(s settings.Settings, input image.Point) image.Point {
	if s.Fit == settings.Crop {
		return input
	}
	return image.Pt(wholeUnits(input.X), wholeUnits(input.Y))
}

// contentSize returns the size of an action's input on the canvas. It shrinks to fit, and never grows.
func contentSize(s settings.Settings, input image.Point) image.Point {
	size := contentShape(s, input)
	scale := min(float64(s.CanvasWidth)/float64(size.X), float64(s.CanvasHeight)/float64(size.Y), 1)
	return image.Pt(max(int(scale*float64(size.X)+0.5), 1), max(int(scale*float64(size.Y)+0.5), 1))
}

// measureTransfer refuses videos that cannot be brought into step. Any --video leads, and otherwise the first control.
func measureTransfer(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	tracks := tracksOf(s)
	if s.Video != "" {
		tracks = slices.Insert(slices.DeleteFunc(tracks, func(t track) bool { return t.key == "video" }), 0, track{key: "video", path: s.Video})
	}
	lead, err := tracks[0].measure(ctx, s)
	if err != nil {
		return s, err
	}
	s = ownRate(s, lead).ForShape(lead.size)

	all := make([]measure, len(tracks))
	for i, t := range tracks {
		if all[i], err = t.measure(ctx, s); err != nil {
			return s, err
		}
		const alike = 0.02
		switch m := all[i]; {
		case math.Abs(math.Log(float64(m.size.X*lead.size.Y)/float64(m.size.Y*lead.size.X))) > 2*alike:
			return s, s.Errorf(m.key, "%s is %dx%d, and %s has another shape, %dx%d; crop them to show the same view",
				m.path, m.size.X, m.size.Y, lead.path, lead.size.X, lead.size.Y)
		case !s.Resample && m.rate > 0 && lead.rate > 0 && math.Abs(m.rate/lead.rate-1) > alike/100:
			return s, s.Errorf(m.key, "%s has %.5g frames a second, and %s has %.5g; add --resample to bring them into step", m.path, m.rate, lead.path, lead.rate)
		}
	}

	byLength := func(a, b measure) int { return cmp.Compare(a.frames, b.frames) }
	shortest, longest := slices.MinFunc(all, byLength), slices.MaxFunc(all, byLength)
	slack := 0 // a video's last frame lasts longer at a lower rate
	for _, m := range all {
		if s.Resample && m.rate > 0 && m.rate != lead.rate {
			slack = max(slack, int(math.Ceil(s.FPS/min(m.rate, cmp.Or(lead.rate, s.FPS)))))
		}
	}
	wanted := settings.MaxFrames
	if s.Given("num-frames") {
		wanted = s.Frames
	}
	if shortest.frames < min(longest.frames-slack, wanted) {
		return s, s.Errorf(shortest.key, "%s has %d frames at %g a second, and %s has %d; if they start together, add --num-frames %[2]d",
			shortest.path, shortest.frames, s.FPS, longest.path, longest.frames)
	}
	s.Frames = min(shortest.frames, wanted)
	return s, nil
}

// read returns n frames of a track, as the model takes them.
func (t track) read(ctx context.Context, s settings.Settings, from, n int, each func(*image.NRGBA)) error {
	sequence, err := t.selection(s).Open(ctx)
	if err != nil {
		return err
	}
	defer sequence.Close()
	if sequence.Len() < from+n {
		return s.Errorf(t.key, "%s has become shorter since the job began; run it again", t.path)
	}
	return sequence.Read(ctx, sequence.Indices(from, n), func(_ int, frame *image.NRGBA) error {
		each(frame)
		return nil
	})
}

// fit brings a track's frame to the size at which the model takes it.
func (t track) fit(frame *image.NRGBA, s settings.Settings) *image.NRGBA {
	if s.Task == settings.Action {
		shape, content := contentShape(s, frame.Rect.Size()), contentSize(s, frame.Rect.Size())
		return resize.Scale(resize.Scale(frame, shape.X, shape.Y, resize.Bilinear), content.X, content.Y, resize.Bicubic)
	}
	frame = Fit(frame, s)
	if t.convert != nil {
		return t.convert(frame)
	}
	return frame
}

func (t track) video(s settings.Settings) pipeline.Video {
	return func(ctx context.Context, from, n int) (frames []*image.NRGBA, err error) {
		err = t.read(ctx, s, from, n, func(frame *image.NRGBA) { frames = append(frames, t.fit(frame, s)) })
		return frames, err
	}
}

// readSteered returns a steered job's input. It decodes each video once, to find any damage and to take its digest.
func readSteered(ctx context.Context, s settings.Settings) (input Input, err error) {
	if s, err = Measure(ctx, s); err != nil {
		return input, err
	}
	steering, h, tracks := Steering{}, sha256.New(), tracksOf(s)
	switch {
	case s.Task == settings.Action && s.Mode != settings.Inverse:
		input.Frames, err = tracks[0].video(s)(ctx, 0, 1)
		tracks = nil
	case s.Image != "":
		picture := s
		picture.VideoStart, picture.VideoEnd = 0, 0
		input.Frames, err = track{key: "image", path: s.Image}.video(picture)(ctx, 0, 1)
	}
	if err != nil {
		return input, err
	}

	for _, c := range s.Controls() {
		fmt.Fprintln(h, c.Kind, c.Path == "", c.Weight)
	}
	var sample guard.Sample
	for _, t := range tracks {
		err := t.read(ctx, s, 0, s.Frames, func(frame *image.NRGBA) {
			sample.Add(frame)
			hashFrame(h, frame)
		})
		if err != nil {
			return input, err
		}
		steering.videos = append(steering.videos, t.video(s))
	}
	if s.ActionStats != "" {
		if steering.stats, err = action.ReadStats(s.ActionStats, s.ActionWidth); err != nil {
			return input, s.Errorf("action-stats", "%s %v", s.ActionStats, err)
		}
		fmt.Fprintln(h, steering.stats)
	}
	if s.ActionsFile != "" {
		actions, err := readActions(s)
		if err != nil {
			return input, err
		}
		steering.actions = steering.stats.Normalize(actions.Slice(0, min(s.Frames-1, actions.Shape[0])))
		h.Write(steering.actions.Data)
	}
	steering.sample, steering.digest = sample.Frames(), h.Sum(nil)
	input.Steering = steering
	return input, nil
}
