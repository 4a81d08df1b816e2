package model

import (
	"context"
	"errors"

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
	transformer := checkpoint.ReleasedConfig(checkpoint.Transformer, repo)
	if transformer == nil || s.Transformer+s.TextEncoder+s.VAE+s.Revision != "" {
		return Open(ctx, s, remote)
	}

	m := &Model{}
	var errs [3]error
	m.Transformer.Path = repo
	m.Transformer.Config, errs[0] = dit.ParseConfig(transformer)
	m.TextEncoder.Config, errs[1] = t5.ParseConfig(checkpoint.ReleasedConfig(checkpoint.TextEncoder, repo))
	m.VAE.Config, errs[2] = vae.ParseConfig(checkpoint.ReleasedConfig(checkpoint.VAE, repo))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return m, m.CheckJob(s)
}
