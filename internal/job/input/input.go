// Package input measures and reads what a job is given besides its prompts: the frames that it
// continues, the picture or the clip that it redraws with its mask, and the actions or the controls that steer it.
//
// Only context frames and actions are held in memory. Clips stay on the disk until their chunk is due.
package input

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"image"
	"os"
	"slices"

	"cosmos/internal/guard"
	"cosmos/internal/job/action"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// A task knows the input of one kind of job.
type task interface {
	// measure gives a job the size, the length and the frame rate that the headers of its files call for.
	measure(context.Context, settings.Settings) (settings.Settings, error)
	// like takes the same from the record of an earlier run.
	like(s, stored settings.Settings) settings.Settings
	// check refuses what read would refuse of a measured job, and decodes as little as it can.
	check(context.Context, settings.Settings) error
	// read returns an input for each of the jobs of one [Source].
	read(context.Context, []settings.Settings) ([]Input, error)
}

func taskOf(s settings.Settings) task {
	switch {
	case s.Task == settings.Action:
		return acting{}
	case s.Task == settings.Transfer:
		return transferring{}
	case s.HasInit():
		return redrawing{}
	}
	return continuing{}
}

// Measure returns a job with the size, the length and the frame rate that its input gives it.
// What only a stream could tell is left for [Input.Sized].
func Measure(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	return taskOf(s).measure(ctx, s)
}

// SizedLike is [Measure] from an output's record, for a job whose input is gone, or whose request and input are known to be unchanged.
func SizedLike(s, stored settings.Settings) settings.Settings { return taskOf(s).like(s, stored) }

// Check refuses the input of a measured job if [Read] would. Only decoding finds damage in the middle of a video, and Check spares that.
func Check(ctx context.Context, s settings.Settings) error {
	if IsStream(s) {
		return nil
	}
	return taskOf(s).check(ctx, s)
}

// Read returns the inputs of jobs that have one [Source], and decodes it once. Equal inputs share their frames.
func Read(ctx context.Context, jobs ...settings.Settings) ([]Input, error) {
	return taskOf(jobs[0]).read(ctx, jobs)
}

// ReadOne is [Read] for one job.
func ReadOne(ctx context.Context, s settings.Settings) (Input, error) {
	inputs, err := Read(ctx, s)
	if err != nil {
		return Input{}, err
	}
	return inputs[0], nil
}

// Files returns the files and folders that an input's digest stands for.
func Files(s settings.Settings) []settings.Path { return s.Paths(settings.Input) }

// IsStream reports whether any of a job's inputs gives its bytes only once, as a pipe does.
func IsStream(s settings.Settings) bool {
	return slices.ContainsFunc(Files(s), func(f settings.Path) bool { return isStream(f.Path) })
}

func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// A Source is an input before its time window and brightness are chosen. Jobs with equal ones can share its decoding.
type Source struct {
	context                        video.Selection
	fit                            string
	frames, width, height, windows int
	needsShape                     bool
	rest                           string // all that decides the input of a job that is steered or redraws
}

// SourceOf returns a job's source.
func SourceOf(s settings.Settings) Source {
	source := contextOf(s)
	if s.Task.Steered() || s.HasInit() {
		s.Prompts, s.Seed, s.TimeWindow, s.Brightness = nil, 0, settings.Part{}, 0
		source.rest = fmt.Sprint(s.Key(), Files(s), s.Given("num-frames"), s.Given("fps"), s.NeedsShape())
	}
	return source
}

// An Input is what a job has read. The zero Input is that of a job that is given only prompts.
type Input struct {
	Frames  []*image.NRGBA // the context, at the job's size
	Indices []int          // of those in the video or the folder, as in [video.Sequence.Place]; none for a picture
	Times   []float64      // seconds from the video's first frame; none if the frames have no times

	shape  image.Point // before any resizing
	length int         // of the init

	actions tensor.Tensor // in the model's units
	stats   action.Stats
	videos  []track // the controls in their order, or the video whose actions are wanted
	source  *track  // what the job redraws
	mask    *track

	steeringSample, sourceSample []*image.NRGBA
	digests                      []byte // of all but the context
	digest                       string // once it is [Input.Hashed]
}

// Sized returns s with the size and the length that the input gives it. After [Measure], only a stream changes them.
func (in Input) Sized(s settings.Settings) settings.Settings {
	return s.ForLength(in.length).ForShape(in.shape)
}

// Digest identifies all that was read. It is empty if nothing was. Outputs record it, so it is the same in every release.
func (in Input) Digest() string {
	if in.digest != "" || len(in.Frames)+len(in.digests) == 0 {
		return in.digest
	}
	h := sha256.New()
	for _, frame := range in.Frames {
		hashFrame(h, frame)
	}
	h.Write(in.digests)
	return fmt.Sprintf("sha256:%x", h.Sum(nil))
}

// Hashed returns the input with its digest at hand, so that no device waits for that.
func (in Input) Hashed() Input {
	in.digest = in.Digest()
	return in
}

func hashFrame(h hash.Hash, frame *image.NRGBA) {
	for y := range frame.Rect.Dy() {
		h.Write(frame.Pix[y*frame.Stride:][:4*frame.Rect.Dx()])
	}
}

// Sample returns some frames of each part of the input, for the guard.
func (in Input) Sample() []*image.NRGBA {
	var sample guard.Sample
	for _, frame := range slices.Concat(in.Frames, in.steeringSample) {
		sample.Add(frame)
	}
	return append(sample.Frames(), in.sourceSample...)
}

// SampleLen returns about how many frames [Input.Sample] has for a job with so many of context.
func SampleLen(s settings.Settings, context int) int {
	n := guard.SampleLen(context + len(s.Controls())*s.Frames)
	if s.HasInit() || s.Mask != "" {
		n += guard.SampleLen(s.Frames)
	}
	return n
}

// Stats returns the statistics that bring predicted actions to the user's units.
func (in Input) Stats() action.Stats { return in.stats }

// Pipeline returns the input at a job's size.
func (in Input) Pipeline(s settings.Settings) pipeline.Input {
	p := in.FirstFrame(s)
	p.Frames, p.Actions, p.Finish = in.Frames, in.actions, in.finish(s)
	for _, t := range in.videos {
		p.Videos = append(p.Videos, t.video(s))
	}
	return p
}

// FirstFrame returns the input of the picture with which a job of two stages begins.
func (in Input) FirstFrame(s settings.Settings) (p pipeline.Input) {
	if s.HasInit() && in.source != nil {
		p.Init = in.source.video(s)
	}
	if in.mask != nil {
		p.Mask = &pipeline.Mask{Source: in.source.video(s), Redrawn: in.mask.video(s)}
	}
	return p
}

// shapeOf returns the size of a picture or a video. It starts no process for the common formats.
func shapeOf(ctx context.Context, selection video.Selection) (image.Point, error) {
	if header, _ := video.ReadHeader(selection.Path); header.Size.X > 0 && header.Size.Y > 0 {
		return header.Size, nil
	}
	return selection.Size(ctx)
}

// sizeOf returns a job's size.
func sizeOf(s settings.Settings) image.Point { return image.Pt(s.Width, s.Height) }

// contextPath returns the picture or the video that a job goes on from.
func contextPath(s settings.Settings) string { return cmp.Or(s.Image, s.Video) }
