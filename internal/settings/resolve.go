package settings

import (
	"cmp"
	"image"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/sys/usage"
)

// A Request is what the user asked for.
type Request struct {
	Task   Task
	Layers []Layer // lowest first: a config file, then the flags
	// Identify looks at the model's files. Without it, a model that has no name is of the default family.
	Identify Identifier
	Decoding bool // only the VAE is to run
}

// An Identifier is given the user's settings over the common defaults.
type Identifier func(Settings) (Identity, error)

// An Identity is what a model's files tell before they are opened.
type Identity struct {
	Family *Family
	// Like is the preset that the transformer's config marks it as, if any. Its settings apply to the jobs that it was trained for.
	Like Preset
	// Attention is the one that the weights' name tells, if it does.
	Attention string
	// Layer goes over the user's. It may name the very model or file that was meant, and the preset that goes with it.
	Layer Layer
}

// Resolve lays the request over the built-in layers, and checks the result.
func (r Request) Resolve() (Settings, error) {
	s, err := r.Fold()
	if err != nil {
		return s, err
	}
	if !slices.Contains(s.Family.Tasks, s.Task) {
		return s, s.Errorf("model", "%s is of the family %s, which cannot do gen %s; try --model %s", s.Model, s.Family.Title, s.Task, modelFor(s.Task))
	}
	if err := s.checkTrainedFor(); err != nil {
		return s, err
	}
	if s.PromptFile != "" {
		prompt, err := ReadPrompt(s.PromptFile)
		if err != nil {
			return s, s.Errorf("prompt-file", "%v", err)
		}
		s.Prompts = []string{prompt}
	}
	if s.NegativePromptFile != "" {
		if s.NegativePrompt, err = ReadPrompt(s.NegativePromptFile); err != nil {
			return s, s.Errorf("negative-prompt-file", "%v", err)
		}
	}
	if s.Task == Text2World && slices.Contains(s.Family.Keys, "image-model") {
		if err := r.fillFirstFrame(&s); err != nil {
			return s, err
		}
	}
	return s, s.check()
}

// checkTrainedFor refuses a job that a named model was not trained for.
func (s Settings) checkTrainedFor() error {
	if what := FindPreset(s.Model)[s.Task.ModelTask()].lacking(s); what != "" {
		return s.Errorf("model", "%s was not trained for %s; try --model %s", s.Model, what, s.Family.Model(s.Task))
	}
	return nil
}

// lacking returns what a job asks for that the model was not trained for, or "".
func (p Preset) lacking(s Settings) string {
	switch {
	case s.continuesVideo() && slices.Contains(p.Lacks, "video"):
		return "continuing a video"
	case slices.Contains(p.Lacks, string(s.Task)):
		return "gen " + string(s.Task)
	}
	return ""
}

func (s Settings) continuesVideo() bool { return s.Task == Video2World && s.Video != "" }

// modelFor names a model that can do a task.
func modelFor(task Task) string {
	family := DefaultFamily()
	for _, name := range slices.Sorted(maps.Keys(builtIn().families)) {
		if !slices.Contains(family.Tasks, task) {
			family = FindFamily(name)
		}
	}
	return family.Model(task)
}

// Fold is Resolve without its checks, for a command that uses only the model and the machine.
func (r Request) Fold() (Settings, error) {
	// The user's layers choose the family, then the recipe and the preset, which all go below them.
	s, err := r.over(base{task: r.Task})
	if err != nil {
		return s, err
	}
	id := Identity{Family: cmp.Or(FamilyOf(s.Model), DefaultFamily())}
	if r.Identify != nil {
		if id, err = r.Identify(s); err != nil {
			return s, err
		}
	}
	if s.chosen("model") {
		r.Layers = id.Family.withoutForeignRecords(r.Layers)
	}
	asked := r.Layers
	if id.Layer != nil {
		r.Layers = append(slices.Clip(r.Layers), id.Layer)
	}
	below := base{task: r.Task, family: id.Family}
	if s, err = r.over(below); err != nil {
		return s, err
	}
	if below.preset, err = s.choosePreset(); err != nil {
		return s, err
	}
	if below.preset == "" && id.Like.lacking(s) == "" {
		below.preset = id.Like.Name
	}
	below.recipe, below.section = s.Recipe, s.section()
	if s, err = r.over(below); err != nil {
		return s, err
	}
	s.preset = FindPreset(below.preset)[s.Task.ModelTask()].Name
	if id.Layer != nil {
		s.asked = asked
	}
	if err := s.checkFamily(); err != nil {
		return s, err
	}

	if s.Fast && s.outranks("fast", "step-cache") {
		s.StepCache = fastStepCache
	}
	if !s.chosen("rotate-int8") { // a record of int8 that lacks it was made without
		s.RotateInt8 = s.Quantize == Int8 && (s.RotateInt8 || s.chosen("quantize"))
	}
	if !r.Decoding {
		if err := s.chooseAttention(id.Attention, FindPreset(below.preset)[s.Task.ModelTask()]); err != nil {
			return s, err
		}
	}
	s.fillSchedule()
	s.fillSource()
	s.fillInit()
	s.fillSize()
	if s.Task == Txt2Img {
		s.ChunkFrames = 1
	}
	s.fillSteering()
	s.Frames = cmp.Or(s.Frames, s.ChunkFrames)
	return s, nil
}

// choosePreset returns the name of the preset whose settings apply, if there is one.
func (s Settings) choosePreset() (string, error) {
	name := cmp.Or(s.Preset, s.Model)
	preset, found := FindPreset(name)[s.Task.ModelTask()]
	switch {
	case found && preset.Family == s.Family:
		return name, nil
	case s.Preset == "":
		return "", nil
	case found:
		return "", s.Errorf("preset", "%s is of the family %s, but the model is of %s; remove it", s.Preset, preset.Family.Title, s.Family.Title)
	}
	return "", s.Errorf("preset", "%s has no %s model; try %s", s.Preset, s.Task.ModelTask(), modelFor(s.Task))
}

// withoutForeignRecords drops what a record says of other families' settings, which no flag could undo.
func (f *Family) withoutForeignRecords(layers []Layer) []Layer {
	foreign := func(e Entry) bool { return e.Origin.Recorded && slices.Contains(f.refused, e.Key) }
	layers = slices.Clone(layers)
	for i, layer := range layers {
		if slices.ContainsFunc(layer, foreign) {
			layers[i] = slices.DeleteFunc(slices.Clone(layer), foreign)
		}
	}
	return layers
}

// checkFamily refuses what the family cannot honour.
func (s Settings) checkFamily() error {
	f := s.Family
	for _, layer := range s.layers {
		for _, e := range layer {
			if !e.Origin.BuiltIn && !e.Origin.Recorded && slices.Contains(f.refused, e.Key) {
				return e.Errorf("has no meaning for %s; remove it", f.Title)
			}
		}
	}
	if f.Recipes[s.Recipe] == nil && s.Origin("recipe").Recorded {
		return s.Errorf("recipe", "%s is not one of %s, so a model of another family made this output; give --model one of that family", s.Recipe, f.Title)
	} else if f.Recipes[s.Recipe] == nil {
		return s.Errorf("recipe", "%s is not one of %s; %s", s.Recipe, f.Title, oneOf(f.Recipes))
	}
	if s.Resolution != "" && f.Sizes[s.Resolution] == nil {
		return s.Errorf("resolution", "%s is not one of %s; %s", s.Resolution, f.Title, oneOf(f.Sizes))
	}
	return nil
}

func oneOf[V any](choices map[string]V) string {
	return "try " + strings.Join(slices.Sorted(maps.Keys(choices)), " or ")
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
	config = slices.DeleteFunc(slices.Clone(config), func(e Entry) bool {
		return s.Given(e.Key) || e.Key == "negative-prompt" && slices.ContainsFunc(negativeKeys, s.Given)
	})
	for i := range config {
		config[i].Origin.BuiltIn = true
	}
	if err := s.apply(config); err != nil {
		return s, err
	}
	s.fillSchedule()
	if err := cmp.Or(s.check(), s.checkUnread()); err != nil {
		return s, err
	}
	if _, err := s.Plan(); err != nil {
		return s, usage.Errorf("%w", err)
	}
	return s, nil
}

// A base names the built-in layers below a request: the defaults, and any family, recipe and preset.
type base struct {
	task, section  Task
	family         *Family
	recipe, preset string
}

func (b base) layers() []Layer {
	layers := builtIn().defaults.layers(b.task)
	if b.family == nil {
		return layers
	}
	preset := FindPreset(b.preset)[b.task.ModelTask()]
	own := []Layer{Layer(preset.Settings), Layer(preset.Recipes[b.recipe]), Layer(b.family.Recipes[b.recipe][b.section])}
	return slices.Concat(layers, b.family.Defaults.layers(b.task), b.family.Recipes[b.recipe].layers(b.task), own)
}

// bases has the *Settings of each base that was used, since a batch lays a million requests over a few.
var bases sync.Map

func (r Request) over(b base) (Settings, error) {
	known, ok := bases.Load(b)
	if !ok {
		s := &Settings{Task: b.task, Family: b.family}
		if err := s.apply(slices.DeleteFunc(b.layers(), func(l Layer) bool { return len(l) == 0 })...); err != nil {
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
	s.givenSize = image.Pt(s.Width, s.Height)
	size := s.trainedSizes()[s.fixedAspect()]
	if (s.Width > 0) != (s.Height > 0) && !s.Origin("aspect").BuiltIn {
		factor := float64(s.Width)/float64(size[0]) + float64(s.Height)/float64(size[1])
		for i, side := range size {
			size[i] = max(int(math.Round(float64(side)*factor/SideUnit)), 1) * SideUnit
		}
	}
	s.Width, s.Height = cmp.Or(s.Width, size[0]), cmp.Or(s.Height, size[1])
}

// fillFirstFrame gives the image-* settings that were not given the values that gen txt2img would use,
// but for the negative prompt, which is the clip's.
func (r Request) fillFirstFrame(s *Settings) error {
	if !s.Given("image-model") || s.First.Model == "" {
		s.First.Model = cmp.Or(FindPreset(s.Model)[Video2World].Value("image-model"), s.Model)
		s.layers = append(s.layers, Layer{{Key: "image-model", Origin: s.Origin("model")}})
	}
	if family := FamilyOf(s.First.Model); family != nil && family != s.Family {
		return s.Errorf("image-model", "%s is of the family %s; draw the picture with gen txt2img, and continue it with gen video2world", s.First.Model, family.Title)
	}
	shared := []string{"recipe", "aspect", "width", "height", "guidance-scale"}
	image := Request{Task: Txt2Img, Identify: func(Settings) (Identity, error) { return Identity{Family: s.Family}, nil }}
	image.Layers = []Layer{{{Key: "negative-prompt", Values: []string{s.NegativePrompt}}}}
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
	if err == nil && first.Sigmas != nil && !slices.Equal(first.Sigmas, s.Sigmas) {
		return s.Errorf("image-model", "%s has a sampler of its own; draw the picture with gen txt2img, and continue it with gen video2world", s.First.Model)
	}
	s.First.Width, s.First.Height = first.Width, first.Height
	s.First.Guidance, s.First.NegativePrompt = first.Guidance, first.NegativePrompt
	return err
}
