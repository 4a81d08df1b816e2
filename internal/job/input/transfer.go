package input

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"image"
	"math"
	"slices"

	"cosmos/internal/guard"
	"cosmos/internal/job/control"
	"cosmos/internal/settings"
)

// transferring is the task of gen transfer.
type transferring struct{}

func controlOf(s settings.Settings, c settings.Control) track {
	if c.Path != "" {
		return track{key: "control", path: c.Path, offset: c.Offset}
	}
	compute, preset := control.Edges, control.Presets[s.EdgeThreshold]
	if c.Kind == "blur" {
		compute, preset = control.Blur, control.BlurPreset(s.BlurStrength, s.OrderedBlur)
	}
	return track{key: "video", path: s.Video, fit: func(frame *image.NRGBA, s settings.Settings) *image.NRGBA { return compute(Fit(frame, s), preset) }}
}

func (transferring) measure(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	s, _, err := measureTransfer(ctx, s)
	return s, err
}

// measureTransfer refuses videos that cannot be brought into step. Any --video leads, and otherwise the first control.
func measureTransfer(ctx context.Context, s settings.Settings) (_ settings.Settings, lead header, err error) {
	var tracks []track
	if s.Video != "" {
		tracks = append(tracks, track{key: "video", path: s.Video})
	}
	for _, c := range s.Controls() {
		if c.Path != "" {
			tracks = append(tracks, controlOf(s, c))
		}
	}
	if s, lead, err = tracks[0].lead(ctx, s); err != nil {
		return s, lead, err
	}
	s = s.ForShape(lead.size)
	all := []header{lead}
	for _, t := range tracks[1:] {
		h, err := t.header(ctx, s)
		if err == nil {
			err = h.checkInStep(s, lead)
		}
		if err != nil {
			return s, lead, err
		}
		all = append(all, h)
	}
	s.Frames, err = commonLength(s, all)
	return s, lead, err
}

// commonLength returns the frames that all the videos have. The first leads.
func commonLength(s settings.Settings, all []header) (int, error) {
	byLength := func(a, b header) int { return cmp.Compare(a.frames, b.frames) }
	shortest, longest := slices.MinFunc(all, byLength), slices.MaxFunc(all, byLength)
	slack := 0 // a video's last frame lasts longer at a lower rate
	for _, h := range all {
		if s.Resample && h.rate > 0 && h.rate != all[0].rate {
			slack = max(slack, int(math.Ceil(s.FPS/min(h.rate, cmp.Or(all[0].rate, s.FPS)))))
		}
	}
	wanted := settings.MaxFrames
	if s.Given("num-frames") {
		wanted = s.Frames
	}
	if shortest.frames < min(longest.frames-slack, wanted) {
		return s.Frames, s.Errorf(shortest.key, "%s has %d frames at %g a second, and %s has %d; if they start together, add --num-frames %[2]d",
			shortest.path, shortest.frames, s.FPS, longest.path, longest.frames)
	}
	return min(shortest.frames, wanted), nil
}

func (transferring) like(s, stored settings.Settings) settings.Settings {
	s = timedLike(s, stored)
	s.Frames = min(s.Frames, stored.Frames) // --num-frames is the most that a transfer takes
	return s.ForShape(sizeOf(stored))
}

func (t transferring) check(ctx context.Context, s settings.Settings) error {
	if s.Mask != "" {
		_, err := t.read(ctx, []settings.Settings{s})
		return err
	}
	for _, c := range s.Controls() {
		if _, err := depthScale(ctx, s, c); err != nil {
			return err
		}
	}
	_, err := firstPicture(ctx, s)
	return err
}

func (transferring) read(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	s, lead, err := measureTransfer(ctx, jobs[0])
	if err != nil {
		return nil, err
	}
	in := Input{source: &lead.track}
	if in.Frames, err = firstPicture(ctx, s); err != nil {
		return nil, err
	}
	h := sha256.New()
	for _, c := range s.Controls() {
		fmt.Fprintln(h, c.Kind, c.Path == "", c.Weight)
	}
	var sample, kept guard.Sample
	for _, c := range s.Controls() {
		t := controlOf(s, c)
		if t.depth, err = depthScale(ctx, s, c); err == nil {
			err = t.scan(ctx, s, func(frame *image.NRGBA) {
				sample.Add(frame)
				hashFrame(h, frame)
			})
		}
		if err != nil {
			return nil, err
		}
		in.videos = append(in.videos, t)
	}
	if s.Mask != "" { // the video's own pixels reach the result
		err = lead.scan(ctx, s, func(frame *image.NRGBA) {
			kept.Add(frame)
			hashFrame(h, frame)
		})
	}
	if s.SourceSize {
		fmt.Fprint(h, lead.size)
	}
	in.steeringSample, in.sourceSample, in.digests = sample.Frames(), kept.Frames(), h.Sum(nil)
	if err == nil {
		in, err = in.withMask(ctx, s, lead)
	}
	return slices.Repeat([]Input{in}, len(jobs)), err
}

// firstPicture returns the frame that --image gives the clip, if there is one.
func firstPicture(ctx context.Context, s settings.Settings) ([]*image.NRGBA, error) {
	if s.Image == "" {
		return nil, nil
	}
	s.VideoStart, s.VideoEnd = 0, 0
	return track{key: "image", path: s.Image}.video(s)(ctx, 0, 1)
}
