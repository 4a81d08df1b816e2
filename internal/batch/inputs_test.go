package batch

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// inFolders goes to a folder that has drives/, with two cameras of two scenes, and robot/, a LeRobot data set.
func inFolders(t *testing.T) {
	work := t.TempDir()
	if err := os.CopyFS(work+"/robot", os.DirFS("../../testdata/lerobot/v3.0")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(work)
	for _, name := range []string{"a/front.mp4", "a/left.mp4", "b/front.mp4", "b/left.mp4"} {
		touch(t, "drives/"+name, "")
		touch(t, "drives/"+name+".txt", name)
	}
}

func folderJobs(t *testing.T, root string, folder FolderOptions, words string) (jobs []Job, err error) {
	p, err := LoadFolder(t.Context(), root, folder, Options{Flags: flags(strings.Fields(words + " output-dir=out")...)})
	if err == nil {
		err = p.Each(func(j Job) error { jobs = append(jobs, j); return nil })
	}
	return jobs, err
}

func TestEachEpisodeHasItsOwnInputs(t *testing.T) {
	inFolders(t)
	touch(t, "mirror/videos/observation.images.wrist/chunk-000/file-000.mp4", "")
	const (
		nano  = "model=cosmos3-nano "
		front = "robot/videos/observation.images.front/chunk-000/file-000.mp4"
		wrist = "robot/videos/observation.images.wrist/chunk-000/file-000.mp4"
	)
	for _, c := range []struct{ root, words, want string }{ // of the last job
		{"drives", "strength=0.5", "text2world drives/b/left.mp4"},
		{"drives", "mask=masks/{stem}.png", "text2world drives/b/left.mp4 masks/b/left.png"},
		{"drives", nano + "control=depth=depth/{path} mask=one.png", "transfer depth/b/left.mp4 drives/b/left.mp4 one.png"},
		{"drives", nano + "mode=inverse domain=av", "action drives/b/left.mp4"},
		{"drives", nano + "mode=forward domain=av actions=moves/{stem}.csv", "action drives/b/left.mp4 moves/b/left.csv"},
		{"robot", nano + "control=depth=camera:wrist", "transfer " + front + " " + wrist},
		{"robot", nano + "control=seg=seg/{path}", "transfer " + wrist + " seg/episode_000002/observation_images_wrist.mp4"},
	} {
		jobs, err := folderJobs(t, c.root, FolderOptions{}, c.words)
		if err != nil {
			t.Fatal(c.words, err)
		}
		var files []string
		j := jobs[len(jobs)-1]
		for _, file := range j.Paths(settings.Input) {
			files = append(files, file.Path)
		}
		slices.Sort(files)
		expect(t, []string{string(j.Task) + " " + strings.Join(files, " ")}, c.want)
	}

	jobs, err := folderJobs(t, "robot", FolderOptions{Cameras: []string{"wrist"}}, nano+"control=seg=mirror/{path} mask=masks/{path}")
	if j := jobs[1]; err != nil || path.Base(j.Controls()[0].Path) != "file-000.mp4" || j.Controls()[0].Offset != 0 || j.VideoStart != 0.4 || j.MaskOffset != -0.4 {
		t.Errorf("the controls are %+v, and the mask's offset is %g (%v)", j.Controls(), j.MaskOffset, err)
	}
}

// LeRobot finds a row's frame by its time, so frame i of such a video is not that of row i.
func TestAVideoAtAnotherRateThanItsTablesIsReadAtTheirs(t *testing.T) {
	inFolders(t)
	info, _ := os.ReadFile("robot/meta/info.json")
	touch(t, "robot/meta/info.json", strings.ReplaceAll(string(info), `"fps": 30`, `"fps": 60`))
	for _, words := range []string{"strength=0.5", "mask=one.png"} {
		jobs, err := folderJobs(t, "robot", FolderOptions{}, words)
		if err != nil || jobs[0].EveryFrame || jobs[0].FPS != 60 {
			t.Errorf("%s: its frames are not taken at 60 a second (%v)", words, err)
		}
	}
}

func TestFoldersThatAreRefused(t *testing.T) {
	inFolders(t)
	const nano = "model=cosmos3-nano "
	for _, c := range []struct {
		root   string
		folder FolderOptions
		words  string
		want   string
	}{
		{"drives", FolderOptions{}, nano + "control=depth=one.mp4", "would lay the same frames under a/front_mp4 and a/left_mp4"},
		{"drives", FolderOptions{}, "mask=one.mp4", "would lay the same frames"},
		{"drives", FolderOptions{}, nano + "control=depth=camera:top", "names a camera of a LeRobot data set"},
		{"drives", FolderOptions{}, nano + "mode=forward domain=av", "needs actions"},
		{"drives", FolderOptions{}, "lora-scale=0.5", "lora-scale"},
		{"drives", FolderOptions{}, "strength=0.5 windows=2", "--windows is for jobs that continue a video"},
		{"drives", FolderOptions{Tile: true}, "", "holds none"},
		{"drives", FolderOptions{Group: "^c"}, "", "matches no episode's path"},
		{"robot", FolderOptions{}, nano + "control=depth=camera:top", "no one camera called"},
		{"robot", FolderOptions{}, nano + "mode=forward domain=av", "has actions of 2 values, but those of --domain av have 9; use pusht"},
	} {
		if _, err := folderJobs(t, c.root, c.folder, c.words); !usage.Is(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %+v: got %v, want %q", c.words, c.folder, err, c.want)
		}
	}
}

func TestCamerasAndGroupsShareASeedAndAPrompt(t *testing.T) {
	inFolders(t)
	for _, seed := range []string{"", "seed=random"} {
		for root, folder := range map[string]FolderOptions{"robot": {}, "drives": {Group: "^[^/]+"}} {
			jobs, err := folderJobs(t, root, folder, "strength=0.5 "+seed)
			if err != nil || len(jobs) < 4 {
				t.Fatal(len(jobs), err)
			}
			for i := 1; i < len(jobs); i++ {
				if a, b, together := jobs[i-1], jobs[i], i%2 == 1; a.Seed == b.Seed != together || a.Prompts[0] == b.Prompts[0] != together {
					t.Errorf("%s has %d and %q, and %s has %d and %q", a.ID, a.Seed, a.Prompts, b.ID, b.Seed, b.Prompts)
				}
			}
		}
	}
}

// Each camera once had a seed of its own, and those clips stay finished.
func TestACamerasFormerSeed(t *testing.T) {
	inFolders(t)
	jobs, err := folderJobs(t, "robot", FolderOptions{}, "count=2")
	if err != nil {
		t.Fatal(err)
	}
	first := seedOf("episode_000000/observation_images_front")
	expect(t, []string{fmt.Sprint(jobs[0].WithDefaults(2).Seed, jobs[1].WithDefaults(2).Seed)}, fmt.Sprint(first, first+1))
}

// FuzzList reads a list as each of its formats, and makes its first jobs.
func FuzzList(f *testing.F) {
	for _, list := range []string{
		`{"prompt": "Rain", "video": "a.mp4", "seed": [1, 2], "windows": 2, "#note": "x"}`,
		`[{"name": "a", "model_mode": "image2video", "vision_path": "a.png", "prompt": "Rain", "num_steps": 3}]`,
		`{"inference_type": "video2world", "input_path": "a.mp4", "prompt": "Rain", "samples": {"a": {"resolution": "704,1280"}}}`,
		"- &a {prompt: Rain, output: a.png}\n- {<<: *a, output: b.gif, count: 2}\n",
		"\uFEFFMy list\r\nPrompt;Control;Model;Video\r\n\"Rain; fog\";edge;cosmos3-nano;a.mp4\r\n",
	} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if lower := strings.ToLower(list); strings.Contains(lower, "file") || strings.Contains(lower, "prompt_path") {
			t.Skip("it may name any file of this machine")
		}
		for _, name := range []string{"a.jsonl", "a.yaml", "a.csv", Stdin} {
			p, err := Load(name, strings.NewReader(list), Options{})
			if err != nil && !usage.Is(err) {
				t.Errorf("%s: %v is no usage error", name, err)
			} else if err == nil && p.Total < 100 {
				plan(t, name, list, Options{}, id)
			}
		}
	})
}
