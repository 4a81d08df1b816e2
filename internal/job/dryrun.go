package job

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"cosmos/internal/job/input"
	"cosmos/internal/model"
)

// DryRun reviews some jobs, and fails each that a run would fail before it sampled. It asks no guard, uses no device,
// downloads no weights and leaves nothing behind. If skim is set, it trusts the header of a video that is plainly long enough.
func (e *Engine) DryRun(ctx context.Context, skim bool, specs ...Spec) []Outcome {
	turns := make([]*turn, len(specs))
	for i, spec := range specs {
		turns[i] = &turn{Outcome: Outcome{Job: spec.job}, spec: spec}
	}
	var writable writableFolders
	inParallel(slices.Collect(bySource(turns, func(t *turn) Job { return t.Job })), func(_ int, group []*turn) {
		for _, t := range group {
			*t = *e.review(ctx, t.spec)
		}
		shareSource(group...)
		first := group[0].Settings
		skimmed := sync.OnceValue(func() error { return input.Check(ctx, first) })
		for _, t := range group {
			source := t.source
			if t.source = nil; !t.Status.NeedsSampling() {
				continue
			}
			t.do(func() error { return cmp.Or(writable.check(t.Job), t.checkReplacing()) })
			t.do(func() error {
				if skim && t.spec.stream == nil && t.spec.request.Replay == nil {
					return skimmed()
				}
				in, err := source.read(ctx, t.place)
				if err != nil {
					return err
				}
				return t.checkReplay(ctx, in)
			})
			t.do(func() error { return cmp.Or(e.checkModel(ctx, t), e.tryReasoners(ctx, t.Settings)) })
		}
	})
	outcomes := make([]Outcome, len(turns))
	for i, t := range turns {
		outcomes[i] = t.Outcome
	}
	return outcomes
}

// checkModel refuses a job that its model cannot do. Of a model that has yet to be downloaded, it goes by the configs if it has them.
func (e *Engine) checkModel(ctx context.Context, t *turn) error {
	models, err := e.knownModels(ctx, t.Settings, false)
	if err != nil {
		return err
	}
	if models == nil {
		if err := e.Supports(ctx, t.Settings); !model.NeedsDownload(err) {
			return err
		}
		return nil
	}
	j := t.Job
	if j.Settings, err = models.complete(j.Settings); err != nil {
		return err
	}
	t.Settings = j.Settings
	if t.hasFiles() {
		j.Reads = append(models.files(), j.Reads...)
		err = j.checkReplacing()
	}
	return cmp.Or(err, models[0].model.CheckPrompts(j.Settings))
}

// writableFolders tries each folder once for each kind of output, since that takes several calls to the file system.
type writableFolders struct{ tried sync.Map }

func (w *writableFolders) check(j Job) error {
	const longestName = 200 // a longer one is tried
	folder, name := filepath.Split(j.Output)
	if _, err := os.Lstat(j.Output); err == nil || len(j.Outputs()) > 1 || name == "" || len(name) > longestName {
		return j.checkWritable()
	}
	key := [3]any{folder, filepath.Ext(name), j.Frames > 1}
	if _, ok := w.tried.Load(key); ok {
		return nil
	}
	err := j.checkWritable()
	if err == nil {
		w.tried.Store(key, true)
	}
	return err
}
