package settings

import (
	"slices"
	"strings"
	"testing"
)

// flagsOf reads pairs such as "seed=1 image=a.png".
func flagsOf(text string) (layer Layer) {
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		layer = append(layer, Entry{Key: key, Values: []string{value}})
	}
	return layer
}

// useOf returns the refusal of a flag, as gen gives it, or as a batch does whose one row is the job.
func useOf(job, flag string, inBatch bool) error {
	name, keys, _ := strings.Cut(job, " ")
	task, flags := Task(name), flagsOf(flag)
	row := flagsOf("prompt=p " + keys)
	layers := []Layer{slices.Concat(row, flags)}
	if inBatch {
		layers = []Layer{flags.For(task), row}
	}
	s, err := Request{Task: task, Layers: layers}.Resolve()
	if err != nil {
		return err
	}
	return s.CheckUsed(flags)
}

func TestEachNeedRefusesOneJobAndPassesAnother(t *testing.T) {
	const (
		picture, redrawn  = "txt2img", "txt2img init-image=a.png"
		fromImage         = "video2world image=a.png"
		fromVideo         = "video2world video=a.mp4"
		fromText          = "text2world model=cosmos3-nano"
		restyled          = "text2world init-video=a.mp4"
		policy            = "action model=cosmos3-edge mode=policy domain=av image=a.png"
		edge, blur, depth = "transfer model=cosmos3-nano video=a.mp4 control=edge", "transfer model=cosmos3-nano video=a.mp4 control=blur", "transfer model=cosmos3-nano control=depth=d.mp4"
	)
	tried := map[string]int{}
	for _, c := range []struct{ flag, refused, passed string }{
		{"omit-duration=true", picture + " model=cosmos3-nano", fromText},
		{"cond-frames=9", fromImage, fromVideo},
		{"context-first=true", fromImage, fromVideo},
		{"resample=true", fromImage, fromVideo},
		{"video-start=1", fromImage, restyled},
		{"video-end=1", fromText, depth},
		{"time-window=0/2", fromImage, fromVideo},
		{"brightness=2", "video2world init-video=a.mp4", fromImage},
		{"as-displayed=true", "video2world init-video=a.mp4", fromImage},
		{"fit=pad", picture, redrawn},
		{"fit=pad", fromText, restyled},
		{"fit=pad", policy, edge},
		{"strength=0.5", picture, redrawn},
		{"mask-offset=1", restyled, restyled + " mask=m.mp4"},
		{"every-frame=true", fromText, restyled},
		{"bt601=true", fromImage + " output=a.gif", fromImage + " output=a.MP4"},
		{"source-size=true", picture, redrawn},
		{"from-end=true", policy, strings.Replace(policy, "image=", "video=", 1)},
		{"edge-threshold=low", blur, edge},
		{"blur-strength=low", edge, blur},
		{"ordered-blur=true", edge, blur},
		{"depth-values=inverse", edge, depth},
		{"aspect=1:1", picture + " width=32 height=32", picture + " width=32"},
		{"rotate-int8=true", picture, picture + " quantize=int8"},
		{"revision=v2", picture + " model=demo", picture},
		{"lora-scale=0.5", picture, picture + " lora=a"},
		{"lora-alpha=4", picture, picture + " lora=a"},
		{"strict-lora=true", picture, picture + " lora=a"},
		{"image-width=32", restyled, "text2world"},
		{"image-height=32", restyled, "text2world"},
		{"empty-negative=encode", picture + " model=anima-turbo", picture},
		{"empty-negative=encode", fromImage, fromImage + " negative-prompt="},
		{"bare-negative=true", policy, fromText},
		{"final-sigmas-type=zero", picture, picture + " sampler=euler"},
		{"sigma-conditioning=0.1", "text2world model=2.5-2b", fromImage},
		{"shared-timestep=true", "text2world model=2.5-2b", fromImage + " model=2.5-2b"},
		{"context-latents=sample", fromText, fromImage},
	} {
		name, _, _ := strings.Cut(c.flag, "=")
		tried[name]++
		for _, inBatch := range []bool{false, true} {
			if err := useOf(c.refused, c.flag, inBatch); err == nil || !strings.HasPrefix(err.Error(), "--"+name+" ") {
				t.Errorf("%s with --%s (in a batch: %v): %v", c.refused, c.flag, inBatch, err)
			}
			if err := useOf(c.passed, c.flag, inBatch); err != nil {
				t.Errorf("%s (in a batch: %v): %v", c.passed, inBatch, err)
			}
		}
	}
	for _, key := range allKeys() {
		if tried[key.Name] < len(key.needs) {
			t.Errorf("%s has %d needs, and %d cases here", key.Name, len(key.needs), tried[key.Name])
		}
	}
}

func TestABatchRefusesTheKeysOfTasksThatItLacks(t *testing.T) {
	for _, key := range allKeys() {
		for _, task := range Tasks {
			if key.Applies(task) {
				continue
			}
			unused := NewUnused(Layer{{Key: key.Name}})
			unused.Add(Defaults(task))
			if err := unused.Err(); err == nil || !strings.HasPrefix(err.Error(), "--"+key.Name+" is for gen ") {
				t.Errorf("--%s with %s: %v", key.Name, task, err)
			}
		}
	}
}

func TestOneJobThatUsesAFlagIsEnough(t *testing.T) {
	flags := flagsOf("lora-scale=0.5")
	unused := NewUnused(flags)
	for _, row := range []string{"prompt=a", "prompt=b lora=l", "prompt=c"} {
		s, err := Request{Task: Txt2Img, Layers: []Layer{flags.For(Txt2Img), flagsOf(row)}}.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		unused.Add(s)
	}
	if err := unused.Err(); err != nil {
		t.Error(err)
	}
}

func TestAServerRefusesOnlyWhatNoRequestCouldUse(t *testing.T) {
	for text, refused := range map[string]bool{"lora-scale=2": true, "revision=v2": true, "lora-scale=2 lora=a": false, "cond-frames=9 horizon=8": false} {
		flags := flagsOf("model=demo " + text)
		s, _ := Request{Task: Txt2Img, Layers: []Layer{flags.For(Txt2Img)}}.Fold()
		if err := s.CheckUsedByModel(flags); (err != nil) != refused {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestARowsKeysTellItsTask(t *testing.T) {
	for row, want := range map[string]Task{"control=edge": Transfer, "mode=inverse": Action, "actions=a.csv": Action, "video=a.mp4": ""} {
		if got, _ := flagsOf("prompt=p " + row).Task(); got != want {
			t.Errorf("%s: %q, want %q", row, got, want)
		}
	}
}

func TestLoRATagsAreRefused(t *testing.T) {
	for _, key := range []string{"prompt", "negative-prompt", "prompt-prefix"} {
		for text, refused := range map[string]bool{"a<lora:ink:0.8>": true, "<LyCo:a>": true, "a<b:c>d": false, "lora:ink": false} {
			if err := useOf("txt2img", key+"="+text, false); (err != nil) != refused || refused && !strings.Contains(err.Error(), "--lora FILE") {
				t.Errorf("--%s %s: %v", key, text, err)
			}
		}
	}
}

// A key that names a file has a trait that says what kind, so that no check of inputs or outputs can miss it.
func TestEveryPathHasAKind(t *testing.T) {
	for _, key := range allKeys() {
		folder := slices.Contains([]string{"output-dir", "cache-dir", "engine-dir"}, key.Name)
		if key.Value.hasPath() && !folder && !key.Is(Input|PromptFile|Weights|Writer|Output) {
			t.Errorf("%s is a path of no kind", key.Name)
		}
	}
}
