package predict2

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/model/family"
	"cosmos/internal/settings"
)

func TestNVIDIAsDownloadIsAModel(t *testing.T) {
	t.Chdir(t.TempDir())
	const image, video = "c/nvidia/Cosmos-Predict2-2B-Text2Image/", "c/nvidia/Cosmos-Predict2-2B-Video2World/"
	for _, file := range []string{
		"c/google-t5/t5-11b/config.json", image + "model.pt", image + "tokenizer/tokenizer.pth",
		video + "model-720p-10fps.pt", video + "model-480p-16fps.pt", video + "tokenizer/tokenizer.pth",
	} {
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		task                 settings.Task
		config, folder, want string
	}{
		{settings.Txt2Img, "model: c", image, "model.pt"},
		{settings.Txt2Img, "model: " + video, image, "model.pt"}, // for text2world's first frame
		{settings.Video2World, "model: c", video, "model-720p-10fps.pt"},
		{settings.Video2World, "{resolution: 480, model: " + video + "}", video, "model-480p-16fps.pt"},
		{settings.Video2World, "{resolution: 480, fps: 10, model: c}", "", ""},
	} {
		file, _ := settings.Parse("test", []byte(c.config))
		s, err := settings.Request{Task: c.task, Layers: []settings.Layer{file.Layer}}.Fold()
		var want map[string]string
		if c.want != "" {
			want = map[string]string{
				"transformer": c.folder + c.want, "vae": c.folder + "tokenizer/tokenizer.pth",
				"text_encoder": "c/google-t5/t5-11b", "tokenizer": "c/google-t5/t5-11b",
			}
		}
		if got := findNative(family.Search{Folder: s.Model, Task: s.Task, Resolution: s.Resolution, AnyResolution: !s.Given("resolution"), FPS: s.FPS}); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s with %s: got %v (%v)", c.task, c.config, got, err)
		}
	}
}
