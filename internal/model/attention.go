package model

import (
	"path/filepath"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/settings"
)

// attentionByName returns the attention that the name of a job's weights tells, or "". own is what identify adds to the job.
func attentionByName(s settings.Settings, own settings.Layer) string {
	if e, found := own.Find("transformer"); found {
		s.Transformer = e.Values[0]
	}
	named, isNamed := settings.FindPreset(s.Model)[s.Task.ModelTask()]
	_, isReleased := settings.FindRepo(s.Model)
	file := checkpoint.VariantOf(s.Transformer)
	switch {
	case file.Sparse:
		return settings.Natten
	case file.Resolution != 0 || file.FPS != 0:
		return settings.Dense
	case s.Transformer != "":
		return ""
	case named.Sparse():
		return settings.Natten
	case isNamed, isReleased:
		return settings.Dense
	case checkpoint.VariantOf(s.Model).Sparse:
		return settings.Natten
	}
	return ""
}

// sparseFileInFolder returns the checkpoint of a sparse --preset, if --model is a copy of its repository.
func sparseFileInFolder(s settings.Settings) string {
	preset := settings.FindPreset(s.Preset)[s.Task.ModelTask()]
	if !preset.Sparse() {
		return ""
	}
	for _, folder := range []string{taskFolder(s), filepath.Join(s.Model, preset.Repo)} {
		if file := filepath.Join(folder, preset.Transformer.File); exists(file) {
			return file
		}
	}
	return ""
}
