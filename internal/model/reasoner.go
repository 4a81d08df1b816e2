package model

import (
	"cmp"
	"context"
	"errors"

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
	if _, err := readReasoner(ctx, &request, remote); err != nil { // before any weights are downloaded
		return nil, err
	}
	folder, err := fetchPinned(ctx, &request, reasoner.TextFiles, remote)
	if err != nil {
		return nil, err
	}
	c, err := reasoner.Open(folder)
	if err != nil {
		return nil, err
	}
	c.FetchTower = func(ctx context.Context) error {
		_, err := fetchPinned(ctx, &request, reasoner.TowerFiles, remote)
		return err
	}
	return c, nil
}

// PullReasoner downloads all of the reasoner of --model.
func PullReasoner(ctx context.Context, s settings.Settings, remote hub.Options) error {
	c, err := OpenReasoner(ctx, s, remote)
	if err != nil {
		return err
	}
	return errors.Join(c.OpenTower(ctx), c.Close())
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
		if c, err = readReasoner(ctx, &request, remote); err != nil {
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
	if named == nil && exists(s.Model) && !isFolder(s.Model) {
		return hub.Request{}, s.Errorf("model", "%s is a file; a reasoner needs the model's whole folder", s.Model)
	} else if named == nil {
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

func readReasoner(ctx context.Context, request *hub.Request, remote hub.Options) (reasoner.Config, error) {
	folder, err := fetchPinned(ctx, request, reasoner.SmallFiles, remote)
	if err != nil {
		return reasoner.Config{}, err
	}
	return reasoner.ReadConfig(folder)
}

// fetchPinned adds files to the commit that the cache has for a revision, if it has one, and pins the request to it.
// Asking the hub for the revision anew could move it, and so change the weights of the jobs that use the same repository.
func fetchPinned(ctx context.Context, request *hub.Request, files hub.Selection, remote hub.Options) (folder string, err error) {
	client := hub.New(remote)
	if have, ok := client.Cached(hub.Request{Repo: request.Repo, Revision: request.Revision, Files: hub.Files()}); ok {
		request.Revision = have.Commit
	}
	snapshots, err := client.Get(ctx, hub.Request{Repo: request.Repo, Revision: request.Revision, Files: files})
	if err != nil {
		return "", downloadError{err}
	}
	request.Revision = snapshots[0].Commit
	return snapshots[0].Dir, nil
}
