package model

import (
	"context"
	"errors"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// DefaultVisionModel names a model whose text encoder has a vision tower.
var DefaultVisionModel = checkpoint.QwenVision.Model

// OpenVision opens the vision tower of --text-encoder, or else that of the model's own. The caller must close its weights.
func OpenVision(ctx context.Context, s settings.Settings, remote hub.Options) (tower family.Part[vision.Config], err error) {
	format := checkpoint.QwenVision
	if s.TextEncoder == "" && s.Family != settings.FamilyOf(format.Model) {
		return tower, s.Errorf("model", "%s has no vision tower that cosmos runs; use --model %s, or give a Qwen2.5-VL folder to --text-encoder", s.Model, format.Model)
	}
	at, err := locate(s, []*checkpoint.Format{format}, nil)
	if err != nil {
		return tower, err
	}
	if err := at.fetch(ctx, remote); err != nil {
		return tower, err
	}
	defer at.close()
	part, err := checkpoint.Catalog{format}.Open(at.paths[format.Folder], format, options(s, 0))
	if err != nil {
		return tower, err
	}
	if part.Config == nil {
		err = usage.Errorf("%s has no config.json beside it; give the model's folder", part.Path)
	} else {
		tower, err = family.Parse(&family.Files{Networks: map[*checkpoint.Format]*checkpoint.Part{format: part}}, format, vision.ParseConfig)
	}
	if err != nil {
		return tower, errors.Join(err, part.Weights.Close())
	}
	return tower, nil
}
