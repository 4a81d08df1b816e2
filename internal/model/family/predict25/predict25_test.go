package predict25_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/predict25/predict25test"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNetworksAgainstTheReference(t *testing.T) { nntest.Each(t, predict25test.CheckNetworks) }

func TestJobsMatchTheReferences(t *testing.T) {
	predict25test.CheckJobs(t, must(cpu.New(cpu.Options{})))
}

// changed returns a copy of the tiny model in which one file has some text replaced.
func changed(t *testing.T, file, old, replacement string) string {
	folder, component := t.TempDir(), filepath.Dir(file)
	for _, entry := range must(os.ReadDir(predict25test.Folder)) {
		from, to := filepath.Join(predict25test.Folder, entry.Name()), filepath.Join(folder, entry.Name())
		link := os.Symlink
		if entry.Name() == component {
			link = func(from, to string) error { return os.CopyFS(to, os.DirFS(from)) }
		}
		if err := link(from, to); err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(folder, file)
	text := string(must(os.ReadFile(path)))
	if err := os.WriteFile(path, []byte(strings.Replace(text, old, replacement, 1)), 0o600); err != nil || !strings.Contains(text, old) {
		t.Fatalf("replacing %s in %s: %v", old, file, err)
	}
	return folder
}

func TestSchedules(t *testing.T) {
	own := predict25test.Folder
	linear := changed(t, family.SchedulerFile, `"use_karras_sigmas": true`, `"use_karras_sigmas": false`)
	for _, c := range []struct{ folder, keys, want string }{
		{own, "", "flow-karras-nvidia, 36 calls, from 200, shift 0, shared false"},
		{own, "flow-shift: 3", "flow-nvidia, 35 calls, from 200, shift 3, shared false"},
		{own, "preset: 2.5-2b-pretrained", "flow-nvidia, 35 calls, from 200, shift 5, shared true"},
		{own, "recipe: diffusers", "flow-karras, 36 calls, from 90, shift 0, shared false"},
		{own, "recipe: diffusers, preset: 2.5-14b", "flow-karras, 36 calls, from 90, shift 0, shared false"},
		{own, "recipe: diffusers, flow-shift: 3", "flow-unipc, 36 calls, from 90, shift 3, shared false"},
		{linear, "recipe: diffusers", "flow-unipc, 36 calls, from 200, shift 1, shared false"},
		{linear, "recipe: diffusers, preset: 2.5-2b-distilled", "flow-fixed, 4 calls, from 200, shift 0, shared false"},
	} {
		_, s := predict25test.Open(t, c.folder, "{prompt: A car., "+c.keys+"}")
		got := fmt.Sprintf("%s, %d calls, from %g, shift %g, shared %t", s.Schedule, must(s.Plan()).Steps(), s.SigmaMax, s.FlowShift, s.SharedTimestep)
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.keys, got, c.want)
		}
	}
}

func TestOnlyDiffusersPadsOnTheTokenizersSide(t *testing.T) {
	folder := changed(t, "tokenizer/tokenizer_config.json", "{", `{"padding_side": "left",`)
	tokens := func(recipe string) []int {
		m, s := predict25test.Open(t, folder, "{prompt: A car., recipe: "+recipe+"}")
		return must(m.Tokenize(model.SpecOf(s), false)).Tokens
	}
	right, left := tokens("nvidia"), tokens("diffusers")
	length := slices.Index(right, right[511])
	if length < 10 || !slices.Equal(left, slices.Concat(right[length:], right[:length])) {
		t.Errorf("got %v and %v", right, left)
	}
}

func TestTheEncoderPassesThroughACard(t *testing.T) {
	m, s := predict25test.Open(t, predict25test.Folder, "prompt: A car.")
	encode := func(streamed, prompts int) *optest.Card {
		card := &optest.Card{Capacity: 1 << 30}
		encoder := m.TextEncoder(&family.Device{Device: card})
		if err := encoder.Stream(streamed); err != nil {
			t.Fatal(err)
		}
		must(encoder.Encode(t.Context(), slices.Repeat([]family.Prompt{must(m.Tokenize(model.SpecOf(s), false))}, prompts), func() {}))
		return card
	}
	streamed, whole, several := encode(3, 1), encode(0, 1), encode(3, 2)
	if streamed.Peak >= whole.Peak || several.Loads != streamed.Loads {
		t.Errorf("streaming peaked at %d bytes against %d; two prompts took %d uploads, and one %d", streamed.Peak, whole.Peak, several.Loads, streamed.Loads)
	}
}
