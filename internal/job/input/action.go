package input

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"slices"

	"cosmos/internal/guard"
	"cosmos/internal/job/action"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/settings"
	"cosmos/internal/video/resize"
)

// acting is the task of gen action.
type acting struct{}

// viewOf returns what the agent sees: the picture or the video that the job starts from, or whose actions are wanted.
func viewOf(s settings.Settings) track {
	if s.Image != "" {
		return track{key: "image", path: s.Image, fit: fitOnCanvas}
	}
	return track{key: "video", path: s.Video, fit: fitOnCanvas}
}

func (acting) measure(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	if err := checkLayout(s); err != nil {
		return s, err
	}
	s, view, err := viewOf(s).lead(ctx, s)
	if err != nil {
		return s, err
	}
	s = s.OnCanvas(contentShape(s, view.size))
	content := contentSize(s, view.size)
	s.Width, s.Height = wholeUnits(content.X), wholeUnits(content.Y)
	switch s.Mode {
	case settings.Forward:
		return measureActions(s)
	case settings.Inverse:
		return measureLabels(s, view.frames)
	}
	return s, nil
}

// checkLayout refuses weights whose actions mean something else than the domain's. A record replays all the same.
func checkLayout(s settings.Settings) error {
	for _, weights := range []settings.Path{{Key: "model", Path: s.Model}, {Key: "transformer", Path: s.Transformer}} {
		if err := action.CheckLayout(weights.Path, s.Domain); err != nil && !s.Origin(weights.Key).Recorded {
			return s.Errorf(weights.Key, "%s %v", weights.Path, err)
		}
	}
	return nil
}

// measureLabels gives an inverse job all the frames of its video, unless the user gave a length.
func measureLabels(s settings.Settings, frames int) (settings.Settings, error) {
	switch {
	case s.Given("num-frames") && frames < s.Frames:
		return s, s.Errorf("video", "%s has %d frames, but %d actions lie between %d; give a longer one, or a smaller --num-frames", s.Video, frames, s.Frames-1, s.Frames)
	case s.Given("num-frames"):
	case frames < 2:
		return s, s.Errorf("video", "%s has one frame, and an action lies between two; give a longer one", s.Video)
	case frames > settings.MaxFrames:
		return s, s.Errorf("video", "%s has %d frames, and the limit is %d; choose a part with --video-start and --video-end", s.Video, frames, settings.MaxFrames)
	default:
		s.Frames = frames
	}
	return s, nil
}

// measureActions gives a forward job a frame for each action, unless the user gave a length.
func measureActions(s settings.Settings) (settings.Settings, error) {
	actions, err := readActions(s)
	if err != nil {
		return s, err
	}
	steps, width := actions.Shape[0], actions.Shape[1]
	switch want := s.Agent().Width; {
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

func (acting) like(s, stored settings.Settings) settings.Settings {
	s = timedLike(s, stored).OnCanvas(image.Pt(stored.CanvasWidth, stored.CanvasHeight))
	s.Width, s.Height, s.ActionWidth = stored.Width, stored.Height, cmp.Or(s.ActionWidth, stored.ActionWidth)
	return s
}

func (acting) check(_ context.Context, s settings.Settings) error {
	_, err := readStats(s)
	return err
}

func (a acting) read(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	s, err := a.measure(ctx, jobs[0])
	if err != nil {
		return nil, err
	}
	var in Input
	if in.stats, err = readStats(s); err != nil {
		return nil, err
	}
	h := sha256.New()
	if view := viewOf(s); s.Mode == settings.Inverse {
		var sample guard.Sample
		err = view.scan(ctx, s, func(frame *image.NRGBA) {
			sample.Add(frame)
			hashFrame(h, frame)
		})
		in.videos, in.steeringSample = []track{view}, sample.Frames()
	} else {
		in.Frames, err = startFrame(ctx, s, view)
	}
	if err != nil {
		return nil, err
	}
	if s.ActionStats != "" {
		fmt.Fprintln(h, in.stats)
	}
	if s.ActionsFile != "" {
		actions, err := readActions(s)
		if err != nil {
			return nil, err
		}
		in.actions = in.stats.Normalize(actions.Slice(0, min(s.Frames-1, actions.Shape[0])))
		h.Write(in.actions.Data)
	}
	in.digests = h.Sum(nil)
	return slices.Repeat([]Input{in}, len(jobs)), nil
}

// startFrame returns the first frame of the view, or the last for a job that goes on from its end.
func startFrame(ctx context.Context, s settings.Settings, view track) (frames []*image.NRGBA, err error) {
	if !s.FromEnd {
		return view.video(s)(ctx, 0, 1)
	}
	selection := view.selection(s)
	selection.FromStart = false
	sequence, err := selection.OpenEnd(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer sequence.Close()
	err = sequence.Read(ctx, sequence.Indices(sequence.Len()-1, 1), func(_ int, frame *image.NRGBA) error {
		frames = append(frames, view.fitted(frame, s))
		return nil
	})
	return frames, err
}

func readActions(s settings.Settings) (tensor.Tensor, error) {
	if isStream(s.ActionsFile) {
		return tensor.Tensor{}, track{key: "actions", path: s.ActionsFile}.refuseStream(s)
	}
	actions, err := action.Read(s.ActionsFile)
	if err != nil {
		return actions, s.Errorf("actions", "%s %v", s.ActionsFile, err)
	}
	return actions, nil
}

func readStats(s settings.Settings) (stats action.Stats, err error) {
	if s.ActionStats == "" {
		return stats, nil
	}
	if stats, err = action.ReadStats(s.ActionStats, s.ActionWidth, s.Agent().StatsWidth); err != nil {
		return stats, s.Errorf("action-stats", "%s %v", s.ActionStats, err)
	}
	return stats, nil
}

func wholeUnits(side int) int { return max(side/settings.SideUnit, 1) * settings.SideUnit }

// contentShape returns the size of a view after --fit stretch has made its sides whole numbers of latent pixels.
func contentShape(s settings.Settings, view image.Point) image.Point {
	if s.Fit == settings.Crop {
		return view
	}
	return image.Pt(wholeUnits(view.X), wholeUnits(view.Y))
}

// contentSize returns the size of a view on the canvas. It shrinks to fit, and never grows.
func contentSize(s settings.Settings, view image.Point) image.Point {
	size := contentShape(s, view)
	scale := min(float64(s.CanvasWidth)/float64(size.X), float64(s.CanvasHeight)/float64(size.Y), 1)
	return image.Pt(max(int(scale*float64(size.X)+0.5), 1), max(int(scale*float64(size.Y)+0.5), 1))
}

func fitOnCanvas(frame *image.NRGBA, s settings.Settings) *image.NRGBA {
	shape, content := contentShape(s, frame.Rect.Size()), contentSize(s, frame.Rect.Size())
	return resize.Scale(resize.Scale(frame, shape.X, shape.Y, resize.Bilinear), content.X, content.Y, resize.Bicubic)
}
