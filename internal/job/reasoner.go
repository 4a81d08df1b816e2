package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/job/input"
	"cosmos/internal/ml/graph"
	"cosmos/internal/model"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/mapped"
	"cosmos/internal/sys/usage"
)

// A ReasonerSource says which reasoner to run, and how.
type ReasonerSource struct {
	Model, Revision, Quantize string
	Task                      settings.Task // chooses among the models in one folder
}

// refinerOf returns the reasoner that is to rewrite a job's prompt, if one is.
func refinerOf(s settings.Settings) (source ReasonerSource, ok bool) {
	source = ReasonerSource{Model: s.RefineModel, Task: s.Task.ModelTask()}
	if s.Quantize == settings.Int8 {
		source.Quantize = s.Quantize
	}
	if s.RefineModel == "" {
		source.Model, source.Revision = s.Model, s.Revision
	}
	return source, s.AwaitsRefinement() && s.RefineURL == ""
}

// judgeOf returns the reasoner of a guard, if it has one. No job's settings change a verdict.
func judgeOf(g guard.Guard) (source ReasonerSource, ok bool) {
	if local, ok := g.(guard.Local); ok {
		return ReasonerSource{Model: local.Reasoner(), Task: settings.Video2World}, true
	}
	return source, false
}

func (s ReasonerSource) settings() settings.Settings {
	return settings.Settings{Task: s.Task, Model: s.Model, Revision: s.Revision, Quantize: s.Quantize}
}

// ReasonerID returns a name for a reasoner that spells no folder. The digest tells two folders of one name apart.
func ReasonerID(model string) (name, digest string) {
	if atomicfile.IsFolder(model) && settings.FindPreset(model) == nil {
		files := slices.Concat(checkpointFiles(model), checkpointFiles(filepath.Join(model, "transformer")), checkpointFiles(filepath.Join(model, "vision_encoder")))
		digest = shortDigest(digestFiles(files))[:6]
	}
	return "reasoner " + settings.PublicName(model), digest
}

// placeReasoner puts one where the text encoder runs, which in Cosmos 3 is the same network.
func (e Environment) placeReasoner(s ReasonerSource) reasoner.Placement {
	on := reasoner.Placement{Device: e.Device, Precision: e.Precision, Int8Cache: e.Int8, Warn: e.Observer.Warn}
	if p, ok := e.Device.(pipeline.Placement); ok {
		on.Device, on.HostMemory = p.T5, p.HostMemory
	}
	if s.Quantize == settings.Int8 {
		on.Quantization = graph.Int8
	}
	return on
}

// A Reasoner is a [chat.Model] on an environment's device. It downloads and opens nothing until it is needed.
// Nothing else may use the device while it answers. The caller must close it.
type Reasoner struct {
	env    Environment
	source ReasonerSource

	mu         sync.Mutex
	checkpoint *reasoner.Checkpoint
	opened     *reasoner.Reasoner
	err        error // of opening it, which is not tried for each job again
}

// NewReasoner returns one that is not open yet.
func NewReasoner(env Environment, source ReasonerSource) *Reasoner {
	return &Reasoner{env: env, source: source}
}

// Open downloads what the reasoner lacks, and its vision tower too if it is to see. It loads no weights.
func (r *Reasoner) Open(ctx context.Context, see bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.opened == nil && r.err == nil {
		checkpoint, err := model.OpenReasoner(ctx, r.source.settings(), r.env.Hub)
		if err == nil {
			r.checkpoint, r.opened = checkpoint, reasoner.New(checkpoint, r.env.placeReasoner(r.source))
		} else if ctx.Err() != nil {
			return err
		}
		r.err = err
	}
	if r.err != nil || !see {
		return r.err
	}
	return r.checkpoint.OpenTower(ctx)
}

// Ask implements [chat.Model].
func (r *Reasoner) Ask(ctx context.Context, q chat.Question) (_ chat.Answer, err error) {
	defer mapped.Guard(&err)()
	if err := r.Open(ctx, sees(q)); err != nil {
		return chat.Answer{}, err
	}
	return r.opened.Ask(ctx, q)
}

// Answer is Ask for a caller that chooses the sampling. The reasoner must be open.
func (r *Reasoner) Answer(ctx context.Context, request reasoner.Request) (_ reasoner.Reply, err error) {
	defer mapped.Guard(&err)()
	return r.opened.Answer(ctx, request)
}

func sees(q chat.Question) bool {
	return slices.ContainsFunc(q.Parts, func(p chat.Part) bool { return p.Picture != nil || p.Video != nil })
}

// Excerpt implements [chat.Model].
func (*Reasoner) Excerpt(said string) string { return usage.OneLine(said) }

// release takes the weights off the device, until the next question.
func (r *Reasoner) release() error {
	if r.opened == nil {
		return nil
	}
	return r.opened.Release()
}

// Close frees the device and the files.
func (r *Reasoner) Close() error {
	if r.opened == nil {
		return nil
	}
	return errors.Join(r.release(), r.checkpoint.Close())
}

// reasoners are those of one device.
type reasoners map[ReasonerSource]*Reasoner

func (all reasoners) get(env Environment, source ReasonerSource) *Reasoner {
	all[source] = cmp.Or(all[source], NewReasoner(env, source))
	return all[source]
}

func (all reasoners) each(do func(*Reasoner) error) (err error) {
	for _, r := range all {
		err = errors.Join(err, do(r))
	}
	return err
}

// A consultation is one kind of question that a job puts to a reasoner, for a forecast.
type consultation struct {
	source   ReasonerSource
	flag     string // that chose the reasoner
	question chat.Question
	times    int
}

// consultations returns a job's. Their pictures have a size, but no pixels.
func (e Environment) consultations(s settings.Settings) (all []consultation) {
	const typicalTokens, bytesAToken = 1500, 3 // of a rewritten prompt
	frame := &image.NRGBA{Rect: image.Rect(0, 0, s.Width, s.Height)}
	context := s.InputFrames()
	if s.Task == settings.Text2World { // whose first frame is drawn, and not given
		context = 0
	}
	source, refines := refinerOf(s)
	if refines {
		q := rewriteQuestion(s, slices.Repeat([]*image.NRGBA{frame}, min(context, 1)))
		q.MaxTokens = typicalTokens
		all = append(all, consultation{source, "--refine", q, 1})
	}
	source, judges := judgeOf(e.Guard)
	if !judges {
		return all
	}
	ask := func(times int, frame *image.NRGBA, prompts ...string) {
		all = append(all, consultation{source, "--guard-model", guard.Question(prompts, frame), times})
	}
	ask(guard.SampleLen(s.Frames), frame)
	if given := input.SampleLen(s, context); given > 0 {
		ask(given, frame, s.PromptsToGuard()...)
	} else {
		ask(1, nil, s.PromptsToGuard()...)
	}
	if s.AwaitsRefinement() {
		ask(1, nil, strings.Repeat(" ", typicalTokens*bytesAToken))
	}
	return all
}

// explain says which model an error is about.
func (c consultation) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("for the reasoner of %s: %w", c.flag, err)
}

// OpenReasoners downloads and opens those that jobs like s will ask, so that no job waits for that. It may not be called during a run.
func (e *Engine) OpenReasoners(ctx context.Context, s settings.Settings) error {
	for _, c := range e.env.consultations(s) {
		for _, w := range e.workers {
			if err := w.env.reasoners.get(w.env, c.source).Open(ctx, sees(c.question)); err != nil {
				return c.explain(err)
			}
		}
	}
	return nil
}
