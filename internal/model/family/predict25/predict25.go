// Package predict25 is Cosmos-Predict2.5: Predict2's video transformer, trained as a flow
// model, which reads the states of every layer of a Qwen2.5-VL language model.
package predict25

import (
	"errors"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// Family is the row of the table.
var Family = &family.Family{
	Name:       "predict25",
	Pipelines:  []string{"Cosmos2_5_PredictBasePipeline"},
	Networks:   []*checkpoint.Format{Transformer, Qwen25VL, checkpoint.Wan21},
	Text:       []*checkpoint.Format{Transformer, Qwen25VL}, // the projection is in the transformer's file
	Tokenizers: []string{tokenizerFolder},
	ExtraBytes: extraBytes,
	New:        newModel,
}

const (
	tokenizerFolder = "tokenizer"
	diffusersRecipe = "diffusers"
)

type model struct {
	family.DiT
	files     *family.Files
	qwen      family.Part[llm.Config]
	tokenizer *tokenizer.BPE
	scheduler family.UniPC
}

func newModel(files *family.Files) (family.Model, error) {
	m := &model{files: files}
	var errs [3]error
	m.DiT, errs[0] = family.ParseDiT(files, Transformer)
	m.qwen, errs[1] = family.Parse(files, Qwen25VL, llm.ParseConfig)
	m.scheduler, errs[2] = files.ReadUniPC()
	err := errors.Join(errs[:]...)
	if err != nil {
		return nil, err
	}
	m.Hold = contextEstimate
	if c := m.qwen.Config; c.Layers*c.Dim != m.Config.ProjectedDim {
		return nil, family.Mismatch("the text encoder %s has %d layers of %d channels, but the transformer %s projects %d channels in all",
			m.qwen.Path, c.Layers, c.Dim, m.Path, m.Config.ProjectedDim)
	}
	m.tokenizer, err = family.OpenTokenizer(files, tokenizerFolder, tokenizer.OpenBPE, m.qwen.Path, m.qwen.Config.Vocabulary)
	if err != nil || m.tokenizer == nil {
		return m, err
	}
	if m.tokenizer.Pad < 0 {
		return nil, usage.Errorf("%s names no pad_token, and this model reads its padding; give the folder that has tokenizer_config.json", files.Tokenizers[tokenizerFolder])
	}
	return m, m.tokenizer.CheckChat(chat(tokenizer.TrialText))
}

// extraBytes counts the text encoder's head and its vision tower, which are in the same files.
func extraBytes(config family.Config) int64 {
	const visionWeights = 676_550_144 // of Qwen2.5-VL-7B
	if c, ok := config.(llm.Config); ok {
		return 2 * (int64(c.Vocabulary)*int64(c.Dim) + visionWeights)
	}
	return 0
}

// contextEstimate returns where the context frames end. Both references start them from the noise at the first
// time t, and give them the velocity noise − latent. So they stop just short of the latent, unless t is 1.
func contextEstimate(c family.Chunk) []float32 {
	if c.Plan.Steps() < c.Sampler.Steps { // the run starts part of the way, from a clip, and would leave much of the noise
		return c.Clean
	}
	t := float32(scheduler.Timestep(c.Plan.Sigmas[0]))
	estimate := make([]float32, len(c.Clean))
	for i, latent := range c.Clean {
		estimate[i] = t*latent + (1-t)*c.Noise[i]
	}
	return estimate
}

func (m *model) CheckTask(settings.Task) error {
	if !m.Config.Conditioned() {
		return usage.Errorf("%s has no channel for the mask of the context frames; use a Cosmos-Predict2.5 base checkpoint", m.Path)
	}
	return nil
}

func (m *model) Defaults(s family.Spec) (settings.Layer, error) {
	if err := m.CheckSize(s); err != nil {
		return nil, err
	}
	const layersOf14B = 36
	c := m.scheduler
	switch {
	case s.Sampler.Levels != nil:
		return nil, nil
	case s.Recipe != diffusersRecipe && m.Config.Layers == layersOf14B: // NVIDIA runs all of that size alike, whatever their names
		return settings.Layer(settings.FindPreset("2.5-14b")[settings.Video2World].Recipes[s.Recipe]), nil
	case s.Recipe != diffusersRecipe || c.Karras == nil:
		return nil, nil
	}
	if err := c.CheckSolver(s); err != nil {
		return nil, err
	}
	entry := func(key string, value any) settings.Entry { return m.files.Entry(family.SchedulerFile, key, value) }
	if c.UsesKarras() {
		return settings.Layer{entry("sigma-max", c.SigmaMax), entry("sigma-min", c.SigmaMin)}, nil
	}
	return settings.Layer{entry("schedule", "flow-unipc"), entry("flow-shift", c.Shift)}, nil
}
