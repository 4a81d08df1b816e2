package model

import (
	"cmp"
	"context"

	"cosmos/internal/model/hub"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/settings"
)

// OpenReasoner opens that of --model, downloading what is missing but for the vision tower. The caller must close it.
func OpenReasoner(ctx context.Context, s settings.Settings, remote hub.Options) (*reasoner.Checkpoint, error) {
	request, err := reasonerSource(s)
	if err != nil {
		return nil, err
	} else if request.Repo == "" {
		return reasoner.Open(taskFolder(s))
	}
	if _, err := readReasoner(ctx, request, remote); err != nil { // before any weights are downloaded
		return nil, err
	}
	snapshot, err := get(ctx, request, reasoner.TextFiles, remote)
	if err != nil {
		return nil, err
	}
	c, err := reasoner.Open(snapshot.Dir)
	if err != nil {
		return nil, err
	}
	c.FetchTower = func(ctx context.Context) error {
		_, err := get(ctx, hub.Request{Repo: request.Repo, Revision: snapshot.Commit}, reasoner.TowerFiles, remote)
		return err
	}
	return c, nil
}

// OutlineReasoner returns the config of the reasoner of --model, and what remains to be downloaded of its text and of its tower.
// The released models' configs are known. For another model on the hub it downloads the configs alone.
func OutlineReasoner(ctx context.Context, s settings.Settings, remote hub.Options) (c reasoner.Config, text, tower Remote, err error) {
	request, err := reasonerSource(s)
	if err != nil {
		return c, text, tower, err
	} else if request.Repo == "" {
		c, err = reasoner.ReadConfig(taskFolder(s))
		return c, Remote{Here: true}, Remote{Here: true}, err
	}
	c, known := reasoner.Released(request.Repo)
	if !known || s.Revision != "" {
		if c, err = readReasoner(ctx, request, remote); err != nil {
			return c, text, tower, err
		}
	}
	text, tower = Remote{ID: request.Repo + "/transformer", Repo: request.Repo}, Remote{ID: request.Repo + "/vision_encoder", Repo: request.Repo}
	text.Bytes, tower.Bytes = c.Bytes()
	_, text.Here = hub.New(remote).Cached(hub.Request{Repo: request.Repo, Revision: request.Revision, Files: reasoner.TextFiles})
	_, tower.Here = hub.New(remote).Cached(hub.Request{Repo: request.Repo, Revision: request.Revision, Files: reasoner.TowerFiles})
	return c, text, tower, nil
}

// reasonerSource says where on the hub the reasoner of --model lies. Its Repo is empty for a folder.
func reasonerSource(s settings.Settings) (hub.Request, error) {
	named := settings.FindPreset(s.Model)
	if named == nil {
		preset, err := source(s)
		return hub.Request{Repo: preset.Repo, Revision: cmp.Or(s.Revision, preset.Revision)}, err
	}
	for _, preset := range named {
		if _, ok := reasoner.Released(preset.Repo); ok {
			return hub.Request{Repo: preset.Repo, Revision: cmp.Or(s.Revision, preset.Revision)}, nil
		}
	}
	return hub.Request{}, s.Errorf("model", "%s has no reasoner; use %s, or a folder or a hub id of Qwen3-VL or Cosmos-Reason2", s.Model, reasoner.DefaultModel)
}

func readReasoner(ctx context.Context, request hub.Request, remote hub.Options) (reasoner.Config, error) {
	snapshot, err := get(ctx, request, reasoner.SmallFiles, remote)
	if err != nil {
		return reasoner.Config{}, err
	}
	return reasoner.ReadConfig(snapshot.Dir)
}

func get(ctx context.Context, request hub.Request, files hub.Selection, remote hub.Options) (hub.Snapshot, error) {
	request.Files = files
	snapshots, err := hub.New(remote).Get(ctx, request)
	if err != nil {
		return hub.Snapshot{}, downloadError{err}
	}
	return snapshots[0], nil
}
