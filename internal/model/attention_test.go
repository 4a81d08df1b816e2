package model_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

const sparseFile = "model-720p-16fps-natten.pt"

// request lays flags over any record, in a folder of models that have only their names.
func request(t *testing.T, record []byte, flags string) settings.Request {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, file := range []string{
		"mine/transformer/x", "other/transformer/x", "mine-natten/transformer/x", "copy/transformer/x", "copy/" + sparseFile,
		"native/model-720p-16fps.pt", "native/tokenizer/tokenizer.pth",
	} {
		if os.MkdirAll(filepath.Dir(file), 0o777) != nil || os.WriteFile(file, nil, 0o666) != nil {
			t.Fatal("cannot write", file)
		}
	}
	r := settings.Request{
		Task:     settings.Video2World,
		Identify: model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return hub.Options{Offline: true} }),
	}
	for _, text := range []string{"{prompt: road, image: in.png}", string(record), "{" + flags + "}"} {
		if text != "" {
			file, err := settings.Parse("test", []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			r.Layers = append(r.Layers, file.Layer)
		}
	}
	return r
}

func mustResolve(t *testing.T, r settings.Request) settings.Settings {
	t.Helper()
	s, err := r.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func recordOf(t *testing.T, flags string) []byte {
	t.Helper()
	record, err := mustResolve(t, request(t, nil, flags)).Record(settings.Provenance{})
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func TestAttentionFollowsTheWeights(t *testing.T) {
	const dense, sparse, asks = "dense", "sparse", "asks"
	for _, c := range []struct{ recorded, flags, want string }{
		{"", "model: 2b", dense},
		{"", "model: 2b-natten", sparse},
		{"", "model: 2b-natten, fps: 10", sparse},
		{"", "model: 2b-natten, preset: 2b", sparse},
		{"", "model: 2b-natten, attention: dense", dense},
		{"", "model: 2b-natten, transformer: tuned.pt", sparse},
		{"", "model: 2b-natten, transformer: model-720p-16fps.pt", dense},
		{"", "model: mine", dense},
		{"", "model: mine-natten/", sparse},
		{"", "model: mine, preset: 2b-natten", sparse},
		{"", "transformer: model-480p-10fps-natten.pt", sparse},
		{"", "transformer: tuned.pt, preset: 2b-natten", sparse},
		{"", "model: 2b, preset: 2b-natten", asks},
		{"", "model: native, preset: 2b-natten", asks},
		{"", "model: nvidia/Cosmos-Predict2-2B-Video2World, preset: 2b-natten", asks},
		{"", "model: 2b, preset: 2b-natten, attention: natten", sparse},

		{"model: 2b-natten", "seed: 1", sparse},
		{"model: 2b-natten", "model: 2b", dense},
		{"model: 2b-natten", "model: 2b, attention: natten", sparse},
		{"model: 2b-natten", "model: 14b-natten", sparse},
		{"model: 2b-natten", "model: 2.5-2b", dense},
		{"model: 2b-natten", "model: mine", asks},
		{"model: 2b-natten", "transformer: model-720p-16fps.pt", dense},
		{"model: 2b", "model: 2b-natten", sparse},
		{"model: 2b", "transformer: " + sparseFile, sparse},
		{"model: 2b", "model: mine", dense},
		{"model: 2b, attention: natten", "model: 2b", sparse},
		{"model: 2b-natten, attention: dense", "seed: 1", dense},
		{"model: mine, attention: natten", "model: mine", sparse},
		{"model: mine, attention: natten", "model: other", asks},
		{"transformer: " + sparseFile, "model: mine", sparse},
		{"transformer: " + sparseFile, "transformer: tuned.pt", asks},
	} {
		var record []byte
		if c.recorded != "" {
			record = recordOf(t, c.recorded)
		}
		got := dense
		switch s, err := request(t, record, c.flags).Resolve(); {
		case err != nil && strings.Contains(err.Error(), "give --attention dense or natten"):
			got = asks
		case err != nil:
			got = err.Error()
		case s.Attention == settings.Natten:
			got = sparse
		}
		if got != c.want {
			t.Errorf("%q over the record of %q: %s, want %s", c.flags, c.recorded, got, c.want)
		}
	}
}

func TestARunSaysWhichAttentionItTookForTheUsersWeights(t *testing.T) {
	folder, _ := filepath.Abs(nntest.Testdata("models"))
	for _, c := range []struct{ name, flags, note, warning string }{
		{"mine-too", "", "with dense attention", ""},
		{"tuned-natten", "", "with sparse attention", ""},
		{"natten-run/last", "", "", "with dense attention"},
		{"tuned-natten", "attention: dense", "", ""},
	} {
		r := request(t, nil, "model: ./"+c.name+", "+c.flags)
		if os.MkdirAll(filepath.Dir(c.name), 0o777) != nil || os.Symlink(folder, c.name) != nil {
			t.Fatal("cannot link", c.name)
		}
		m, err := model.Open(t.Context(), mustResolve(t, r), hub.Options{Offline: true})
		if err != nil {
			t.Fatal(err)
		}
		says := func(lines []string, want string) bool {
			return (len(lines) == 0) == (want == "") && strings.Contains(strings.Join(lines, ""), want)
		}
		if !says(m.Notes, c.note) || !says(m.Warnings, c.warning) {
			t.Errorf("%s: notes %q, warnings %q", c.name, m.Notes, m.Warnings)
		}
		m.Close()
	}
}

func TestASparsePresetFindsItsFileInACopyOfTheRepository(t *testing.T) {
	s := mustResolve(t, request(t, nil, "model: copy, preset: 2b-natten"))
	if s.Transformer != "copy/"+sparseFile || s.Attention != settings.Natten {
		t.Errorf("%q with attention %q", s.Transformer, s.Attention)
	}
}

func TestDecodingKeepsTheRecordedAttention(t *testing.T) {
	r := request(t, recordOf(t, "model: 2b-natten"), "model: mine")
	r.Decoding = true
	if s := mustResolve(t, r); s.Attention != settings.Natten {
		t.Errorf("the attention is %q", s.Attention)
	}
}

func TestTheFirstFramesModelIsDense(t *testing.T) {
	if s := mustResolve(t, request(t, nil, "model: 2b-natten")).FirstFrame(); s.Attention != "" {
		t.Errorf("the attention is %q", s.Attention)
	}
}

func TestSayingDenseRedoesNoJob(t *testing.T) {
	plain, said := mustResolve(t, request(t, nil, "")), mustResolve(t, request(t, nil, "attention: dense"))
	if differs := said.Differences(plain); len(differs) > 0 || said.Key() != plain.Key() {
		t.Error("the jobs differ:", differs)
	}
}

func TestFormat1RanEveryFolderDense(t *testing.T) {
	if s := mustResolve(t, request(t, nil, "model: mine-natten")).WithDefaults(1); s.Attention != "" {
		t.Errorf("the attention is %q", s.Attention)
	}
}

func TestARecordLeavesAnotherFamilysSettingsBehind(t *testing.T) {
	replayed := mustResolve(t, request(t, recordOf(t, "rope-fps: true, sigma-data: 3"), "model: 2.5-2b"))
	plain := mustResolve(t, request(t, nil, "model: 2.5-2b"))
	if replayed.RoPEFPS != plain.RoPEFPS || replayed.SigmaData != plain.SigmaData {
		t.Errorf("rope-fps is %t and sigma-data %g, want %t and %g", replayed.RoPEFPS, replayed.SigmaData, plain.RoPEFPS, plain.SigmaData)
	}
}
