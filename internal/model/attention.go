package model

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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

// noteAttention says which attention a job takes if the user did not choose it, and the weights are not a released model's.
func (m *Model) noteAttention(s settings.Settings) {
	_, isReleased := settings.FindRepo(s.Model)
	isKnown := s.Transformer == "" && (isReleased || settings.FindPreset(s.Model) != nil)
	if isKnown || s.Given("attention") || s.Task == settings.Txt2Img || !slices.Contains(s.Family.Keys, "attention") {
		return
	}
	const why = "sparse and dense checkpoints have the same tensors"
	switch path := cmp.Or(s.Transformer, s.Model); {
	case s.Attention == settings.Natten:
		m.Notes = append(m.Notes, fmt.Sprintf("running %s with sparse attention, by its name or the preset; %s, so give --attention dense if it is dense", path, why))
	case strings.Contains(strings.ToLower(path), settings.Natten):
		m.Warnings = append(m.Warnings, fmt.Sprintf("running %s with dense attention, though natten is in its path; %s, so give --attention natten or dense", path, why))
	default:
		m.Notes = append(m.Notes, fmt.Sprintf("running %s with dense attention; %s, so give --attention natten if it is sparse", path, why))
	}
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
