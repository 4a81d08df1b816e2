package hub

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cosmos/internal/model/hub/hubtest"
	"cosmos/internal/sys/usage"
)

const (
	repo   = "acme/world"
	secret = "hf_secret"
	shard1 = "text_encoder/model-00001-of-00002.safetensors"
	shard2 = "text_encoder/model-00002-of-00002.safetensors"
	index  = "text_encoder/model.safetensors.index.json"
)

// needed is what a whole pipeline takes of repo, and unneeded is the rest.
var needed, unneeded = map[string]string{
	"model_index.json":                `{"pipeline": 1}`,
	"scheduler/scheduler_config.json": `{"scheduler": 1}`,
	"text_encoder/config.json":        `{"t5": 1}`,
	index:                             `{"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}}`,
	shard1:                            "first shard",
	shard2:                            "second shard",
	"tokenizer/tokenizer.json":        `{"tokenizer": 1}`,
	"tokenizer/tokenizer_config.json": "",
	"transformer/config.json":         `{"same": 1}`,
	"transformer/diffusion_pytorch_model.safetensors": "transformer",
	"vae/config.json":                         `{"same": 1}`,
	"vae/diffusion_pytorch_model.safetensors": "vae",
}, map[string]string{
	"README.md":   "read me",
	"model.pt":    strings.Repeat("0123456789", 100),
	"a b/#1?%.pt": "oddly named",
	"text_encoder/model-00001-of-00001.safetensors": "a shard of an earlier upload",
	"tokenizer/spiece.model":                        "pieces",
	"tokenizer/tokenizer.pth":                       "NVIDIA's VAE",
	"vae/diffusion_pytorch_model.bin":               "pickled",
	"vae/diffusion_pytorch_model.fp16.safetensors":  "halved",
}

// A world is a hub with repo on it, an empty cache, and a record of progress.
type world struct {
	*testing.T
	*hubtest.Hub
	commit   string
	cache    cache
	options  Options
	revision string
	timing   timing

	mu       sync.Mutex
	begun    []int64
	arrived  int64
	ended    int
	notes    []string
	onReport func() // called after Advance and Note
}

func clearEnvironment(t *testing.T) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "XDG_", "COSMOS_"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	t.Setenv("HOME", t.TempDir())
}

func newWorld(t *testing.T) *world {
	clearEnvironment(t)
	w := &world{T: t, Hub: hubtest.New(), timing: timing{time.Microsecond, time.Minute}, onReport: func() {}}
	t.Cleanup(w.Close)
	t.Setenv("HF_ENDPOINT", w.URL+"/")
	t.Setenv("HF_HOME", t.TempDir())
	w.commit = w.publish("main", nil)
	var err error
	w.cache, err = openCache("", repo)
	w.check(err)
	w.options.Progress = w
	return w
}

// publish commits the usual files with some changes.
func (w *world) publish(revision string, changes map[string]string) string {
	files := maps.Clone(needed)
	maps.Copy(files, unneeded)
	maps.Copy(files, changes)
	return w.Publish(repo, revision, files)
}

func (w *world) record(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) Begin(_ string, bytes int64) { w.record(func() { w.begun = append(w.begun, bytes) }) }
func (w *world) Advance(bytes int64)         { w.record(func() { w.arrived += bytes; w.onReport() }) }
func (w *world) End()                        { w.record(func() { w.ended++ }) }
func (w *world) Note(text string) {
	w.record(func() { w.notes = append(w.notes, text); w.onReport() })
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) client() *Client {
	c := New(w.options)
	c.timing = w.timing
	return c
}

func (w *world) pull(want Selection) string {
	w.Helper()
	snapshots, err := w.client().Get(w.Context(), Request{repo, w.revision, want})
	w.check(err)
	return snapshots[0].Dir
}

// fails checks that a pull fails in these words and gives away no secret.
func (w *world) fails(want Selection, parts ...string) error {
	w.Helper()
	_, err := w.client().Get(w.Context(), Request{repo, w.revision, want})
	if err == nil {
		w.Fatalf("no error, want %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			w.Errorf("%q does not say %q", err, part)
		}
	}
	if said := fmt.Sprint(err, w.notes); strings.Contains(said, secret) || strings.Contains(said, "Signature") {
		w.Errorf("%q gives away a secret", said)
	}
	return err
}

func (w *world) refuses(want Selection, parts ...string) {
	w.Helper()
	if err := w.fails(want, parts...); !usage.Is(err) {
		w.Errorf("%q is not a usage error", err)
	}
}

// holds checks that dir has these files and no other.
func (w *world) holds(dir string, want map[string]string) {
	w.Helper()
	got := map[string]string{}
	w.check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		got[name] = string(content)
		return err
	}))
	if !maps.Equal(got, want) {
		w.Errorf("%s holds\n%q\nwant\n%q", dir, got, want)
	}
}

func (w *world) write(path, content string) {
	w.check(os.MkdirAll(filepath.Dir(path), 0o755))
	w.check(os.WriteFile(path, []byte(content), 0o644))
}

// fetched checks which files the hub was asked for since the last look at its requests.
func (w *world) fetched(want ...string) {
	w.Helper()
	var got []string
	for _, r := range w.Requests() {
		if _, rest, ok := strings.Cut(r.Path, "/resolve/"); ok && !r.CDN && !r.Head {
			_, name, _ := strings.Cut(rest, "/")
			got = append(got, name)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		w.Errorf("fetched %q, want %q", got, want)
	}
}

func (w *world) noRequests() {
	w.Helper()
	if got := w.Requests(); got != nil {
		w.Errorf("requests were made: %v", got)
	}
}

// answer gives the requests whose path holds part to f.
func (w *world) answer(part string, f http.HandlerFunc) {
	w.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, part) {
			next = f
		}
		next.ServeHTTP(rw, r)
	})
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func TestPullFillsTheStandardCache(t *testing.T) {
	w := newWorld(t)
	dir := w.pull(wholeModel)
	folder := filepath.Join(os.Getenv("HF_HOME"), "hub", "models--acme--world")
	if want := filepath.Join(folder, "snapshots", w.commit); dir != want {
		t.Errorf("got %s, want %s", dir, want)
	}
	w.holds(dir, needed)
	w.holds(filepath.Join(folder, "refs"), map[string]string{"main": w.commit})
	// Git's well-known id of the empty blob.
	if target, _ := os.Readlink(filepath.Join(dir, "tokenizer/tokenizer_config.json")); target != "../../../blobs/e69de29bb2d1d6434b8b29ae775ad8c2e48c5391" {
		t.Errorf("the link leads to %q", target)
	}

	size := -int64(len(needed[index]) + len(needed["vae/config.json"])) // fetched first, and a twin
	for _, content := range needed {
		size += int64(len(content))
	}
	if !slices.Equal(w.begun, []int64{size}) || w.arrived != size || w.ended != 1 {
		t.Errorf("announced %v, counted %d and ended %d times; want %d bytes once", w.begun, w.arrived, w.ended, size)
	}
}

func TestOnlyWhatIsMissingIsFetched(t *testing.T) {
	w := newWorld(t)
	w.pull(components("tokenizer", "transformer"))
	w.Requests()
	dir := w.pull(components("text_encoder", "vae"))
	w.fetched("text_encoder/config.json", shard1, shard2, index, "vae/diffusion_pytorch_model.safetensors")

	blob, err := filepath.EvalSymlinks(filepath.Join(dir, shard2))
	w.check(err)
	w.check(os.Remove(blob))
	w.holds(w.pull(wholeModel), needed)
	w.fetched(shard2)
}

func TestOddNamesAreEscaped(t *testing.T) {
	w := newWorld(t)
	w.holds(w.pull(Files("a b/#1?%.pt")), map[string]string{"a b/#1?%.pt": "oddly named"})
}

// The cache here is as a copy of huggingface_hub's would be: plain files, and no more than it must have.
func TestCompleteCacheNeedsNoConnectionAndNoWriting(t *testing.T) {
	w := newWorld(t)
	w.write(w.cache.ref("main"), w.commit+"\n")
	for name, content := range needed {
		w.write(filepath.Join(w.cache.snapshot(w.commit), name), content)
	}
	w.check(os.Unsetenv("HOME"))
	t.Setenv("HF_TOKEN", "not even read")
	for _, w.revision = range []string{"", w.commit, strings.ToUpper(w.commit)} {
		w.holds(w.pull(wholeModel), needed)
	}
	w.noRequests()
	if entries, _ := filepath.Glob(filepath.Join(w.cache.root, "*", "*")); len(entries) != 2 {
		t.Errorf("the cache now has %q", entries)
	}
}

func TestOfflineNamesEachMissingFile(t *testing.T) {
	w := newWorld(t)
	want := wholeModel
	dir := w.pull(want)
	w.Requests()
	t.Setenv("HF_HUB_OFFLINE", "true")
	for name := range needed {
		if name == "tokenizer/tokenizer_config.json" { // optional
			continue
		}
		path, missing := filepath.Join(dir, name), name
		if name == index || strings.Contains(name, "diffusion") {
			missing = filepath.Dir(name) + "/*.safetensors"
		}
		w.check(os.Rename(path, path+".away"))
		w.refuses(want, missing, w.cache.root, "HF_HUB_OFFLINE")
		w.check(os.Rename(path+".away", path))
	}
	w.options.Update = true
	w.refuses(want, "cannot update")
	w.options, w.revision = Options{}, "v2"
	w.refuses(want, `lacks revision "v2"`)
	w.noRequests()
}

func TestUpdate(t *testing.T) {
	w := newWorld(t)
	old := w.pull(wholeModel)
	commit := w.publish("main", map[string]string{shard1: "retrained"})
	if dir := w.pull(wholeModel); dir != old {
		t.Errorf("moved to %s unasked", dir)
	}

	w.options.Update = true
	w.answer(shard1, http.NotFound)
	_ = w.fails(wholeModel, "404")
	w.holds(filepath.Dir(w.cache.ref("main")), map[string]string{"main": w.commit})

	w.Intercept(nil)
	w.Requests()
	w.check(os.Truncate(filepath.Join(old, shard2), 3))
	if dir := w.pull(wholeModel); dir != w.cache.snapshot(commit) {
		t.Errorf("got %s, want commit %s", dir, commit)
	}
	w.fetched(shard1, shard2)
	w.holds(old, needed)
}

func TestARepositoryOfSHA256(t *testing.T) {
	w := newWorld(t)
	w.SHA256 = true
	commit := w.publish("main", nil)
	for _, w.revision = range []string{"main", commit} {
		dir := w.pull(wholeModel)
		w.holds(dir, needed)
		if len(filepath.Base(dir)) != 64 {
			t.Error("got", dir)
		}
	}
}

func TestAnEditedFileIsNeverLost(t *testing.T) {
	const name, edit = "scheduler/scheduler_config.json", "the user's own scheduler"
	for _, throughTheLink := range []bool{true, false} {
		w := newWorld(t)
		path := filepath.Join(w.pull(wholeModel), name)
		if !throughTheLink { // as most editors save
			w.check(os.Remove(path))
		}
		w.check(os.WriteFile(path, []byte(edit), 0o666))
		w.pull(All(wholeModel, Files("model.pt")))
		w.holds(filepath.Dir(path), map[string]string{filepath.Base(name): edit})

		w.options.Update = true
		w.holds(filepath.Dir(filepath.Join(w.pull(wholeModel), name)), map[string]string{filepath.Base(name): needed[name]})
		_, kept, found := strings.Cut(strings.Join(w.notes, ""), "is kept as ")
		if !found {
			t.Fatalf("said %q", w.notes)
		}
		w.holds(filepath.Dir(kept), map[string]string{filepath.Base(name): edit})
	}
}

func TestRevisions(t *testing.T) {
	w := newWorld(t)
	commit := w.publish("refs/pr/1", map[string]string{"model.pt": "proposed"})
	for _, w.revision = range []string{commit, "refs/pr/1"} {
		w.holds(w.pull(Files("model.pt")), map[string]string{"model.pt": "proposed"})
	}
	w.holds(filepath.Dir(w.cache.ref("main")), map[string]string{"refs/pr/1": commit})

	w.revision = "v9"
	w.refuses(wholeModel, `no revision "v9"`)
	for _, w.revision = range []string{"../x", "/x", "."} {
		w.refuses(wholeModel, "not the name of a branch")
	}
}

func TestIsID(t *testing.T) {
	for id, want := range map[string]bool{
		"nvidia/Cosmos-Predict2.5-2B": true, "a/b": true, "2b": false, "a/b/c": false, "../b": false,
		"./b": false, "a/": false, "a--b/c": false, "a/b..c": false, "a/b?c": false, "a/b\n": false,
	} {
		if IsID(id) != want {
			t.Errorf("IsID(%q) = %v", id, !want)
		}
	}
}

func TestAbsentFileIsNamedBeforeAnyDownload(t *testing.T) {
	w := newWorld(t)
	w.refuses(Files(index, "modle.pt"), `has no "modle.pt"`, `include "model.pt"`)
	w.fetched()
}

func TestServerCannotNameAPathOutside(t *testing.T) {
	everything := func(files []string) []string { return append(files, "model.pt") }
	for _, name := range []string{"../out", "a/../../out", "/out"} {
		w := newWorld(t)
		w.publish("main", map[string]string{name: "x"})
		_ = w.fails(everything, "leaves its folder")

		w.publish("main", map[string]string{index: fmt.Sprintf(`{"weight_map": {"a": %q}}`, name)})
		w.refuses(wholeModel, "outside its folder")
		w.fetched(index)
	}

	w := newWorld(t)
	w.answer("/revision/", text(`{"sha": "../../out"}`))
	_ = w.fails(wholeModel, "a wrong commit")
	w.answer("/tree/", text(`[{"type": "file", "path": "model.pt", "size": 1, "oid": "../../out"}]`))
	_ = w.fails(everything, "no checksum")
	w.holds(os.Getenv("HF_HOME"), nil)
}

func TestBadListings(t *testing.T) {
	w := newWorld(t)
	entry := func(size int64) http.HandlerFunc {
		return text(fmt.Sprintf(`[{"type": "file", "path": "model.pt", "size": %d, "oid": %q}]`, size, w.commit))
	}
	for want, handler := range map[string]http.HandlerFunc{
		"something other than a listing": text("<html>Sign in to the Wi-Fi"),
		"an impossible size":             entry(-1),
		"the download needs 70 TB":       entry(maxFileBytes),
		"over 200 pages": func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Link", `<?again>; rel="next"`)
			fmt.Fprint(rw, "[]")
		},
	} {
		w.answer("/tree/", handler)
		_ = w.fails(Files("model.pt"), want)
	}
	w.fetched()
}

func TestUnwritableCache(t *testing.T) {
	w := newWorld(t)
	w.write(w.cache.root, "a file in the way")
	w.refuses(wholeModel, "cannot write to the cache", "COSMOS_CACHE_DIR")
	w.fetched()
}
