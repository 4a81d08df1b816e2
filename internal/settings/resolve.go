package settings

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
)

// A Request is what the user asked for.
type Request struct {
	Task   Task
	Layers []Layer // lowest first: a config file, then the flags
}

// Resolve lays the request over the built-in layers, and checks the result.
func (r Request) Resolve() (Settings, error) {
	s, err := r.Fold()
	if err != nil {
		return s, err
	}
	if s.PromptFile != "" {
		prompt, err := readPrompt(s.PromptFile)
		if err != nil {
			return s, s.Errorf("prompt-file", "%v", err)
		}
		s.Prompts = []string{prompt}
	}
	if s.Task == Text2World {
		if err := r.fillFirstFrame(&s); err != nil {
			return s, err
		}
	}
	return s, s.check()
}

// Fold is Resolve without its checks, for a command that uses only the model and the machine.
func (r Request) Fold() (Settings, error) {
	// The user's layers choose the recipe and the preset, which then go below them.
	s, err := r.over(base{task: r.Task})
	if err != nil {
		return s, err
	}
	below := base{task: r.Task, recipe: s.Recipe}
	name := cmp.Or(s.Preset, s.Model)
	if _, found := FindPreset(name)[r.Task.ModelTask()]; found {
		below.preset = name
	} else if s.Preset != "" {
		return s, s.Errorf("preset", "%s has no %s model; try 2b", s.Preset, r.Task.ModelTask())
	}
	if s, err = r.over(below); err != nil {
		return s, err
	}

	if s.Fast && s.outranks("fast", "step-cache") {
		s.StepCache = fastStepCache
	}
	s.fillSize()
	if s.Task == Txt2Img {
		s.ChunkFrames = 1
	}
	s.Frames = cmp.Or(s.Frames, s.ChunkFrames)
	return s, nil
}

// outranks reports whether a key was set in a higher layer than another.
func (s Settings) outranks(key, other string) bool {
	for _, layer := range slices.Backward(s.layers) {
		if _, ok := layer.Find(other); ok {
			return false
		} else if _, ok := layer.Find(key); ok {
			return true
		}
	}
	return false
}

// WithModel returns s with the defaults that an open model's own config overrides.
func (s Settings) WithModel(config Layer) (Settings, error) {
	config = slices.DeleteFunc(slices.Clone(config), func(e Entry) bool { return !s.Origin(e.Key).BuiltIn })
	if err := s.apply(config); err != nil {
		return s, err
	}
	return s, s.check()
}

// A base names the built-in layers below a request: the defaults, and any recipe and preset.
type base struct {
	task           Task
	recipe, preset string
}

// bases has the *Settings of each base that was used, since a batch lays a million requests over a few.
var bases sync.Map

func (r Request) over(b base) (Settings, error) {
	known, ok := bases.Load(b)
	if !ok {
		lib, s := builtIn(), &Settings{Task: b.task}
		err := s.apply(lib.defaults.layer(b.task), lib.recipes[b.recipe].layer(b.task), Layer(FindPreset(b.preset)[b.task.ModelTask()].Settings))
		if err != nil {
			return *s, err
		}
		known, _ = bases.LoadOrStore(b, s)
	}
	s := *known.(*Settings)
	err := s.apply(r.Layers...)
	return s, err
}

// fillSize takes the sides that were not given from the table of trained sizes.
// One side with an aspect of the user's gives the other.
func (s *Settings) fillSize() {
	size := builtIn().sizes[s.Resolution][s.Aspect]
	if (s.Width > 0) != (s.Height > 0) && !s.Origin("aspect").BuiltIn {
		factor := float64(s.Width)/float64(size[0]) + float64(s.Height)/float64(size[1])
		for i, side := range size {
			size[i] = max(int(math.Round(float64(side)*factor/SideUnit)), 1) * SideUnit
		}
	}
	s.Width, s.Height = cmp.Or(s.Width, size[0]), cmp.Or(s.Height, size[1])
}

// fillFirstFrame gives the image-* settings that were not given the values that gen txt2img would use.
func (r Request) fillFirstFrame(s *Settings) error {
	if s.First.Model == "" || s.Origin("image-model").BuiltIn && s.Preset != "" {
		s.First.Model, s.layers = s.Model, append(s.layers, Layer{{Key: "image-model", Origin: s.Origin("model")}})
	}
	shared := []string{"recipe", "aspect", "width", "height", "guidance-scale", "negative-prompt"}
	image := Request{Task: Txt2Img}
	own := Layer{{Key: "model", Values: []string{s.First.Model}}}
	for _, layer := range r.Layers {
		var inherited Layer
		for _, e := range layer {
			if key, ok := strings.CutPrefix(e.Key, "image-"); ok {
				own = append(own, Entry{key, e.Values, e.Origin})
			} else if slices.Contains(shared, e.Key) {
				inherited = append(inherited, e)
			}
		}
		image.Layers = append(image.Layers, inherited)
	}
	if _, found := FindPreset(s.Preset)[Txt2Img]; found && FindPreset(s.First.Model) == nil {
		own = append(own, Entry{Key: "preset", Values: []string{s.Preset}})
	}
	image.Layers = append(image.Layers, own)

	first, err := image.Fold()
	s.First.Width, s.First.Height = first.Width, first.Height
	s.First.Guidance, s.First.NegativePrompt = first.Guidance, first.NegativePrompt
	return err
}
