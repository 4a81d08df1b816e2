package job

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

func shorten(path string, by int) {
	data := must(os.ReadFile(path))
	write(path, data[:max(len(data)-by, 0)])
}

func TestReview(t *testing.T) {
	const clip = "{video: in.gif, num-frames: 9, resample: false, contact-sheet: out/s.png}"
	levels := []uint8{100, 110, 120, 130, 140}
	for name, c := range map[string]struct {
		first  string
		change func(*bench) string
		want   string
	}{
		"nothing":             {"", func(*bench) string { return "threads: 2" }, "finished []"},
		"no files":            {"", func(*bench) string { os.RemoveAll("out"); return "" }, "pending []"},
		"the same context":    {"", func(*bench) string { greys("in.gif", levels...); return "" }, "finished []"},
		"no input any more":   {"", func(*bench) string { os.Remove("in.gif"); return "" }, "finished []"},
		"the input elsewhere": {"", func(*bench) string { must(0, os.Rename("in.gif", "b.gif")); return "video: b.gif" }, "finished []"},
		"a missing input":     {"", func(*bench) string { return "video: b.gif" }, "failed [input]"},
		"another context":     {"", func(*bench) string { greys("in.gif", append(levels, 0)...); return "" }, "stale [input]"},
		"another machine":     {"", func(b *bench) string { b.env.Precision, b.env.Version = tensor.BF16, "2"; return "" }, "finished []"},
		"another precision":   {"", func(b *bench) string { b.env.Precision = tensor.BF16; return "precision: bf16" }, "stale [precision]"},
		"two settings":        {"", func(*bench) string { return "{steps: 3, brightness: 2}" }, "stale [brightness steps]"},
		"a setting less":      {"step-cache: 0.1", func(*bench) string { return "step-cache: 0" }, "stale [step-cache]"},
		"a copy of the model": {"", func(*bench) string { must(0, os.CopyFS("copy", os.DirFS("models"))); return "model: copy" }, "finished []"},
		"new weights":         {"", func(*bench) string { spoil("models/video2world/transformer/*.safetensors"); return "" }, "stale [weights]"},
		"a guard":             {"", func(b *bench) string { b.env.Guard = new(judge); return "" }, "unchecked [guard]"},
		"latents are wanted":  {"", func(*bench) string { return "save-latents: out/l.safetensors" }, "damaged [files]"},
		"cut latents":         {"save-latents: out/l", func(*bench) string { shorten("out/l", 9); return "" }, "damaged [files]"},
		"no sheet":            {"", func(*bench) string { os.Remove("out/s.png"); return "" }, "damaged [files]"},
		"a cut sheet":         {"", func(*bench) string { shorten("out/s.png", 99); return "" }, "damaged [files]"},
		"cut short":           {"", func(*bench) string { shorten("out/a.gif", 99); return "" }, "damaged [files]"},
		"another's file":      {"", func(*bench) string { greys("out/a.gif", 1, 2, 3, 4, 5, 6, 7, 8, 9); return "" }, "failed [files]"},
		"cut in its settings": {"", func(*bench) string { must(0, os.Truncate("out/a.gif", 900)); return "" }, "damaged [files]"},
		"a fast GIF":          {"fps: 120", func(*bench) string { return "" }, "finished []"},
		"frames":              {"output: out/a/", func(*bench) string { greys("out/a/mine.gif", 1); return "" }, "finished []"},
		"an empty frame":      {"output: out/a/", func(*bench) string { write("out/a/000004.png", nil); return "" }, "damaged [files]"},
		"a cut frame":         {"output: out/a/", func(*bench) string { shorten("out/a/000004.png", 20); return "" }, "damaged [files]"},
		"another's frame":     {"output: out/a/", func(*bench) string { write("out/a/000004.png", []byte("mine")); return "" }, "failed [files]"},
		"a stale sheet": {"", func(b *bench) string {
			greys("in.gif", 1, 2, 3, 4, 5)
			b.mustRun(resolve(settings.Video2World, clip, "contact-sheet: ''"))
			return ""
		}, "damaged [files]"},
		"remade by gen from another input": {"contact-sheet: ''", func(b *bench) string {
			greys("b.gif", 1, 2, 3, 4, 5)
			b.mustRun(resolve(settings.Video2World, clip, "{video: b.gif, contact-sheet: ''}"))
			return ""
		}, "stale [input]"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			made := b.do(Request{Job: First(resolve(settings.Video2World, clip, c.first))})
			s := resolve(settings.Video2World, clip, c.first, c.change(b))
			for _, receipt := range []string{"", must(made.Receipt, made.Err)} { // which only saves work
				if got := b.review(Request{Job: First(s), Receipt: receipt}); got != c.want {
					t.Errorf("with the receipt %q: got %s, want %s", receipt, got, c.want)
				}
			}
		})
	}
}

// Outputs record this digest, so a change to it would redo every finished job.
func TestTheDigestOfWeightsIsFixed(t *testing.T) {
	t.Chdir(t.TempDir())
	large := bytes.Repeat([]byte("0123456789"), 1<<20)
	write("part/config.json", []byte("{}"))
	write("part/a.safetensors", large)
	write("part/README.md", []byte("This changes nothing."))
	const want = "sampled-sha256:68041ba445d4d37e6e7ccde15003fe4e"
	if got := digestFiles(checkpointFiles("part")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	clear(large[len(large)/2:][:len(large)/sampleCount])
	write("part/a.safetensors", large)
	if digestFiles(checkpointFiles("part")) == want {
		t.Error("a change to a thousandth of the file went unseen")
	}
}

func TestProvenanceNamesTheFramesAndTheCommit(t *testing.T) {
	b, commit := newBench(t), strings.Repeat("0a", 20)
	must(0, os.CopyFS("hub/models--a--b/snapshots/"+commit, os.DirFS("models/video2world")))
	write("hub/models--a--b/refs/main", []byte(commit))
	b.env.Hub = hub.Options{CacheDir: "hub", Offline: true}
	b.mustRun(resolve(settings.Video2World, "{video: in.gif, num-frames: 9, resample: false, time-window: 0/2, model: a/b}"))
	made, _, err := readStored("out/a.gif")
	if p := made.Provenance; fmt.Sprint(p.Frames, p.Times) != "[0 1 2 3 4] [0 0.1 0.2 0.3 0.4]" || p.Commit != commit {
		t.Errorf("%+v (%v)", p, err)
	}
	// The order of a model's files is part of the digest.
	if got := made.Provenance.Weights; got != "sampled-sha256:75e56b7ad7c54d23ff36faf4a7731fcb" {
		t.Errorf("the digest of the weights is now %s, so every finished job would be redone", got)
	}
	if got := made.Provenance.ModelHash; got != "sha256:3a46259cc72d590b283e76ce8fbd8d25" {
		t.Errorf("the hash of the model is now %s, so every finished job would be redone", got)
	}
}

func TestAnOutputIsExaminedWhereItsFilesWereLastSeen(t *testing.T) {
	b := newBench(t)
	receipt := b.do(Request{Job: First(resolve(settings.Video2World, "{video: in.gif, num-frames: 9}"))}).Receipt
	output := must(filepath.Abs("out/a.gif"))
	examine := func(want string) {
		t.Helper()
		record, _, _ := readStored(output)
		if o := b.engine().Examine(b.Context(), output, record, receipt, nil); fmt.Sprint(o.Status, " ", o.Differs) != want {
			t.Errorf("got %s %v (%v), want %s", o.Status, o.Differs, o.Err, want)
		}
	}
	examine("finished []")
	must(0, errors.Join(os.Rename("in.gif", "moved.gif"), os.Rename("models", "copy")))
	receipt = b.do(Request{Job: First(resolve(settings.Video2World, "{video: moved.gif, num-frames: 9, model: copy}")), Receipt: receipt}).Receipt
	greys("in.gif", 1, 2, 3, 4, 5) // another recording has taken its place
	t.Chdir("out")
	examine("finished []")
	greys("../moved.gif", 1, 2, 3, 4, 5)
	examine("stale [input]")
	spoil("../copy/video2world/transformer/*.safetensors")
	examine("stale [weights]")
}
