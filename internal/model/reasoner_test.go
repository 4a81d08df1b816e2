package model

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/hub/hubtest"
	"cosmos/internal/settings"
)

func TestTheTowerIsDownloadedWhenItIsNeeded(t *testing.T) {
	server := hubtest.New()
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_OFFLINE", "")
	for repo, folder := range map[string]string{"nvidia/Cosmos3-Edge": "edge", "lab/qwen": "qwen"} {
		files, root := map[string]string{"vae/diffusion_pytorch_model.safetensors": "not wanted"}, nntest.Testdata("reasoner/"+folder)
		_ = fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, _ error) error {
			if data, err := os.ReadFile(filepath.Join(root, name)); err == nil {
				files[name] = string(data)
			}
			return nil
		})
		server.Publish(repo, "main", files)
	}
	fetched := func(part string, requests []hubtest.Request) bool {
		return slices.ContainsFunc(requests, func(r hubtest.Request) bool { return strings.Contains(r.Path, part) })
	}
	remote := hub.Options{CacheDir: t.TempDir()}
	// A job has used Edge, and its repository has changed since.
	if _, err := hub.New(remote).Get(t.Context(), hub.Request{Repo: "nvidia/Cosmos3-Edge", Files: hub.Files("model_index.json")}); err != nil {
		t.Fatal(err)
	}
	server.Publish("nvidia/Cosmos3-Edge", "main", map[string]string{"config.json": "a later commit"})
	for _, name := range []string{"cosmos3-edge", "lab/qwen"} {
		s := settings.Settings{Model: name}
		if _, text, tower, err := OutlineReasoner(t.Context(), s, remote); err != nil || text.Here || tower.Here || fetched("safetensors", server.Requests()) {
			t.Errorf("the outline of %s has %+v, %+v and %v", name, text, tower, err)
		}
		c, err := OpenReasoner(t.Context(), s, remote)
		if err != nil {
			t.Fatal(err)
		}
		if requests := server.Requests(); fetched("vision_encoder", requests) || fetched("vae", requests) {
			t.Errorf("opening %s fetched %v", name, requests)
		}
		if err := c.OpenTower(t.Context()); err != nil {
			t.Error(err)
		}
		if _, text, tower, err := OutlineReasoner(t.Context(), s, remote); err != nil || !text.Here || !tower.Here {
			t.Errorf("the outline of %s has %+v, %+v and %v", name, text, tower, err)
		}
		c.Close()

		offline := remote
		offline.Offline = true
		if err := PullReasoner(t.Context(), s, offline); err != nil {
			t.Error(err)
		}
		server.Requests()
	}
}
