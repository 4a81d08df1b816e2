package cli_test

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A writer is one way to run a command, with every file that it writes. Its variant has the same files made anew.
type writer struct {
	command, variant string
	files            []string // as patterns
}

const (
	tiny    = " --model $TESTDATA/models --width 16 --height 16 --steps 1"
	oneClip = "batch episodes --output-dir clips --num-frames 5 --seed 1" + tiny
)

// writers is the table of every command and every file that it writes. Hidden files and the caches are cosmos's own.
var writers = []writer{
	{"gen txt2img rain" + tiny, "--steps 2", []string{"rain-*.png"}},
	{"gen txt2img rain -o a.png" + tiny, "--steps 2", []string{"a.png"}},
	{"gen txt2img rain -o a.png --count 2" + tiny, "--steps 2", []string{"a-0.png", "a-1.png"}},
	{"gen text2world rain -o f/ --num-frames 5 --contact-sheet sheet.png --save-latents l.safetensors --preview p.png" + tiny, "--steps 2",
		[]string{"f/*.png", "sheet.png", "l.safetensors", "p.png"}},
	{"gen action push --model $TESTDATA/cosmos3/edge --mode policy --domain pusht --image episodes/a.png " +
		"--horizon 4 --steps 1 -o f/ --save-actions a.json", "--steps 2", []string{"f/*.png", "a.json"}},
	{"decode made.safetensors", "--precision bf16", []string{"fog-*.png"}},
	{"batch jobs.csv --output-dir out --report out/report.html" + tiny, "--steps 2", []string{"out/a.png", "out/b.gif", "out/report.html"}},
	{"batch episodes --output-dir out --num-frames 5" + tiny, "--steps 2", []string{"out/*.mp4"}},
	{"frames episodes/a.png -o f", "--size 8x8", []string{"f/*.png"}},
	{"prep episodes/a.png -o p", "--prompt other", []string{"p/*.safetensors", "p/manifest.jsonl"}},
	{"build txt2img --onnx-only -o onnx --model $TESTDATA/models --width 16 --height 16", "--precision fp32", []string{"onnx/txt2img/*.onnx"}},
	{"caption bare --model $TESTDATA/reasoner/qwen", "--extend", []string{"bare/a.png.model-caption.json"}},
	{"report clips", "--keep-stale", []string{"clips/review.html"}},
	{"manifest clips", "--min-score 1", []string{"clips/metadata.jsonl"}},
	{"manifest clips --export set", "--layout nvidia", []string{"clips/metadata.jsonl", "set/*.mp4", "set/metadata.jsonl"}},
	{"manifest clips --export set --layout nvidia", "--layout huggingface",
		[]string{"clips/metadata.jsonl", "set/videos/*.mp4", "set/metas/*.txt", "set/metadata.jsonl"}},
	{"manifest restyled --export set --layout lerobot", "--keep-stale", []string{"restyled/metadata.jsonl",
		"set/meta/*.json", "set/meta/*.parquet", "set/meta/episodes/*/*.parquet", "set/data/*/*.parquet", "set/videos/*/*/*.mp4"}},
	{command: "score clips"},
	{command: "status clips"},
	{command: "inspect made.png"},
	{command: "models"},
}

// untabled says why a command has no row.
var untabled = map[string]string{
	"pull":       "it writes only the hub's cache",
	"serve":      "it writes only in folders that it makes in --state-dir",
	"review":     "it changes only the lines of rejected.txt that its user chooses, and has its own test of that",
	"doctor":     "it writes only the cache",
	"ask":        "it writes only the caches",
	"help":       "it writes nothing",
	"completion": "it writes nothing",
}

func TestEveryCommandIsInTheTableOfWriters(t *testing.T) {
	listed, _ := workFolder(t.TempDir()).run(t, "__completeNoDesc ")
	for line := range strings.Lines(strings.Split(listed, ":")[0]) {
		name := strings.TrimSpace(line)
		if untabled[name] == "" && !slices.ContainsFunc(writers, func(w writer) bool { return strings.Fields(w.command)[0] == name }) {
			t.Errorf("cosmos %s has no row", name)
		}
	}
}

// A file that cosmos did not write, or that was changed since, is still there after any command: in its place, or moved aside.
func TestNoCommandLosesAUsersFile(t *testing.T) {
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip(err)
	}
	base := workFolder(t.TempDir())
	base.put(t, "jobs.csv", []byte("prompt,output,num-frames\nrain,a.png\nfog,b.gif,5\n"))
	base.put(t, "episodes/a.txt", []byte("rain"))
	base.mustRun(t, "gen txt2img fog -o made.png --save-latents made.safetensors"+tiny)
	base.put(t, "episodes/a.png", base.files(t)["made.png"])
	base.put(t, "bare/a.png", base.files(t)["made.png"])
	base.mustRun(t, oneClip)
	base.mustRun(t, "batch $TESTDATA/lerobot/v2.1 --camera front --shard 0/3 --output-dir restyled --strength 0.9"+tiny)

	for _, w := range writers {
		t.Run(strings.Join(strings.Fields(w.command)[:min(2, len(strings.Fields(w.command)))], " "), func(t *testing.T) {
			t.Parallel()
			used := base.clone(t)
			used.mustRun(t, w.command)
			for _, name := range w.samples(t, base.files(t), used.files(t)) {
				base.clone(t).keeps(t, name, nil, w.command)
				used.clone(t).keeps(t, name, used.files(t)[name], w.command, w.command+" "+w.variant)
			}
		})
	}
}

// samples checks that a run wrote what its row says and no more, and returns one file for each pattern.
func (w writer) samples(t *testing.T, before, after map[string][]byte) []string {
	samples := make([]string, len(w.files))
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if old, had := before[name]; had && bytes.Equal(old, after[name]) || strings.Contains("/"+name, "/.") {
			continue
		}
		i := slices.IndexFunc(w.files, func(pattern string) bool { matched, _ := filepath.Match(pattern, name); return matched })
		if i < 0 {
			t.Fatalf("it wrote %s, which is not in the table", name)
		}
		samples[i] = name
	}
	if i := slices.Index(samples, ""); i >= 0 {
		t.Fatalf("it wrote no %s", w.files[i])
	}
	return samples
}

// A workFolder is a user's working directory.
type workFolder string

// keeps adds the user's line to what a file held, and checks that the result outlives some commands, which may refuse to run.
// A manifest's other lines are cosmos's to update.
func (f workFolder) keeps(t *testing.T, name string, held []byte, commands ...string) {
	t.Helper()
	mine := []byte(`{"file_name":"mine.mp4","text":"my own work"}` + "\n")
	data := slices.Concat(held, mine)
	f.put(t, name, data)
	if filepath.Base(name) == "metadata.jsonl" {
		data = mine
	}
	for _, command := range commands {
		said, err := f.run(t, command)
		if !slices.ContainsFunc(slices.Collect(maps.Values(f.files(t))), func(file []byte) bool { return bytes.Contains(file, data) }) {
			t.Errorf("the user's %s, of %d bytes, is lost after cosmos %s", name, len(data), command)
			return
		}
		if top, _, _ := strings.Cut(name, "/"); err != nil && !strings.Contains(said, top) {
			t.Errorf("cosmos %s fails, and does not name %s: %s", command, name, said)
		}
	}
}

func (f workFolder) run(t *testing.T, command string) (string, error) {
	testdata, _ := filepath.Abs("../../testdata")
	args := strings.Split(command, " ")
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "$TESTDATA", testdata)
	}
	cmd := exec.CommandContext(t.Context(), "cosmos", args...)
	cmd.Dir, cmd.Env = string(f), append(os.Environ(), "HF_HUB_OFFLINE=1", "COSMOS_CACHE_DIR="+filepath.Join(string(f), ".cache"))
	said, err := cmd.CombinedOutput()
	return string(said), err
}

func (f workFolder) mustRun(t *testing.T, command string) {
	t.Helper()
	if said, err := f.run(t, command); err != nil {
		t.Fatalf("cosmos %s: %v\n%s", command, err, said)
	}
}

func (f workFolder) put(t *testing.T, name string, data []byte) {
	path := filepath.Join(string(f), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func (f workFolder) files(t *testing.T) map[string][]byte {
	files, root := map[string][]byte{}, os.DirFS(string(f))
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name], err = fs.ReadFile(root, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// clone keeps the files' times, by which a ledger knows them.
func (f workFolder) clone(t *testing.T) workFolder {
	to := t.TempDir()
	if said, err := exec.CommandContext(t.Context(), "cp", "-Rp", string(f)+"/.", to).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return workFolder(to)
}
