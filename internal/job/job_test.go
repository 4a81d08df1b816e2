package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/guard"
	"cosmos/internal/job/input"
	"cosmos/internal/job/resume"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family/predict2"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
	"cosmos/internal/video/output"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A bench is a scratch folder with its own copy of the tiny models, and the observer of the jobs that run there.
type bench struct {
	*testing.T
	env    Environment
	ticked func()
}

func (*bench) Begin(pipeline.Phase) {}
func (b *bench) Advance()           { b.ticked() }
func (*bench) End()                 {}
func (*bench) Warn(string)          {}
func (*bench) Note(string)          {}

func newBench(t *testing.T) *bench {
	models := must(filepath.Abs(nntest.Testdata("models")))
	t.Chdir(t.TempDir())
	for _, pattern := range []string{"*/*/*", "*/*.json"} {
		for _, file := range must(filepath.Glob(filepath.Join(models, pattern))) {
			write(filepath.Join("models", must(filepath.Rel(models, file))), must(os.ReadFile(file)))
		}
	}
	b := &bench{T: t, ticked: func() {}}
	b.env = Environment{Device: must(cpu.New(cpu.Options{Threads: 1})), Precision: tensor.F32, Observer: b}
	greys("in.gif", 0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140)
	return b
}

func write(path string, data []byte) {
	must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666)))
}

// greys writes a clip of flat frames, ten a second.
func greys(path string, levels ...uint8) {
	w := must(output.Create(context.Background(), path, output.Options{FPS: 10}))
	for _, g := range levels {
		must(0, w.Add(&image.NRGBA{Pix: slices.Repeat([]byte{g, g, g, 255}, 16*16), Stride: 4 * 16, Rect: image.Rect(0, 0, 16, 16)}))
	}
	must(w.Commit())
}

func resolve(task settings.Task, configs ...string) settings.Settings {
	r := settings.Request{Task: task}
	for _, text := range append([]string{"{model: models, prompt: A robot., width: 16, height: 16, steps: 2, output: out/a.gif}"}, configs...) {
		r.Layers = append(r.Layers, must(settings.Parse("test", []byte(text))).Layer)
	}
	return must(r.Resolve())
}

// engine returns one as a new process would have it.
func (b *bench) engine() *Engine {
	e := New(b.env)
	b.Cleanup(func() { e.Close() })
	return e
}

// runOn runs some requests as one round, and returns their outcomes in the order of their ends.
func runOn(ctx context.Context, e *Engine, requests ...Request) (outcomes []Outcome) {
	for i := range requests {
		requests[i].Ended = func(o Outcome) error { outcomes = append(outcomes, o); return nil }
	}
	_ = e.Run(ctx, slices.Values([][]Spec{e.Plan(ctx, requests...)}))
	return outcomes
}

// do runs one request in a new process.
func (b *bench) do(request Request) Outcome { return runOn(b.Context(), b.engine(), request)[0] }

// review returns the status of a job, and why.
func (b *bench) review(request Request) string {
	e := b.engine()
	o := e.Review(b.Context(), e.Plan(b.Context(), request)[0])
	return fmt.Sprint(o.Status, " ", o.Differs)
}

// open returns the runner of a job, and the job as its model completes it.
func (b *bench) open(s settings.Settings) (*runner, Job) {
	e := b.engine()
	must(0, e.Open(b.Context(), s))
	r := e.workers[0].kept[ModelOf(s)]
	return r, First(must(r.complete(b.Context(), s)))
}

// run makes a job in a new process, even if it is finished. It is interrupted at a unit of progress, if stop is above 0.
func (b *bench) run(s settings.Settings, stop int) (result Result, ticks int, err error) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	b.ticked = func() {
		ticks++
		if ticks == stop {
			cancel()
		}
	}
	e := New(b.env)
	defer e.Close()
	o := runOn(ctx, e, Request{Job: First(s), Remake: true})[0]
	return o.Result, ticks, o.Err
}

func (b *bench) mustRun(s settings.Settings) Result {
	b.Helper()
	result, _, err := b.run(s, 0)
	if err != nil {
		b.Fatal(err)
	}
	return result
}

func names(pattern string) string { return fmt.Sprint(must(filepath.Glob(pattern))) }

func TestAnInterruptedJobGoesOnToTheSameBytes(t *testing.T) {
	const files = "save-latents: out/a.safetensors\n"
	for name, c := range map[string]struct {
		task   settings.Task
		config string
		places int // at which it can be found again
	}{
		"image":      {settings.Txt2Img, "steps: 3", 3},
		"chained":    {settings.Video2World, "video: in.gif\ncond-frames: 1\nchunk-frames: 5\nnum-frames: 9", 5},
		"euler":      {settings.Video2World, "video: in.gif\nnum-frames: 9\nrecipe: diffusers\nsteps: 4", 3},
		"text2world": {settings.Text2World, "num-frames: 5\nsteps: 1", 3},
	} {
		t.Run(name, func(t *testing.T) {
			b, s := newBench(t), resolve(c.task, files+c.config)
			made := func() []byte {
				defer os.RemoveAll("out")
				if got := names("out/*"); got != "[out/a.gif out/a.safetensors]" {
					t.Fatalf("the folder holds %s", got)
				}
				return append(must(os.ReadFile("out/a.gif")), must(os.ReadFile("out/a.safetensors"))...)
			}
			_, all, _ := b.run(s, 0)
			want, places, least := made(), map[resume.Position]bool{}, all
			for stop := 1; stop < all; stop += 2 {
				if _, _, err := b.run(s, stop); !errors.Is(err, context.Canceled) || names("out/*.gif") != "[]" {
					t.Fatalf("stopped at %d: %v, leaving %s", stop, err, names("out/*"))
				}
				result, ticks, err := b.run(s, 0)
				if err != nil || !bytes.Equal(made(), want) {
					t.Fatalf("stopped at %d, the rerun differs (%v)", stop, err)
				}
				if result.Resumed != nil {
					places[*result.Resumed], least = true, min(least, ticks)
				}
			}
			if len(places) < c.places || least > all/2 {
				t.Errorf("resumed at %v, with %d of %d units left at the least", places, least, all)
			}
		})
	}
}

// spoil changes one byte near a file's end, and keeps its size and time.
func spoil(pattern string) {
	for _, path := range must(filepath.Glob(pattern)) {
		data, modified := must(os.ReadFile(path)), must(os.Stat(path)).ModTime()
		data[len(data)-4] ^= 1
		write(path, data)
		must(0, os.Chtimes(path, modified, modified))
	}
}

func TestProgressIsOnlyForTheSameJob(t *testing.T) {
	const clip = "{video: in.gif, num-frames: 9}"
	for name, change := range map[string]func(*bench) string{
		"nothing":   func(*bench) string { return "" },
		"upgrade":   func(b *bench) string { b.env.Version = "2"; return "" },
		"seed":      func(*bench) string { return "seed: 1" },
		"input":     func(*bench) string { greys("in.gif", 1, 2, 3, 4, 5); return "" },
		"weights":   func(*bench) string { spoil("models/video2world/transformer/*.safetensors"); return "" },
		"precision": func(b *bench) string { b.env.Precision = tensor.BF16; return "" },
		"damage":    func(*bench) string { spoil("out/.*.state"); return "" },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			if _, _, err := b.run(resolve(settings.Video2World, clip), 11); err == nil || names("out/.*.state") == "[]" {
				t.Fatalf("no progress was saved (%v)", err)
			}
			resumed := b.mustRun(resolve(settings.Video2World, clip, change(b))).Resumed != nil
			if resumed != (name == "nothing" || name == "upgrade") || names("out/*") != "[out/a.gif]" {
				t.Errorf("resumed: %v, leaving %s", resumed, names("out/*"))
			}
		})
	}
}

func TestPromptCache(t *testing.T) {
	b := newBench(t)
	b.env.Prompts = cache.Folder{Path: "cache", Limit: 1 << 20}
	const latents = "save-latents: out/a.safetensors"
	check := func(after string, wantT5 bool, config string) {
		t.Helper()
		s := resolve(settings.Txt2Img, latents, config)
		_, ranT5 := b.mustRun(s).Stages[pipeline.TextStage]
		got, uncached := must(os.ReadFile("out/a.safetensors")), &bench{T: t, env: b.env}
		uncached.env.Prompts, uncached.env.Observer = cache.Folder{}, uncached
		uncached.mustRun(s)
		if same := bytes.Equal(got, must(os.ReadFile("out/a.safetensors"))); ranT5 != wantT5 || !same {
			t.Errorf("after %s, T5 ran: %v, and the result is right: %v", after, ranT5, same)
		}
	}
	check("nothing", true, "")
	check("the same prompt", false, "seed: 2")
	b.env.Device = must(cpu.New(cpu.Options{Threads: 2}))
	check("more threads", false, "")
	check("another prompt", true, "prompt: A car.")
	check("a negative prompt", true, "negative-prompt: rain")
	check("a shorter length", true, "max-sequence-length: 2")
	spoil("cache/*")
	check("damage", true, "")
	check("damage was mended", false, "")
	spoil("models/txt2img/text_encoder/*00002.safetensors")
	check("other weights", true, "")
	b.env.Precision = tensor.BF16
	check("another precision", true, "")
	b.env.Version = "2"
	check("another version", true, "")
	b.env.Prompts.Path = "in.gif/cache"
	check("a cache that cannot be written", true, "")
}

func TestPromptsReadTogetherAreAsAlone(t *testing.T) {
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		b := newBench(t)
		b.env.Precision = precision
		var requests []Request
		for i := range 12 { // more than one pass
			config := fmt.Sprintf("{output: %d.png, save-latents: %[1]d.safetensors, prompt: %s}", i, strings.Repeat("the red car ", 1+i*i))
			requests = append(requests, Request{Job: First(resolve(settings.Txt2Img, config))})
		}
		for i, o := range runOn(t.Context(), b.engine(), requests...) {
			_, ranT5 := o.Result.Stages[pipeline.TextStage]
			together := must(os.ReadFile(o.SaveLatents))
			b.mustRun(requests[i].Settings)
			if !bytes.Equal(together, must(os.ReadFile(o.SaveLatents))) || ranT5 != (i == 0) {
				t.Errorf("%v: prompt %d differs, or T5 ran for it: %v", precision, i, ranT5)
			}
		}
	}
}

// A judge is a guard that passes every input and gives one verdict on outputs, and notes what was published before it did.
type judge struct {
	verdict error
	frames  int
	early   string
}

func (*judge) Name() string { return "judge" }

func (j *judge) Check(_ context.Context, r guard.Request) error {
	if r.Stage == guard.Input {
		return nil
	}
	j.frames, j.early = len(r.Frames), names("out/[^.]*")
	return j.verdict
}

func TestNothingIsPublishedBeforeTheGuardPassesIt(t *testing.T) {
	const all = "{video: in.gif, cond-frames: 1, num-frames: 5, save-latents: out/l.safetensors, contact-sheet: out/s.png}"
	for _, c := range []struct {
		verdict      error
		config, left string
	}{
		{nil, "", "[out/a.gif out/l.safetensors out/s.png]"},
		{&guard.Blocked{}, "", "[]"},
		{errors.New("no answer"), "", "[]"},
		// An output that cannot be written is rescued only if it passes.
		{nil, "{output: blocked/a.gif, save-latents: ''}", "[a-latents.safetensors]"},
		{&guard.Blocked{}, "{output: blocked/a.gif, save-latents: ''}", "[]"},
	} {
		b, j := newBench(t), &judge{verdict: c.verdict}
		b.env.Guard, b.env.Unfinished = j, cache.Folder{Path: "cache", Limit: 1 << 20}
		s := resolve(settings.Video2World, all, c.config)
		b.ticked = func() { os.RemoveAll("blocked"); write("blocked", nil) } // once the job has been checked
		err := b.do(Request{Job: First(s), Command: &s}).Err
		if left := fmt.Sprint(append(must(filepath.Glob("out/*")), must(filepath.Glob("a-*"))...)); left != c.left || j.early != "[]" || j.frames != 5 || c.verdict != nil && !errors.Is(err, c.verdict) || names(".cosmos*") != "[]" {
			t.Errorf("%v %s: %v; left %s; the guard saw %+v", c.verdict, c.config, err, left, j)
		}
	}
}

func TestAFailedJobIsNotSampledAgain(t *testing.T) {
	b, s := newBench(t), resolve(settings.Video2World, "{video: in.gif, num-frames: 9}")
	verdict := new(judge)
	b.env.Guard, b.env.Unfinished = verdict, cache.Folder{Path: "cache", Limit: 1 << 20}
	b.mustRun(s)
	want := must(os.ReadFile("out/a.gif"))
	fail := func(with error, kept int) {
		t.Helper()
		os.RemoveAll("out")
		verdict.verdict = with
		if _, _, err := b.run(s, 0); !errors.Is(err, with) || names("out/*") != "[]" || len(must(filepath.Glob("cache/*"))) != kept {
			t.Fatalf("%v left %s and %s", err, names("out/*"), names("cache/*"))
		}
		verdict.verdict = nil
	}
	fail(errors.New("no answer"), 1)
	fail(&guard.Blocked{}, 0)
	fail(errors.New("no answer"), 1)
	_, sampled := b.mustRun(s).Stages[pipeline.DenoiseStage]
	if same := bytes.Equal(must(os.ReadFile("out/a.gif")), want); sampled || !same || names("cache/*") != "[]" {
		t.Errorf("sampled again: %v; the same bytes: %v; the cache has %s", sampled, same, names("cache/*"))
	}

	// So it is with an interrupted job whose folder takes no files.
	os.RemoveAll("out")
	ctx, cancel := context.WithCancel(t.Context())
	ticks := 0
	b.ticked = func() {
		os.RemoveAll("out")
		write("out", nil)
		if ticks++; ticks == 11 {
			cancel()
		}
	}
	err := runOn(ctx, b.engine(), Request{Job: First(s)})[0].Err
	os.Remove("out")
	if result := b.mustRun(s); err == nil || result.Resumed == nil || !bytes.Equal(must(os.ReadFile("out/a.gif")), want) {
		t.Errorf("after %v, it resumed at %v", err, result.Resumed)
	}
}

func TestTimeWindowsAndBrightness(t *testing.T) {
	newBench(t)
	for _, c := range []struct {
		configs []string // of jobs with one source
		want    string
	}{
		{[]string{"", "brightness: 2", "brightness: 0.25"}, "[[100 110 120 130 140] [200 220 240 255 255] [25 28 30 33 35]]"},
		{[]string{"time-window: 3/4", "time-window: 0/4", "{time-window: 2/4, brightness: 2}"}, "[[100 110 120 130 140] [0 10 20 30 40] [140 160 180 200 220]]"},
		{[]string{"{resample: on, fps: 5, time-window: 0/2}", "{resample: on, fps: 5, time-window: 1/2}"}, "[[0 20 40 60 80] [60 80 100 120 140]]"},
	} {
		var jobs []settings.Settings
		for _, config := range c.configs {
			jobs = append(jobs, resolve(settings.Video2World, "{video: in.gif, fps: 10}", config))
		}
		got := make([][]uint8, len(jobs))
		for i, input := range must(input.Read(t.Context(), jobs...)) {
			for _, frame := range input.Frames {
				got[i] = append(got[i], frame.Pix[0])
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%q gives %v, want %s", c.configs, got, c.want)
		}
	}
	if _, err := input.ReadOne(t.Context(), resolve(settings.Video2World, "{video: in.gif, fps: 10, cond-frames: 17, time-window: 0/2}")); err == nil {
		t.Error("a window is longer than its video")
	}
}

func TestOnlyNVIDIAsWeightsWithNoGuardGetTheLicence(t *testing.T) {
	for _, c := range []struct {
		model, release string
		guard          guard.Guard
		want           bool
	}{
		{"2b", "", nil, true},
		{"NVIDIA/Cosmos-Next", "", nil, true},
		{"tuned", "2B", nil, true},
		{"2b", "2B", new(judge), false},
		{"mine", "", nil, false},
		{"2.5-2b", "", nil, true},
		{"cosmos3-nano", "", nil, false},
	} {
		told := false
		env := Environment{Guard: c.guard, Observer: new(bench), Unguarded: func() { told = true }, models: new(modelCache)}
		r := must(openRunner(t.Context(), resolve(settings.Video2World, "{image: a.png, model: "+c.model+"}"), env, func(context.Context, settings.Settings, hub.Options) (*model.Model, error) {
			return &model.Model{Checkpoints: []model.Checkpoint{{Part: &checkpoint.Part{Format: predict2.Transformer, Release: c.release}}}}, nil
		}))
		r.close()
		if told != c.want {
			t.Errorf("%+v: told: %v", c, told)
		}
	}
}
