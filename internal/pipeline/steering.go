package pipeline

import (
	"context"
	"image"
	"slices"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/settings"
	"cosmos/internal/video/resize"
)

// An Input is what a job is given besides its prompts. All frames are at the job's size, but for those of a
// job with a canvas, which may be a little larger.
type Input struct {
	Frames  []*image.NRGBA // the first chunk's context
	Actions tensor.Tensor  // [frames − 1, width] in the model's units, if they are given
	// Videos are read a chunk at a time: the controls in their order, or the video whose actions are wanted.
	Videos []Video
	// Init has the frames that the job starts from, if its settings name any.
	Init Video
	Mask *Mask // may be nil
	// Finish, if set, changes each decoded frame on its way to the sink.
	Finish Finisher
}

// A Video returns n of its frames, from a given one on.
type Video func(ctx context.Context, from, n int) ([]*image.NRGBA, error)

// span returns the first frame of a chunk, and how many of its frames lie within the clip.
func span(s family.Spec, chunk int) (from, n int) {
	from = chunk * (s.Window - s.CondFrames)
	return from, min(s.Window, s.Frames-from)
}

// steer gives a chunk its controls and its actions, and returns its context.
// Past the clip's end, actions and their video stand still, and controls run backwards, as in the references.
func (p *Pipeline) steer(ctx context.Context, c *family.Chunk, index int, input Input) ([]*image.NRGBA, error) {
	from, n := span(c.Spec, index)
	if input.Actions.Data != nil {
		for i := range c.Horizon {
			at := from + min(i, n-2)
			c.Actions = append(c.Actions, input.Actions.Slice(at, at+1).Floats()...)
		}
	}
	for _, video := range input.Videos {
		frames, err := video(ctx, from, n)
		if err != nil {
			return nil, err
		}
		if c.Task == settings.Action {
			return append(frames, slices.Repeat(frames[n-1:], c.Window-n)...), nil
		}
		control, err := p.encodeClean(ctx, c.Spec, mirror(frames, c.Window), nil)
		if err != nil {
			return nil, err
		}
		c.ControlLatents = append(c.ControlLatents, control)
	}
	return input.Frames, nil
}

// mirror lengthens frames to n by playing them backwards. Reference: pad_temporal_frames in cosmos-framework.
func mirror(frames []*image.NRGBA, n int) []*image.NRGBA {
	for len(frames) < n {
		back := slices.Clone(frames[min(1, len(frames)-1):])
		slices.Reverse(back)
		frames = slices.Concat(frames, back)
	}
	return frames[:n]
}

// encodeOnCanvas is Encode for frames that a job pads to its canvas, if it has one. The padding's latents are dropped.
func (p *Pipeline) encodeOnCanvas(ctx context.Context, s family.Spec, frames []*image.NRGBA) (tensor.Tensor, error) {
	if s.Canvas.X == 0 {
		return p.Encode(ctx, Pixels(frames))
	}
	padded := make([]*image.NRGBA, len(frames))
	for i, frame := range frames {
		padded[i] = resize.Extend(frame, s.Canvas.X, s.Canvas.Y)
	}
	whole, err := p.Encode(ctx, Pixels(padded))
	if err != nil {
		return whole, err
	}
	shape := tensor.Shape{whole.Shape[0], s.Height / p.vae.Scale(), s.Width / p.vae.Scale(), whole.Shape[3]}
	var moments []float32
	for row := range shape[0] * shape[1] {
		start := (row/shape[1]*whole.Shape[1] + row%shape[1]) * whole.Shape[2:].Len()
		moments = append(moments, whole.Floats()[start:][:shape[2:].Len()]...)
	}
	return tensor.Of(moments, shape...), nil
}

// actionShape returns that of the actions which follow the latents in a chunk's sample, at the model's own width.
func (p *Pipeline) actionShape(s family.Spec) tensor.Shape {
	if actor, ok := p.transformer.(family.Actor); ok && s.PredictsActions {
		return tensor.Shape{s.Horizon, actor.ActionDim()}
	}
	return tensor.Shape{0, 0}
}

// predictedActions returns those of a chunk's actions that lie within the clip, at the domain's width.
func predictedActions(s family.Spec, chunk int, sample []float32) tensor.Tensor {
	_, frames := span(s, chunk)
	var actions []float32
	for i := range frames - 1 {
		actions = append(actions, sample[i*len(sample)/s.Horizon:][:s.ActionWidth]...)
	}
	return tensor.Of(actions, frames-1, s.ActionWidth)
}
