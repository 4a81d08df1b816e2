// Package anima is Anima: Predict2's image transformer, which reads Qwen3's states through a text adapter.
package anima

import (
	"errors"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// Family is the row of the table.
var Family = &family.Family{
	Name:       "anima",
	Pipelines:  []string{"AnimaModularPipeline"},
	Networks:   []*checkpoint.Format{Transformer, Adapter, Qwen3, checkpoint.Wan21},
	Text:       []*checkpoint.Format{Qwen3, Adapter},
	Tokenizers: []string{qwenFolder, t5Folder},
	New:        newModel,
}

// The tokenizers' folders.
const (
	qwenFolder = "tokenizer"
	t5Folder   = "t5_tokenizer"
)

type model struct {
	family.DiT
	qwen          family.Part[llm.Config]
	adapter       family.Part[adapterConfig]
	qwenTokenizer *tokenizer.BPE
	t5Tokenizer   *tokenizer.Tokenizer
	scheduler     settings.Layer // what the folder's own config sets
}

func newModel(files *family.Files) (family.Model, error) {
	m := new(model)
	var errs [4]error
	m.DiT, errs[0] = family.ParseDiT(files, Transformer)
	m.adapter, errs[1] = family.Parse(files, Adapter, parseAdapterConfig)
	m.qwen, errs[2] = family.Parse(files, Qwen3, llm.ParseConfig)
	m.scheduler, errs[3] = readScheduler(files)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	qwen, adapter := m.qwen.Config, m.adapter.Config
	m.PadTo = adapter.PadTo

	m.qwenTokenizer, errs[0] = family.OpenTokenizer(files, qwenFolder, tokenizer.OpenBPE, m.qwen.Path, qwen.Vocabulary)
	m.t5Tokenizer, errs[1] = family.OpenTokenizer(files, t5Folder, tokenizer.Open, m.adapter.Path, adapter.Vocabulary)
	errs[2] = m.CheckText(m.adapter.Path, adapter.TargetDim)
	if qwen.Dim != adapter.SourceDim {
		errs[3] = family.Mismatch("the text encoder %s gives %d channels, but the text adapter %s takes %d",
			m.qwen.Path, qwen.Dim, m.adapter.Path, adapter.SourceDim)
	}
	return m, errors.Join(errs[:]...)
}

// readScheduler returns the shift of a FlowMatchEulerDiscreteScheduler, and refuses its other ways to move the levels.
func readScheduler(files *family.Files) (settings.Layer, error) {
	var config map[string]any
	if err := files.ReadJSON(family.SchedulerFile, &config); err != nil {
		return nil, err
	}
	for _, key := range []string{
		"use_dynamic_shifting", "use_karras_sigmas", "use_exponential_sigmas", "use_beta_sigmas",
		"invert_sigmas", "shift_terminal", "stochastic_sampling",
	} {
		if value := config[key]; value != nil && value != false {
			return nil, files.Entry(family.SchedulerFile, key).Errorf("is not supported; remove it, and choose the levels with --schedule")
		}
	}
	if config["shift"] == nil {
		return nil, nil
	}
	return settings.Layer{files.Entry(family.SchedulerFile, "flow-shift", config["shift"])}, nil
}

func (m *model) CheckTask(task settings.Task) error {
	if task != settings.Txt2Img || m.Config.Conditioned() {
		return usage.Errorf("%s cannot do gen %s: Anima draws pictures, with an image transformer", m.Path, task)
	}
	return nil
}

func (m *model) Defaults(s family.Spec) (settings.Layer, error) { return m.scheduler, m.CheckSize(s) }
