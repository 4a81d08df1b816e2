package job

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"cosmos/internal/job/input"
	"cosmos/internal/job/resume"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
)

func TestAJobIsRedoneForAnyByteThatItsModelReads(t *testing.T) {
	b, s := newBench(t), resolve(settings.Txt2Img, "output: a.png")
	write("models/txt2img/tokenizer/tokenizer_config.json", []byte("{}"))
	for file, want := range map[string]string{
		"tokenizer/tokenizer_config.json": "stale [weights]",
		"tokenizer/chat_template.jinja":   "stale [weights]",
		"vae/config.json":                 "stale [weights]",
		"tokenizer/notes.txt":             "finished []",
		"vae/spare.safetensors":           "finished []",
	} {
		b.mustRun(s)
		text, _ := os.ReadFile("models/txt2img/" + file)
		write("models/txt2img/"+file, append(text, ' '))
		if got := b.review(Request{Job: First(s)}); got != want {
			t.Errorf("after a change to %s: %s, want %s", file, got, want)
		}
	}
}

func TestAnOutputWithNoHashIsKnownByItsSamples(t *testing.T) {
	id := modelID{"hash", "samples"}
	for p, want := range map[*settings.Provenance]bool{
		{Weights: "samples"}: true, {Weights: "other"}: false, {}: false,
		{Weights: "other", ModelHash: "hash"}: true, {Weights: "samples", ModelHash: "other"}: false,
	} {
		if id.matches(*p) != want {
			t.Errorf("%+v matches: %t", *p, !want)
		}
	}
}

func TestStateThatWasSealedWithSamplesResumes(t *testing.T) {
	b, s := newBench(t), resolve(settings.Video2World, "{video: in.gif, num-frames: 9}")
	r, j := b.open(s)
	a := r.newAttempt(j, must(input.ReadOne(t.Context(), s)), 0)
	a.state, _ = resume.Open(j.Output, cache.Folder{}, resume.Keys{Current: b.env.key("", "cosmos sampler state 2", r.main.id.sampled, j.Key(), a.input.Digest(), 0)})
	must(0, r.generate(t.Context(), a, new(lastFrame)))
	if b.mustRun(s).Resumed == nil || names("out/*") != "[out/a.gif]" {
		t.Errorf("it began again, and left %s", names("out/*"))
	}
}

func TestALargeFileIsReadOnceForEachVersion(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("COSMOS_CACHE_DIR", t.TempDir())
	data, name := make([]byte, cachedFrom), strings.Repeat("ab", 32)
	expect := func(path, want string, reads bool) {
		t.Helper()
		file, read := must(os.Open(path)), false
		defer file.Close()
		if got := must(hashFile(t.Context(), file, func() { read = true })); got != want || read != reads {
			t.Errorf("%s has the hash %s, and was read: %t", path, got, read)
		}
	}
	sum := func() string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
	write("own", data)
	write("blobs/"+name, data)
	must(0, os.Symlink("blobs/"+name, "link"))
	expect("link", name, false)
	expect("own", sum(), true)
	time.Sleep(clockStep)
	expect("own", sum(), true) // it was too new to trust its times
	expect("own", sum(), false)

	data[len(data)/3] = 1
	for _, path := range []string{"own", "link"} {
		before := must(os.Stat(path)).ModTime()
		write(path, data)
		must(0, os.Chtimes(path, before, before))
		expect(path, sum(), true)
	}
}
