// Package predict2 is Cosmos-Predict2: T5's encoder, and a transformer for images or for video.
package predict2

import (
	"errors"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/t5"
)

// Family is the row of the table.
var Family = &family.Family{
	Name:       "predict2",
	Pipelines:  []string{"Cosmos2TextToImagePipeline", "Cosmos2VideoToWorldPipeline"},
	Networks:   []*checkpoint.Format{Transformer, T5, checkpoint.Wan21},
	Text:       []*checkpoint.Format{T5},
	Tokenizers: []string{tokenizerFolder},
	Native:     findNative,
	New:        newModel,
}

const tokenizerFolder = "tokenizer"

type model struct {
	family.DiT
	t5        family.Part[t5.Config]
	tokenizer *tokenizer.Tokenizer
	scheduler settings.Layer // the noise levels that the folder's own config sets
	world     string
}

func newModel(files *family.Files) (family.Model, error) {
	m := &model{world: files.World}
	var scheduler map[string]any
	var errs [2]error
	m.DiT, errs[0] = family.ParseDiT(files, Transformer)
	m.t5, errs[1] = family.Parse(files, T5, t5.ParseConfig)
	if err := errors.Join(errs[0], errs[1], files.ReadJSON(family.SchedulerFile, &scheduler)); err != nil {
		return nil, err
	}
	for _, key := range []string{"sigma_max", "sigma_min", "sigma_data", "final_sigmas_type"} {
		if value := scheduler[key]; value != nil {
			m.scheduler = append(m.scheduler, files.Entry(family.SchedulerFile, settings.Canonical(key), value))
		}
	}
	var err error
	if m.tokenizer, err = family.OpenTokenizer(files, tokenizerFolder, tokenizer.Open, m.t5.Path, m.t5.Config.Vocabulary); err != nil {
		return nil, err
	}
	return m, m.CheckText(m.t5.Path, m.t5.Config.Dim)
}

func (m *model) CheckTask(task settings.Task) error {
	switch video := m.Config.Conditioned(); {
	case task == settings.Txt2Img && video:
		return usage.Errorf("%s is a video model (Video2World); an image needs a Text2Image one, or use gen video2world", m.Path)
	case task != settings.Txt2Img && !video:
		return usage.Errorf("%s is an image model (Text2Image); gen %s needs a Video2World one, or use gen txt2img", m.Path, task)
	}
	return nil
}

func (m *model) Defaults(s family.Spec) (settings.Layer, error) { return m.scheduler, m.CheckSize(s) }
