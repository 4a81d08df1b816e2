package predict2

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/model/family"
	"cosmos/internal/settings"
)

// findNative finds a model in what NVIDIA's download_checkpoints.py leaves, given the top of that or one model's folder:
//
//	google-t5/t5-11b/
//	nvidia/Cosmos-Predict2-2B-Text2Image/model.pt
//	nvidia/Cosmos-Predict2-2B-Video2World/model-720p-16fps.pt
//	nvidia/Cosmos-Predict2-2B-Video2World/tokenizer/tokenizer.pth, which is the VAE
func findNative(s family.Search) map[string]string {
	kind, other, files := "Video2World", "Text2Image", []string{fmt.Sprintf("model-%sp-%gfps.pt", s.Resolution, s.FPS)}
	if s.Task == settings.Txt2Img {
		kind, other, files = other, kind, []string{"model.pt"}
	} else {
		files = append(files, videoFiles(s)...)
	}
	folders := []string{strings.Replace(filepath.Clean(s.Folder), other, kind, 1)}
	for _, size := range []string{"2B", "14B", "0.6B"} {
		folders = append(folders, filepath.Join(s.Folder, "nvidia", "Cosmos-Predict2-"+size+"-"+kind))
	}

	for _, folder := range folders {
		vae := filepath.Join(folder, "tokenizer", "tokenizer.pth")
		i := slices.IndexFunc(files, func(name string) bool { return exists(filepath.Join(folder, name)) })
		if !exists(vae) || i < 0 && !s.HasTransformer {
			continue
		}
		found := map[string]string{"vae": vae}
		if i >= 0 {
			found["transformer"] = filepath.Join(folder, files[i])
		}
		if t5 := filepath.Join(folder, "..", "..", "google-t5", "t5-11b"); exists(t5) {
			found["text_encoder"], found[tokenizerFolder] = t5, t5
		}
		return found
	}
	return nil
}

// videoFiles lists the checkpoints that agree with what the user said of the resolution and the frame rate.
func videoFiles(s family.Search) (names []string) {
	for _, resolution := range []string{"720", "480"} {
		for _, fps := range []float64{16, 10} {
			if (s.AnyResolution || s.Resolution == resolution) && (s.FPS != 10 || fps == 10) {
				names = append(names, fmt.Sprintf("model-%sp-%gfps.pt", resolution, fps))
			}
		}
	}
	return names
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
