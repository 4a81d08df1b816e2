package job

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"path/filepath"
	"slices"

	"cosmos/internal/guard"
	"cosmos/internal/job/action"
	"cosmos/internal/job/input"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/panics"
	"cosmos/internal/video"
	"cosmos/internal/video/output"
)

// Review compares a job with the files under its names, which are their own record. It writes nothing, and uses no device.
func (e *Engine) Review(ctx context.Context, spec Spec) Outcome { return e.review(ctx, spec).Outcome }

// A turn is a job on its way through the engine.
type turn struct {
	Outcome
	spec Spec

	outputs   string // their stamp at the review
	tokenized bool   // so its result has the warnings about its prompts
	moved     bool   // its inputs or its weights are not where its output's record has them

	source         *source
	place          int // among the jobs of that
	input          input.Input
	read, screened bool   // its input, and by the guard
	refined        string // its rewritten prompt, once the guard has passed that
	round          *round
	unlock         func() // nil unless it has the lock

	samplingErr error // which publishing will report
}

// over reports whether the job needs nothing more.
func (t *turn) over() bool { return t.Err != nil || !t.Status.NeedsSampling() && t.Status != Unchecked }

// fail does nothing if err is nil.
func (t *turn) fail(err error) {
	switch {
	case guard.IsBlocked(err):
		t.Status, t.Err = Blocked, err
	case err != nil:
		t.Status, t.Err = Failed, err
	}
}

// do takes the job one step on, unless it is over. An error or a panic fails the job.
func (t *turn) do(step func() error) {
	if !t.over() {
		t.fail(try(step))
	}
}

// try turns a panic into an error, so that it fails only its own job.
func try(do func() error) (err error) {
	defer panics.Catch(&err)
	return do()
}

func (e *Engine) review(ctx context.Context, spec Spec) *turn {
	t := &turn{Outcome: Outcome{Job: spec.job, Status: Pending}, spec: spec}
	if spec.request.Rejected {
		t.Status = Rejected
		return t
	}
	t.fail(spec.err)
	t.do(func() error { return e.compare(ctx, t) })
	if spec.recorded != nil && t.Err == nil && t.Status.NeedsSampling() { // and so needs its true size
		t.spec.request.Remake = true
		t.spec = e.Plan(ctx, t.spec.request)[0]
		t.spec.request, t.Job = spec.request, t.spec.job
		t.fail(t.spec.err)
	}
	return t
}

// compare is the one rule for whether a job is finished.
func (e *Engine) compare(ctx context.Context, t *turn) error {
	t.outputs = stampOutputs(t.Job)
	switch hasFiles := t.hasFiles(); {
	case !hasFiles && t.Twin != "":
		t.Status, t.Result = Finished, t.twinResult()
		return nil
	case !hasFiles || t.spec.request.Remake:
		return nil
	}
	models, err := e.knownModels(ctx, t.Settings, true)
	if err == nil && models != nil {
		t.Settings, err = models.complete(t.Settings)
	}
	if err != nil {
		return err
	}
	earlier := parseReceipt(t.spec.request.Receipt)
	c := comparison{models: models, stream: t.spec.stream, sameOutputs: t.outputs == earlier.outputs}
	if t.spec.vouched && c.sameOutputs { // another process may have written them since the plan
		c.sameInputs, c.unchanged = true, t.spec.recorded
	}
	made, stored, differs := c.differences(ctx, t.Job)
	if t.Differs = differs; len(differs) > 0 {
		if t.Status = Stale; differs[0] == "files" {
			t.Status = Damaged
		}
		return t.checkReplacing()
	}

	t.Settings = input.SizedLike(t.Settings, stored) // earlier defaults may have given it another length
	t.Refined, t.moved = stored.Refined, !sameInputPaths(t.Settings, stored) || !slices.Equal(t.Paths(settings.Weights), stored.Paths(settings.Weights))
	t.Result = Result{Output: t.Output, Latents: t.SaveLatents, Actions: t.SaveActions, ContactSheet: t.ContactSheet}
	if t.tokenized = c.unchanged != nil && !earlier.warned; !t.tokenized && models != nil {
		t.Result.Warnings, t.tokenized = models.warnings(t.Settings), true
	}
	passedBy := ""
	if c.sameOutputs {
		passedBy = earlier.guard
	}
	switch g := e.env.Guard; {
	case g == nil:
		t.Status, t.Receipt = Finished, t.receipt(passedBy)
	case passedBy == e.env.guardID(), made.Guard == g.Name() && made.GuardArguments == guard.Digest(g):
		e.pass(t, Finished)
	default:
		t.Status, t.Differs = Unchecked, []string{"guard"}
	}
	return nil
}

// pass ends a job whose files are right, and have passed the engine's guard if it has one.
func (e *Engine) pass(t *turn, status Status) {
	t.Status, t.Receipt = status, t.receipt(e.env.guardID())
	if e.env.Guard != nil {
		t.Guard = e.env.Guard.Name()
	}
}

// Examine applies the rule of [Engine.Review] to an output with no request, whose own record stands for one. It finds
// the inputs and the weights by the receipt of the run that last saw the job, and without one takes them to be unchanged.
func (e *Engine) Examine(ctx context.Context, path string, record settings.File, receipt string, identify settings.Identifier) Outcome {
	earlier := parseReceipt(receipt)
	t := &turn{Outcome: Outcome{Status: Pending}}
	t.do(func() error {
		if earlier.folder == "" {
			return nil
		}
		record = earlier.locate(record, path)
		s, err := settings.Request{Task: record.Task, Layers: []settings.Layer{record.Layer}, Identify: identify}.Resolve()
		if err != nil { // its model is gone
			return nil
		}
		c := comparison{sameInputs: stampInputs(s) == earlier.inputs || earlier.inputs == ""}
		c.models, _ = e.knownModels(ctx, s, true)
		t.Differs = c.changedSince(ctx, s, s, record.Provenance)
		return ctx.Err()
	})
	if t.Err == nil && t.Differs != nil {
		t.Status = Stale
	} else if t.Err == nil {
		t.Status = Finished
	}
	return t.Outcome
}

// twinResult is the result of a job that is not made, because its twin is the same clip.
func (j Job) twinResult() Result {
	return Result{Output: j.Twin, Warnings: []string{fmt.Sprintf(
		"%s is too short for %d different windows, so window %d is not made: it would be the same as %s", j.Video, j.TimeWindow.Count, j.TimeWindow.Index, j.Twin)}}
}

// hasFiles reports whether anything stands under the job's names.
func (j Job) hasFiles() bool {
	return slices.ContainsFunc(j.Outputs(), func(f File) bool { return len(output.Files(f.Path)) > 0 })
}

// A comparison has what is known of a job, besides its settings and its files.
type comparison struct {
	models                  stageModels  // nil if they are not on this machine
	stream                  *input.Input // nil unless the input has been read already
	sameInputs, sameOutputs bool         // as at the job's receipt
	unchanged               *record      // the output's, if the request and all those files are as at the receipt
}

// differences returns the output's record, and why the job's files are not the ones that it would make.
func (c comparison) differences(ctx context.Context, j Job) (first settings.Provenance, firstStored settings.Settings, differs []string) {
	if r := c.unchanged; r != nil {
		return r.Provenance, r.settings, c.changedSince(ctx, j.Settings, r.settings, r.Provenance)
	}
	incomplete, wanted := []string{"files"}, j.Settings
	for i, f := range j.Outputs() {
		if f.Key == "save-actions" {
			if actions, err := action.Read(f.Path); err != nil || actions.Shape[0] != wanted.Frames-1 {
				return first, firstStored, incomplete
			}
			continue
		}
		made, stored, err := readStored(f.Path)
		if err != nil {
			return first, firstStored, incomplete
		}
		if wanted.AwaitsRefinement() { // which need not give the same text twice
			wanted.Refined, wanted.MaxTokens = stored.Refined, max(wanted.MaxTokens, stored.MaxTokens)
		}
		differs = c.keys(wanted, stored, made.Provenance)
		if len(differs) > 0 && i == 0 && made.DefaultsVersion() < settings.DefaultsVersion {
			wanted = wanted.WithDefaults(made.DefaultsVersion())
			differs = c.keys(wanted, stored, made.Provenance)
		}
		if i == 0 {
			first, firstStored = made.Provenance, stored
		}
		if len(differs) > 0 {
			return first, firstStored, differs
		} else if p := made.Provenance; p.Input != first.Input || p.Weights != first.Weights { // a kill came between the two
			return first, firstStored, incomplete
		}
	}
	if !c.sameOutputs && (!whole(ctx, j.Output, wanted) || j.ContactSheet != "" && !hasFrames(ctx, j.ContactSheet, 1)) {
		return first, firstStored, incomplete
	}
	return first, firstStored, c.changedSince(ctx, wanted, firstStored, first)
}

// keys returns those of the settings that differ. Paths only say where something is, when a digest says what it is.
func (c comparison) keys(wanted, stored settings.Settings, made settings.Provenance) []string {
	sameWeights := c.models != nil && c.models.id().matches(made)
	sameWriter := wanted.RefineModel != "" && (wanted.RefineModel == stored.RefineModel ||
		wanted.RefineURL == "" && filepath.Base(wanted.RefineModel) == filepath.Base(stored.RefineModel)) // a folder, on another mount
	return slices.DeleteFunc(wanted.Differences(stored), func(name string) bool {
		key, _ := settings.Find(name)
		return key.Is(settings.Input) || key.Is(settings.Weights) && sameWeights || (key.Is(settings.Writer) || name == "refine") && sameWriter ||
			name == "precision" && cmp.Or(wanted.Precision, settings.Auto) == settings.Auto ||
			c.models == nil && key.Group == settings.RecipeGroup && !wanted.Given(name) // the model's own config may set it
	})
}

// changedSince says whether the weights or the input are no longer those that an output was made from.
// An input is known by its content, wherever it is now. One that has been deleted undoes nothing, and is known by its path.
func (c comparison) changedSince(ctx context.Context, s, stored settings.Settings, made settings.Provenance) []string {
	if c.models != nil && made.Weights != "" && !c.models.id().matches(made) {
		return []string{"weights"}
	}
	same := c.sameInputs
	switch {
	case c.stream != nil:
		same = c.stream.Digest() == made.Input
	case same:
	case inputIsGone(s):
		same = sameInputPaths(s, stored)
	default:
		in, err := input.ReadOne(ctx, s)
		same = err == nil && in.Digest() == made.Input
	}
	if !same {
		return []string{"input"}
	}
	return nil
}

func readStored(path string) (made settings.File, stored settings.Settings, err error) {
	record, err := Record(path)
	if err == nil {
		made, err = settings.Parse(path, record)
	}
	if err == nil {
		stored, err = made.Settings()
	}
	return made, stored, err
}

// whole reports whether an output has all its frames, which a copy that was cut short lacks.
func whole(ctx context.Context, path string, s settings.Settings) bool {
	if atomicfile.IsFolder(path) {
		return output.HasFrames(path, s.Frames)
	}
	return hasFrames(ctx, path, output.FramesKept(path, s.Frames, s.FPS))
}

func hasFrames(ctx context.Context, path string, frames int) bool {
	clip, err := video.Open(ctx, path)
	if err != nil {
		return false
	}
	defer clip.Close()
	indices, err := clip.All()
	if err == nil && !clip.Timed() { // only decoding tells of a picture
		err = clip.Read(ctx, indices[len(indices)-1:], func(int, *image.NRGBA) error { return nil })
	}
	return err == nil && len(indices) == frames
}
