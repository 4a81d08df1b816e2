package model

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"cosmos/internal/checkpoint"
	"cosmos/internal/dit"
	"cosmos/internal/hub"
	"cosmos/internal/settings"
	"cosmos/internal/t5"
	"cosmos/internal/vae"
)

// Outline is Open for a caller that needs only the networks' configs. Those of the released
// models are known, so for them it downloads nothing, and gives no weights and no tokenizer.
func Outline(ctx context.Context, s settings.Settings, remote hub.Options) (*Model, error) {
	preset, err := source(s)
	if err != nil {
		return nil, err
	}
	repo := preset.Repo
	if preset.Transformer != nil {
		repo = preset.Transformer.Repo
	}
	transformer := checkpoint.Predict2.ReleasedConfig(repo)
	if transformer == nil || s.Transformer+s.TextEncoder+s.VAE+s.Revision != "" {
		return Open(ctx, s, remote)
	}

	m := &Model{}
	var errs [3]error
	m.Transformer.Path = repo
	m.Transformer.Config, errs[0] = dit.ParseConfig(transformer)
	m.TextEncoder.Config, errs[1] = t5.ParseConfig(checkpoint.T5.ReleasedConfig(repo))
	m.VAE.Config, errs[2] = vae.ParseConfig(checkpoint.Wan21.ReleasedConfig(repo))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return m, m.CheckJob(s)
}

// Tasks returns the kinds of model that s names: one for images, one for clips, or both.
func Tasks(ctx context.Context, s settings.Settings, remote hub.Options) ([]settings.Task, error) {
	presets := settings.FindPreset(cmp.Or(s.Preset, s.Model))
	tasks := slices.DeleteFunc([]settings.Task{settings.Txt2Img, settings.Video2World}, func(task settings.Task) bool {
		_, named := presets[task]
		return !named && (presets != nil || !isFolder(filepath.Join(s.Model, string(task))))
	})
	if len(tasks) == 1 || len(tasks) == 2 && s.Transformer == "" {
		return tasks, nil
	}
	transformer, err := transformerConfig(ctx, s, remote)
	if transformer.Conditioned() {
		return []settings.Task{settings.Video2World}, err
	}
	return []settings.Task{settings.Txt2Img}, err
}

func transformerConfig(ctx context.Context, s settings.Settings, remote hub.Options) (dit.Config, error) {
	if text := checkpoint.Predict2.ReleasedConfig(s.Model); text != nil && s.Transformer == "" {
		return dit.ParseConfig(text)
	}
	at, err := locate(ctx, s, remote, transformerDir)
	defer at.close()
	m := &Model{}
	defer m.Close()
	if err == nil {
		err = m.openTransformer(at, s)
	}
	return m.Transformer.Config, err
}
