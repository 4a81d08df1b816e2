// Package cosmos3 is Cosmos 3: one transformer of two towers, which reads the text and makes
// pictures, clips and actions, and Wan 2.2's VAE. Its sound is left out, and package reasoner runs its reasoning.
package cosmos3

import (
	"encoding/json"
	"errors"
	"slices"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/cosmos3/mot"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// Family is the row of the table.
var Family = &family.Family{
	Name:       "cosmos3",
	Pipelines:  []string{"Cosmos3OmniPipeline", "Cosmos3OmniDiffusersPipeline", "Cosmos3OmniModularPipeline", "Cosmos3DistilledModularPipeline"},
	Networks:   []*checkpoint.Format{Transformer, Wan22},
	Text:       []*checkpoint.Format{Transformer},
	Tokenizers: []string{tokenizerFolder},
	Extras:     []string{negativeFile},
	ExtraBytes: extraBytes,
	New:        newModel,
}

const (
	tokenizerFolder = "text_tokenizer"
	negativeFile    = "assets/negative_prompt.json"
)

// The recipes differ in more than their settings: in the prompt's sentences, the schedule, and how controls combine.
const diffusersRecipe = "diffusers"

type model struct {
	family.Part[mot.Config]
	files     *family.Files
	tokenizer *tokenizer.BPE
	index     index
	scheduler family.UniPC
	negative  string // the one that the checkpoint ships, if any

	conversation conversation
	closing      []int // the tokens that follow it
}

// An index is what a folder's index files say of its pipeline.
type index struct {
	SystemPrompt   bool      `json:"default_use_system_prompt"`
	NativeSchedule bool      `json:"use_native_flow_schedule"`
	Levels         []float64 `json:"distilled_sigmas"`
}

func newModel(files *family.Files) (family.Model, error) {
	part, err := family.Parse(files, Transformer, mot.ParseConfig)
	if err != nil {
		return nil, err
	}
	if vae := files.VAE; vae.Config.Channels != part.Config.Channels || vae.Config.Scale() != settings.SideUnit {
		return nil, family.Mismatch("the VAE %s has %d latent channels and shrinks a side %d times, but the transformer %s needs %d and %d",
			vae.Path, vae.Config.Channels, vae.Config.Scale(), part.Path, part.Config.Channels, settings.SideUnit)
	}
	m := &model{Part: part, files: files, index: index{SystemPrompt: true}}
	m.scheduler, err = files.ReadUniPC()
	var negative json.RawMessage
	err = errors.Join(err, files.ReadJSON(negativeFile, &negative))
	for _, name := range slices.Backward(family.IndexFiles) {
		err = errors.Join(err, files.ReadJSON(name, &m.index))
	}
	if err != nil {
		return nil, err
	}
	if value, ok := parseJSON(string(negative)); ok {
		m.negative = dumps(value)
	}
	m.tokenizer, err = family.OpenTokenizer(files, tokenizerFolder, tokenizer.OpenBPE, part.Path, part.Config.Vocabulary)
	if err == nil && m.tokenizer != nil {
		err = m.openChat()
	}
	return m, err
}

// extraBytes counts the head that writes text, and a tokenizer of about 130 bytes a token.
func extraBytes(config family.Config) int64 {
	if c, ok := config.(mot.Config); ok {
		return int64(c.Vocabulary) * int64(2*c.Dim+130)
	}
	return 0
}

func (m *model) CheckTask(task settings.Task) error {
	if task == settings.Action && !m.Config.HasActions {
		return usage.Errorf("%s has no layers for actions; try --model cosmos3-edge or cosmos3-nano", m.Path)
	}
	return nil
}

func (m *model) Defaults(s family.Spec) (settings.Layer, error) {
	if err := m.checkSteering(s); err != nil {
		return nil, err
	}
	layer, err := m.sampling(s)
	isClip := s.Task != settings.Txt2Img && s.Task != settings.Action
	if s.Recipe != diffusersRecipe && isClip && m.index.Levels == nil {
		layer = append(layer, m.files.Entry(negativeFile, "negative-prompt", m.negative))
	}
	return layer, err
}

func (m *model) checkSteering(s family.Spec) error {
	switch {
	case s.Recipe == diffusersRecipe && s.ControlWeights:
		return s.Errorf("control-weight", "has no meaning in the diffusers recipe, whose controls share one attention; remove it, or use --recipe nvidia")
	case s.Task != settings.Action:
	case s.Domain >= m.Config.Domains:
		return s.Errorf("domain", "is number %d, but %s has only %d domains; use a model that was trained on it", s.Domain, m.Path, m.Config.Domains)
	case s.ActionWidth > m.Config.ActionDim:
		return s.Errorf("domain", "has actions of %d values, but %s takes %d at most; use a model that was trained on it", s.ActionWidth, m.Path, m.Config.ActionDim)
	}
	return nil
}

// sampling returns the settings that the checkpoint's own files give. NVIDIA's code reads only a distilled model's.
func (m *model) sampling(s family.Spec) (settings.Layer, error) {
	if m.index.Levels != nil {
		return m.distilled(s)
	}
	if s.Recipe != diffusersRecipe {
		return nil, nil
	}
	c := m.scheduler
	if err := c.CheckSolver(s); err != nil {
		return nil, err
	}
	entry := func(key string, value any) settings.Entry { return m.files.Entry(family.SchedulerFile, key, value) }
	switch {
	case c.UsesKarras() && !s.Given("flow-shift") && !s.Given("schedule"):
		return settings.Layer{entry("schedule", "flow-karras"), entry("sigma-max", c.SigmaMax), entry("sigma-min", c.SigmaMin)}, nil
	case m.index.NativeSchedule && s.Task != settings.Transfer: // whose pipeline does not look at it
		return settings.Layer{entry("schedule", "flow-native"), entry("flow-shift", c.Shift)}, nil
	}
	return settings.Layer{entry("flow-shift", c.Shift)}, nil
}

func (m *model) distilled(s family.Spec) (settings.Layer, error) {
	steps := len(m.index.Levels)
	switch {
	case s.Given("steps") && s.Sampler.Steps != steps && !s.Given("sigmas"):
		return nil, s.Errorf("steps", "%d is not the %d that this model was distilled for; remove it", s.Sampler.Steps, steps)
	case s.Given("guidance-scale") && s.Guided:
		return nil, s.Errorf("guidance-scale", "has no use, since this distilled model has its guidance built in; remove it")
	}
	entry := func(key string, values ...any) settings.Entry {
		return m.files.Entry(family.IndexFiles[1], key, values...)
	}
	levels := make([]any, steps)
	for i, level := range m.index.Levels {
		levels[i] = level
	}
	return settings.Layer{
		entry("sampler", "renoise"), entry("schedule", "flow-fixed"), entry("sigmas", levels...),
		entry("steps", steps), entry("guidance-scale", 1), entry("whole-timesteps", false),
	}, nil
}
