package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// guides has, for each worked page of the manual, how many files of each pattern its commands leave.
var guides = map[string]map[string]int{
	"pictures.md": {"try-s?.png": 4, "sheet.png": 1, "blue.png": 1, "green.png": 1, "*.mp4": 2, "out/*.png": 2},
	"robots.md":   {"clips/episode_*/*.mp4": 12, "pick-3x/videos/*/*/*.mp4": 18, "pick-3x/meta/info.json": 1},
	"drives.md":   {"rgb/*/*.json": 3, "clips/scene?/*.mp4": 8, "set/train/scene?/*.mp4": 4, "set/validation/scene?/*.mp4": 4},
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// A page's blocks of shell run as one script, and then again in the folder that they left.
func TestGuides(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip(err)
	}
	clone, _ := filepath.Abs("../..")
	pages, _ := filepath.Glob(filepath.Join(clone, "docs/guides/*.md"))
	if len(pages) != len(guides) {
		t.Fatalf("the manual has %d worked pages, and the test %d", len(pages), len(guides))
	}
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(page)
			if err != nil {
				t.Fatal(err)
			}
			var script strings.Builder
			for _, block := range shellBlock.FindAllSubmatch(text, -1) {
				script.Write(block[1])
			}
			folder, cache := t.TempDir(), t.TempDir()
			for range 2 {
				cmd := exec.CommandContext(t.Context(), "sh", "-euxc", script.String())
				cmd.Dir, cmd.Env = folder, append(os.Environ(), "CLONE="+clone, "HF_HUB_OFFLINE=1", "COSMOS_CACHE_DIR="+cache)
				if said, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, said)
				}
				for pattern, want := range guides[filepath.Base(page)] {
					if got, _ := filepath.Glob(filepath.Join(folder, pattern)); len(got) != want {
						t.Errorf("%s: %d files, want %d: %v", pattern, len(got), want, got)
					}
				}
			}
		})
	}
}
