package model

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// Outline is Open for a caller that needs only the networks' configs. Those of the released
// models are known, so for them it downloads nothing. For another model on the hub it downloads the configs alone.
func Outline(ctx context.Context, s settings.Settings, remote hub.Options) (*Model, error) {
	at, err := locateAll(s)
	if err != nil {
		return nil, err
	}
	s.LoRAs = nil
	files := &family.Files{Networks: map[*checkpoint.Format]*checkpoint.Part{}}
	for _, format := range familyOf(s.Family).Networks {
		part, err := at.outline(ctx, remote, format)
		if err != nil {
			return nil, err
		} else if part.Config == nil {
			return Open(ctx, s, remote)
		}
		files.Networks[format] = part
	}
	m, err := Assemble(s.Family, files)
	if err != nil {
		return nil, err
	}
	return m, m.CheckTask(s.Task)
}

// known returns a network with no weights, and with its config if that needs no download:
// the config of a file that the user gave, or that of a named model's.
func (at *location) known(format *checkpoint.Format) (*checkpoint.Part, error) {
	part, component := &checkpoint.Part{Format: format, Path: at.preset.Repo}, format.Folder
	inFile := slices.Contains(at.inFile, component)
	if !inFile && !slices.Contains(at.inFolder, component) {
		own, err := Formats.Open(at.paths[component], format, options(at.settings, 0))
		if err != nil {
			return nil, err
		}
		part.Path, part.Config = own.Path, own.Config
		return part, own.Weights.Close()
	}
	if file := at.preset.Transformer; inFile && format.ReleasedConfig(file.Repo) != nil {
		part.Path = file.Repo
	}
	if at.preset.Name != "" {
		part.Config = format.ReleasedConfig(part.Path)
	}
	return part, nil
}

// withoutWeights returns a network of a model whose small files are here. Its config is nil if only its weights tell it.
func (at *location) withoutWeights(format *checkpoint.Format) (*checkpoint.Part, error) {
	if len(at.inFile) > 0 || !slices.Contains(at.inFolder, format.Folder) { // a single file has no config to check the others against
		return at.known(format)
	}
	config, err := at.config(format.Folder)
	return &checkpoint.Part{Format: format, Path: at.paths[format.Folder], Config: config}, err
}

// outline returns a network with no weights. Its config is nil if only opening the whole model tells it.
func (at *location) outline(ctx context.Context, remote hub.Options, format *checkpoint.Format) (*checkpoint.Part, error) {
	if at.preset.Repo == "" {
		return &checkpoint.Part{Format: format}, nil
	}
	part, err := at.known(format)
	if err != nil || part.Config != nil && at.settings.Revision == "" || !slices.Contains(at.inFolder, format.Folder) {
		return part, err
	}
	request, name := at.folderRequest(), path.Join(format.Folder, "config.json")
	request.Files = hub.Files(name)
	snapshots, err := hub.New(remote).Get(ctx, request)
	if err != nil {
		return nil, offerDemo(downloadError{err})
	}
	part.Config, err = os.ReadFile(filepath.Join(snapshots[0].Dir, name))
	return part, err
}

// Tasks returns the kinds of task that the model of s is for: images, clips, or both.
func Tasks(ctx context.Context, s settings.Settings, remote hub.Options) (tasks []settings.Task, err error) {
	kinds := []settings.Task{settings.Txt2Img, settings.Video2World}
	hasFolder := func(task settings.Task) bool {
		return settings.FindPreset(s.Model) == nil && isFolder(filepath.Join(s.Model, string(task)))
	}
	var first error
	for _, s.Task = range kinds {
		_, inPreset := settings.FindPreset(s.Preset)[s.Task]
		if !slices.Contains(s.Family.Tasks, s.Task) || s.Preset != "" && !inPreset || slices.ContainsFunc(kinds, hasFolder) && !hasFolder(s.Task) {
			continue
		}
		m, err := Outline(ctx, s, remote)
		if err == nil {
			tasks, err = append(tasks, s.Task), m.Close()
		}
		if first == nil {
			first = err
		}
	}
	if len(tasks) == 0 {
		return nil, first
	}
	return tasks, nil
}
