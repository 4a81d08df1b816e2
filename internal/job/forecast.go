package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn"
	"cosmos/internal/model"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
)

// A Forecast is what a job is expected to take.
type Forecast struct {
	DownloadBytes int64   `json:"download_bytes"`
	MemoryBytes   int64   `json:"memory_bytes"`
	Seconds       float64 `json:"seconds"` // without the download

	LoadSeconds float64  `json:"-"` // the part of Seconds that only a run's first job takes
	Repos       []string `json:"-"` // that the download comes from

	counted []string // the ids of the networks in that
}

// A Forecaster works from the networks' configs, and so needs no weights of a named model. It is safe for concurrent use,
// and during a run. The caller must close it.
type Forecaster struct {
	env Environment

	mu        sync.Mutex
	models    map[string]outline // by [ModelOf]
	reasoners map[ReasonerSource]reasonerOutline
	rates     map[backend.Device]nn.Rate
	known     map[workload]func() (Forecast, error)
}

type outline struct {
	*pipeline.Pipeline
	model   *model.Model
	remotes []model.Remote
	err     error
}

type reasonerOutline struct {
	reasoner.Config
	text, tower model.Remote
	inFolder    *Reasoner // nil if it is on the hub
	err         error
}

// A workload is all of a job that its forecast depends on, but for the length of its prompts.
type workload struct {
	model, imageModel, method                           string
	width, height, frames, window, context, steps, area int
	guided                                              bool
}

// NewForecaster returns one for the jobs of an environment.
func NewForecaster(env Environment) *Forecaster {
	return &Forecaster{
		env: env, models: map[string]outline{}, reasoners: map[ReasonerSource]reasonerOutline{},
		rates: map[backend.Device]nn.Rate{}, known: map[workload]func() (Forecast, error){},
	}
}

// Close frees the models.
func (f *Forecaster) Close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range f.models {
		if o.model != nil {
			err = errors.Join(err, o.model.Close())
		}
	}
	for _, o := range f.reasoners {
		if o.inFolder != nil {
			err = errors.Join(err, o.inFolder.Close())
		}
	}
	return err
}

// Forecast also refuses a job that its model cannot do, or that its devices have no memory for.
func (f *Forecaster) Forecast(ctx context.Context, s settings.Settings) (Forecast, error) {
	refiner, _ := refinerOf(s)
	key := workload{
		ModelOf(s), s.First.Model, fmt.Sprint(s.Sampler, s.Schedule, s.Attention, s.Quantize, s.Mode, len(s.ControlTexts), s.ControlGuided(),
			refiner.Model, s.AwaitsRefinement(), s.RefineURL == "", s.HasInit()),
		s.Width, s.Height, s.Frames, s.Window(), s.InputFrames(), s.Steps, s.First.Width * s.First.Height, s.Guided(),
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known[key] == nil {
		f.known[key] = sync.OnceValues(func() (Forecast, error) { return f.forecast(ctx, s) })
	}
	return f.known[key]()
}

// Supports refuses a job that its models cannot do, whatever the memory.
func (f *Forecaster) Supports(ctx context.Context, s settings.Settings) error {
	return f.check(ctx, s, false)
}

// Fits also refuses one that its devices have no memory for.
func (f *Forecaster) Fits(ctx context.Context, s settings.Settings) error {
	return f.check(ctx, s, true)
}

// CheckReasoners is [Forecaster.Supports] for a job's reasoners alone, as far as their configs are at hand.
func (f *Forecaster) CheckReasoners(ctx context.Context, s settings.Settings) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.checkReasoners(ctx, s, false); !model.NeedsDownload(err) {
		return err
	}
	return nil
}

// tryReasoners also reads the tokenizer and the headers of each that is in a folder.
func (f *Forecaster) tryReasoners(ctx context.Context, s settings.Settings) error {
	err := f.CheckReasoners(ctx, s)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.env.consultations(s) {
		if r := f.reasoner(ctx, c.source).inFolder; r != nil && err == nil {
			err = c.explain(r.Open(ctx, sees(c.question)))
		}
	}
	return err
}

func (f *Forecaster) check(ctx context.Context, s settings.Settings, fit bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, stage := range stagesOf(s) {
		o := f.outline(ctx, stage)
		err := o.err
		if err == nil {
			stage, err = o.model.Complete(stage)
		}
		if err == nil && fit {
			err = o.Fit(backend.ForPlanning(ctx), model.SpecOf(stage))
		}
		if err != nil {
			return ofStage(i, err)
		}
	}
	return f.checkReasoners(ctx, s, fit)
}

func (f *Forecaster) checkReasoners(ctx context.Context, s settings.Settings, fit bool) error {
	for _, c := range f.env.consultations(s) {
		o := f.reasoner(ctx, c.source)
		if o.err == nil && fit {
			_, o.err = o.Forecast(ctx, f.env.placeReasoner(c.source), c.question)
		}
		if o.err != nil {
			return c.explain(o.err)
		}
	}
	return nil
}

func (f *Forecaster) forecast(ctx context.Context, s settings.Settings) (total Forecast, err error) {
	for i, stage := range stagesOf(s) {
		o := f.outline(ctx, stage)
		if err := f.add(ctx, &total, o, stage); err != nil {
			return total, ofStage(i, err)
		}
		total.addDownloads(o.remotes...)
	}
	for _, c := range f.env.consultations(s) {
		if err := f.addConsultation(ctx, &total, c); err != nil {
			return total, c.explain(err)
		}
	}
	return total, nil
}

func (f *Forecast) addDownloads(remotes ...model.Remote) {
	for _, r := range remotes {
		if r.Here || slices.Contains(f.counted, r.ID) {
			continue
		}
		f.DownloadBytes, f.counted = f.DownloadBytes+r.Bytes, append(f.counted, r.ID)
		if !slices.Contains(f.Repos, r.Repo) {
			f.Repos = append(f.Repos, r.Repo)
		}
	}
}

func (f *Forecaster) reasoner(ctx context.Context, source ReasonerSource) reasonerOutline {
	o, ok := f.reasoners[source]
	if !ok {
		if o.Config, o.text, o.tower, o.err = model.OutlineReasoner(ctx, source.settings(), f.env.Hub); ctx.Err() == nil {
			if atomicfile.IsFolder(source.Model) && settings.FindPreset(source.Model) == nil {
				o.inFolder = NewReasoner(f.env, source)
			}
			f.reasoners[source] = o
		}
	}
	return o
}

// addConsultation counts the loading of the reasoner for each kind of question, since its weights leave while a job is sampled.
func (f *Forecaster) addConsultation(ctx context.Context, total *Forecast, c consultation) error {
	o, on := f.reasoner(ctx, c.source), f.env.placeReasoner(c.source)
	if o.err != nil {
		return o.err
	}
	one, err := o.Forecast(ctx, on, c.question)
	if err != nil {
		return err
	}
	bytes, _ := o.Bytes()
	if total.addDownloads(o.text); sees(c.question) {
		total.addDownloads(o.tower)
	}
	if _, isCard := on.Device.(*nn.SharedCard); isCard {
		total.Seconds += float64(bytes) / loadRate
	} else {
		one.Memory += bytes
	}
	rate, err := f.rate(ctx, on.Device, bytes)
	total.MemoryBytes, total.Seconds = max(total.MemoryBytes, one.Memory), total.Seconds+rate.Seconds(one.Work.Times(c.times))
	return err
}

// rate returns a device's, for a model of some size.
func (f *Forecaster) rate(ctx context.Context, device backend.Device, bytes int64) (rate nn.Rate, err error) {
	// A busy moment spoils a short measurement, so a real model's rate is measured for longer.
	effort := 60 * time.Millisecond
	if bytes > 1e9 {
		effort = 600 * time.Millisecond
	}
	rate, known := f.rates[device]
	if !known {
		rate, err = nn.RateOf(ctx, device, f.env.Precision, effort)
		f.rates[device] = rate
	}
	return rate, err
}

func (f *Forecaster) outline(ctx context.Context, s settings.Settings) outline {
	o, ok := f.models[ModelOf(s)]
	if ok {
		return o
	}
	if o.model, o.err = model.Outline(ctx, s, f.env.Hub); o.err == nil {
		o.Pipeline = pipeline.New(o.model, f.env.Device, f.env.Precision, &pipeline.Monitor{Observer: f.env.Observer})
		o.remotes, o.err = o.model.Remotes(s, f.env.Hub)
	}
	if ctx.Err() == nil { // or else the error is not the model's
		f.models[ModelOf(s)] = o
	}
	return o
}

// loadRate is the bytes of weights that reach a device in a second, from the page cache or a fast disk.
const loadRate = 3e9

func (f *Forecaster) add(ctx context.Context, total *Forecast, o outline, s settings.Settings) error {
	if o.err != nil {
		return o.err
	}
	s, err := o.model.Complete(s)
	if err == nil {
		err = o.Fit(backend.ForPlanning(ctx), model.SpecOf(s))
	}
	if err != nil {
		return err
	}
	memory, err := o.Memory(backend.ForPlanning(ctx), model.SpecOf(s))
	if err != nil {
		return err
	}
	seconds, err := o.Seconds(model.SpecOf(s), func(device backend.Device) (nn.Rate, error) { return f.rate(ctx, device, o.model.Bytes()) })
	total.MemoryBytes = max(total.MemoryBytes, memory)
	loading := float64(o.model.Bytes()) / loadRate
	total.Seconds, total.LoadSeconds = total.Seconds+seconds+loading, total.LoadSeconds+loading
	return err
}

// Download gets all that some jobs' models lack, once it has tried every gate. It refuses a job that its model
// cannot do, or whose prompt it cannot read, before it fetches any weights.
func Download(ctx context.Context, env Environment, jobs ...settings.Settings) error {
	return model.Download(ctx, env.Hub, func(m *model.Model, s settings.Settings) error {
		s, err := m.Complete(s)
		if err != nil {
			return err
		}
		return m.CheckPrompts(s)
	}, allStages(jobs)...)
}

// DownloadModels is [Download] for jobs that stand for many others, and so checks only their models.
func DownloadModels(ctx context.Context, env Environment, jobs ...settings.Settings) error {
	return model.Download(ctx, env.Hub, nil, allStages(jobs)...)
}

func allStages(jobs []settings.Settings) (stages []settings.Settings) {
	for _, s := range jobs {
		stages = append(stages, stagesOf(s)...)
	}
	return stages
}
