package settings

import (
	"slices"
	"testing"
)

// A config file that resolves has a record, which replays as the same job.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		"{prompt: p, steps: 3, lora: [a, b], seed: 7}", "task: video2world\nprompt: &p a\nnegative-prompt: *p\nvideo: v\ntime-window: 1/3",
		"{task: action, model: cosmos3-edge, prompt: p, image: a, domain: 30, action-width: 15, mode: policy}",
		"{task: transfer, model: cosmos3-nano, prompt: p, video: v, control: [blur, depth=d], control-offset: [0, 1], mask: m}",
		"{format: 1, task: text2world, prompt: p, provenance: {defaults: 1}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("fuzz.yaml", data)
		if err != nil || slices.ContainsFunc(file.Layer, func(e Entry) bool { return Is(e.Key, PromptFile) }) {
			return
		}
		if !slices.Contains(Tasks, file.Task) {
			file.Task = Txt2Img
		}
		s, err := Request{Task: file.Task, Layers: []Layer{file.Layer}}.Resolve()
		if err != nil {
			return
		}
		stored, err := mustParse(t, record(t, s)).Settings()
		if err != nil || len(s.Differences(stored)) > 0 {
			t.Errorf("its record differs in %v (%v)", s.Differences(stored), err)
		}
	})
}
