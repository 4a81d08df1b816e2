package settings

import (
	"math/rand"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"cosmos/internal/sys/usage"
)

// resolve resolves config files, lowest first, over one that makes any task complete.
func resolve(task Task, texts ...string) (Settings, error) {
	r := Request{Task: task, Layers: []Layer{{{Key: "prompt", Values: []string{"p"}}}}}
	if task == Video2World {
		r.Layers[0] = append(r.Layers[0], Entry{Key: "image", Values: []string{"a.png"}})
	}
	for _, text := range texts {
		f, err := Parse("job.yaml", []byte(text))
		if err != nil {
			return Settings{}, err
		}
		r.Layers = append(r.Layers, f.Layer)
	}
	return r.Resolve()
}

func mustResolve(t *testing.T, task Task, texts ...string) Settings {
	t.Helper()
	s, err := resolve(task, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func record(t *testing.T, s Settings) string {
	t.Helper()
	text, err := s.Record(Provenance{})
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestResolvedValues(t *testing.T) {
	for _, c := range []struct {
		task   Task
		layers []string
		want   string // lines of the record, separated by commas
	}{
		{Txt2Img, nil, `model: 2b,width: 1360,height: 768,steps: 35,seed: 0,guidance-scale: 4,sampler: ab2,negative-prompt: ""`},
		{Video2World, nil, "width: 1280,height: 704,num-frames: 93,fps: 16,cond-frames: 5,guidance-scale: 7,fit: crop,rope-fps: false"},
		{Video2World, []string{"recipe: diffusers"}, `sampler: euler,noise: torch,fit: stretch,rope-fps: true,negative-prompt: ""`},
		{Txt2Img, []string{"sampler: ab2\nsteps: 9", "recipe: diffusers\nsteps: 3"}, "sampler: ab2,noise: torch,steps: 3"},
		{Video2World, []string{"model: 14b-480p-10fps\naspect: 4:3"}, "width: 640,height: 480,num-frames: 61,fps: 10"},
		{Video2World, []string{"model: ./mine\npreset: 2b-480p-16fps"}, "width: 768,height: 432,num-frames: 93"},
		{Txt2Img, []string{"width: 64\nheight: 64", "aspect: 9:16"}, "width: 768,height: 1360"},
		{Txt2Img, []string{"aspect: 1:1", "width: 512"}, "width: 512,height: 512"},
		{Txt2Img, []string{"width: 512"}, "width: 512,height: 768"},
		{Txt2Img, []string{"step-cache: 0.5", "fast: true"}, "step-cache: 0.1,quantize: none"},
		{Txt2Img, []string{"fast: true\nstep-cache: 0.5"}, "step-cache: 0.5"},
		{Txt2Img, []string{"model: demo\naspect: 16:9"}, "width: 112,height: 64"},
		{Video2World, []string{"video: b.mp4"}, "video: b.mp4"},
		{Text2World, nil, `image-model: 2b,image-width: 1360,image-guidance-scale: 4,width: 1280,guidance-scale: 7`},
		{Text2World, []string{"model: demo"}, `image-model: demo,image-negative-prompt: ""`},
		{Text2World, []string{"negative-prompt: fog"}, "image-negative-prompt: fog"},
		{Text2World, []string{"negative-prompt: fog\nimage-negative-prompt: rain"}, "negative-prompt: fog,image-negative-prompt: rain"},
		{Text2World, []string{"model: 14b-720p-10fps\naspect: 1:1"}, "image-model: 14b,image-width: 1024,width: 960"},
		{Text2World, []string{"model: ./mine\npreset: demo"}, "image-model: ./mine,image-width: 64,image-guidance-scale: 2,width: 64"},
		{Text2World, []string{"model: ./mine\nwidth: 64\nimage-height: 32"}, "image-model: ./mine,image-width: 64,image-height: 32,height: 704"},
	} {
		got := record(t, mustResolve(t, c.task, c.layers...))
		for line := range strings.SplitSeq(c.want, ",") {
			if !strings.Contains(got, "\n"+line+"\n") {
				t.Errorf("%s %q lacks %q:\n%s", c.task, c.layers, line, got)
			}
		}
	}
}

func TestEveryPresetAndRecipeResolves(t *testing.T) {
	for _, name := range Presets() {
		for task, preset := range FindPreset(name) {
			for recipe := range preset.Family.Recipes {
				for _, key := range new(mustResolve(t, task, "model: "+name+"\nrecipe: "+recipe)).Keys() {
					optional := strings.HasSuffix(key.Name, "-device") || slices.Contains([]string{"preset", "schedule", "attention"}, key.Name) ||
						slices.Contains(preset.Family.refused, key.Name) || key.Name == "fit" && task == Txt2Img
					if key.Value.Choices != nil && key.Applies(task) && !optional && key.Value.get() == "" {
						t.Errorf("%s with %s leaves %s unset", name, recipe, key.Name)
					}
				}
			}
		}
	}
}

func TestModelConfigYieldsToTheUser(t *testing.T) {
	s, err := mustResolve(t, Txt2Img, "sigma-max: 50").WithModel(Layer{
		{Key: "sigma-max", Values: []string{"20"}}, {Key: "sigma-data", Values: []string{"0.5"}},
	})
	if err != nil || s.SigmaMax != 50 || s.SigmaData != 0.5 {
		t.Errorf("sigma-max %v, sigma-data %v (%v)", s.SigmaMax, s.SigmaData, err)
	}
}

func TestGPUControls(t *testing.T) {
	s := mustResolve(t, Txt2Img, "device: ' CUDA: 01'\nt5_ws_percentage: 50%\ntransformer-ws-percentage: 0")
	if g := s.GPU; s.Device != "cuda:1" || *g.T5Kept != 50 || *g.TransformerKept != 0 || !g.Stream || g.T5Device != "" {
		t.Errorf("%s, %+v", s.Device, g)
	}
}

func TestHomeFolderInPaths(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	s := mustResolve(t, Video2World, "image: ~/a.png\nlora: [~/b, ~c]\noutput: ~/clip/\noutput-dir: '~'")
	if got := strings.Join(append(s.LoRAs, s.Image, s.Output, s.OutputDir), " "); got != "/home/u/b ~c /home/u/a.png /home/u/clip/ /home/u" {
		t.Error(got)
	}
	t.Setenv("HOME", "")
	if _, err := resolve(Txt2Img, "output: ~/a.png"); !usage.Is(err) {
		t.Errorf("with no home folder: %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"width: 72":                                   "job.yaml:1: width 72 is not a multiple of 16; try 64 or 80",
		"height: 8":                                   "try 16",
		"\nnum-frames: 10":                            "job.yaml:2: num-frames 10 is not of the form 4k+1; try 9 or 13",
		"num-frames: 1":                               "leaves nothing to generate",
		"video: v\nnum-frames: 5":                     "--cond-frames 5 leaves nothing to generate in 5 frames",
		"chunk-frames: 5\nnum-frames: 9":              "raise --chunk-frames",
		"steps: 2\nguidanse-scale: 3":                 `job.yaml:2: unknown key "guidanse-scale"; did you mean "guidance-scale"?`,
		"steps: 2\nSteps: 3":                          "job.yaml:2: steps is given on line 1 too",
		"steps: [1, 2]":                               "takes one value",
		"steps:\n  value: 2":                          "not nested",
		"steps:":                                      "must be a whole number",
		"guidance-scale: 7,5":                         "written like 7.5",
		"guidance-scale: .nan":                        "must be a number",
		"guidance-scale: NaN":                         "must be a number",
		"recipe: diffusers\nsteps: 1":                 "use 2 or more",
		"device: gpu":                                 "must be one of auto, tensorrt, cuda, vulkan, metal, cpu",
		"device: cuda:-1":                             "must number a GPU as in cuda:0",
		"vae-device: cpu:1":                           "must number a GPU",
		"t5-ws-percentage: 101":                       "from 0 to 100",
		"precision: fp16":                             "use bf16 or fp32",
		"seed: 4294967295\ncount: 2":                  "too large for numpy noise",
		"image: a\nvideo: b":                          "keep one",
		"image-width: 64":                             "is for gen text2world",
		"preset: 0.6b":                                "has no video2world model",
		"sigma-min: 90":                               "less than sigma-max",
		"lora: [a, b, c]\nlora-scale: [1, 2]":         "2 values for 3 adapters",
		"format: 3":                                   "upgrade",
		"prompt: a sign: stop":                        "quotes around text that has a colon",
		"steps: 2\n---\nsteps: 3":                     "line 3 starts a second document",
		"My job":                                      "line 1 has no key",
		"prompt-file: missing.txt":                    "missing.txt cannot be read",
		"prompt-file: /dev/zero":                      "larger than 16 MiB",
		"provenance: {}\nprovenance: {}\noutput: a.b": "job.yaml:2",
	} {
		if _, err := resolve(Video2World, text); !usage.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := record(t, mustResolve(t, Txt2Img, "steps: 8\nrecipe: diffusers\nguidance-scale: 2.5"))
	for _, text := range []string{
		"\ufeffsteps: 8\r\nrecipe: diffusers\r\n\r\nguidance-scale: 2.5\r\n",
		"# A title\n---\nDenoising_Steps: '08'\nRECIPE: Diffusers \nguidance_scale: 2.50\nnegative-prompt:\n---\n",
		`{"steps": 8, "recipe": "diffusers", "guidance-scale": 25e-1}`,
	} {
		if got := record(t, mustResolve(t, Txt2Img, text)); got != want {
			t.Errorf("%q gives\n%s", text, got)
		}
	}

	for _, text := range []string{"a é\nb", "\ufeffa é\r\nb\r\n", "\xff\xfea\x00 \x00\xe9\x00\r\x00\n\x00b\x00"} {
		path := filepath.Join(t.TempDir(), "prompt.txt")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := mustResolve(t, Txt2Img, "prompt-file: "+path).Prompts; !reflect.DeepEqual(got, []string{"a é\nb"}) {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestRecordsChooseNoPathToWrite(t *testing.T) {
	f, err := Parse("x", []byte("seed: 3\noutput: a.png\nsave_latents: b\ncache-dir: c\nprompt-file: d\nnegative-prompt-file: d\nprovenance: {output: e.png}"))
	if err != nil || len(f.Layer) != 1 || !reflect.DeepEqual(f.Ignored, []string{"output", "save-latents", "cache-dir", "prompt-file", "negative-prompt-file"}) {
		t.Errorf("got %+v (%v)", f, err)
	}
}

func TestAnyPromptReplays(t *testing.T) {
	pieces := strings.Split("a|null|~|yes|1e3|007|1:30| |\n|\r\n|\t|: |#|- |'|\"|\\|{|[|&a|*a|!|%|<<|é|東|🚗|\u0085|\u2028|\ufeff|\x1b|\x00|---|>", "|")
	replays := func(picks []uint8, seed uint32) bool {
		var text strings.Builder
		for _, pick := range picks[:len(picks)%6] {
			text.WriteString(pieces[int(pick)%len(pieces)])
		}
		prompt := text.String()
		s := mustResolve(t, Text2World, "lora: [a, b]\nlora-scale: [0.1, 1e-7]")
		s.Prompts, s.NegativePrompt, s.Seed = []string{prompt}, prompt, int(seed)
		again := mustResolve(t, Text2World, record(t, s))
		return again.Prompts[0] == prompt && again.NegativePrompt == prompt && record(t, again) == record(t, s)
	}
	if err := quick.Check(replays, &quick.Config{MaxCount: 200, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestChunks(t *testing.T) {
	for frames, want := range map[string]int{"9": 1, "13": 1, "17": 2, "21": 2, "25": 3, "29": 3, "33": 4} {
		if got := mustResolve(t, Video2World, "chunk-frames: 13\nnum-frames: "+frames).Chunks(); got != want {
			t.Errorf("%s frames take %d chunks, want %d", frames, got, want)
		}
	}
}
