package cli_test

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-shellwords"

	"cosmos/internal/ml/nn"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/hub/hubtest"
	"cosmos/internal/settings"
)

// A release is a model's repository with its real configs, tokenizers, file sizes and tensor headers, but with zeros for weights.
type release struct {
	testing.TB
	folder  string            // of those real files
	small   map[string]string // by name
	weights map[string]weightsFile
}

// A weightsFile is a safetensors file without its tensors.
type weightsFile struct {
	Bytes  int64
	Header json.RawMessage
}

// TestReleasedFiles runs the manual's first commands as far as their first pass of denoising.
func TestReleasedFiles(t *testing.T) {
	t.Run("edge", func(t *testing.T) {
		r := releasedEdge(t)
		r.run("nvidia/Cosmos3-Edge", r.command("README.md", "gen video2world --model cosmos3-edge"), map[string]int64{
			"tokenizer.json": 17_077_500, "model.safetensors.index.json": 68_564, "vision_encoder/model.safetensors": 978_739_880,
			"assets/edge_i2v_output.mp4": 8_053_812,
		})
	})
	t.Run("anima", func(t *testing.T) {
		r := releasedAnima(t)
		r.run("circlestone-labs/Anima-Base-v1.0-Diffusers", r.command("docs/anima.md", "gen txt2img --model anima"), nil)
	})
}

func releasedEdge(tb testing.TB) *release {
	r := newRelease(tb, "cosmos3-edge")
	r.add("", "cosmos3-edge/", "model_index.json", "scheduler/scheduler_config.json", "vae/config.json",
		"transformer/config.json", "transformer/diffusion_pytorch_model.safetensors.index.json")
	r.add("text_tokenizer/", "tokenizers/tekken/", "tokenizer.json.gz", "tokenizer_config.json")
	// Edge's own template and negative prompt are not to be had. This is the template that it derives from.
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
	r.check(err)
	r.small["text_tokenizer/chat_template.jinja"] = "{{ '\\n' }}" + r.read(strings.TrimSpace(string(module))+"/testdata/templates/NVIDIA-Nemotron-3-Super.jinja")
	r.small["assets/negative_prompt.json"] = `{"context": "A blurred clip."}`
	return r
}

func releasedAnima(tb testing.TB) *release {
	r := newRelease(tb, "anima-diffusers")
	r.add("tokenizer/", "tokenizers/qwen3/", "vocab.json", "merges.txt", "tokenizer_config.json")
	r.add("t5_tokenizer/", "tokenizers/t5/", "tokenizer.json", "tokenizer_config.json")
	for _, name := range []string{"modular_model_index.json", "scheduler/scheduler_config.json"} {
		r.small[name] = r.read("../../testdata/models/anima/" + name)
	}
	for _, c := range r.outline("anima", settings.Txt2Img).Checkpoints {
		r.small[c.Format.Folder+"/config.json"] = string(c.Config)
	}
	return r
}

// releasedPredict2 has the released tokenizer. Its configs are those that cosmos knows, since the repository is gated.
func releasedPredict2(tb testing.TB, task settings.Task) *release {
	r := newRelease(tb, "")
	r.add("tokenizer/", "tokenizers/t5/", "tokenizer.json", "tokenizer_config.json")
	r.small["model_index.json"], r.small["scheduler/scheduler_config.json"] = "{}", "{}"
	for _, c := range r.outline("2b", task).Checkpoints {
		r.small[c.Format.Folder+"/config.json"] = string(c.Config)
		r.weights[c.Format.Folder+"/model.safetensors"] = fileFor(c.Parsed.Layout())
	}
	return r
}

// fileFor returns the file that holds some tensors in bf16.
func fileFor(layout nn.Layout) weightsFile {
	entries, size := map[string]any{}, int64(0)
	for _, name := range slices.Sorted(maps.Keys(layout)) {
		end := size + 2*int64(layout[name].Len())
		entries[name], size = map[string]any{"dtype": "BF16", "shape": layout[name], "data_offsets": []int64{size, end}}, end
	}
	header, _ := json.Marshal(entries)
	return weightsFile{8 + int64(len(header)+7)&^7 + size, header}
}

func newRelease(tb testing.TB, headers string) *release {
	r := &release{TB: tb, folder: os.Getenv("COSMOS_TEST_RELEASED"), small: map[string]string{}, weights: map[string]weightsFile{}}
	if r.folder == "" {
		tb.Skip("set COSMOS_TEST_RELEASED to a folder of the released models' small files")
	}
	if headers != "" {
		r.check(json.Unmarshal([]byte(r.read(filepath.Join(r.folder, "headers", headers+".json.gz"))), &r.weights))
	}
	return r
}

// outline returns a named model with the configs that cosmos knows for it.
func (r *release) outline(name string, task settings.Task) *model.Model {
	s, err := settings.Request{Task: task, Layers: []settings.Layer{{{Key: "model", Values: []string{name}}}}}.Fold()
	r.check(err)
	m, err := model.Outline(r.Context(), s, hub.Options{Offline: true})
	r.check(err)
	return m
}

// writeZeros writes a file of weights into a repository's folder in the hub's cache, with a hole for its tensors.
// It returns the file's path, and where the tensors start.
func (r *release) writeZeros(repo, name string) (blob string, start int64) {
	var header bytes.Buffer
	r.check(json.Compact(&header, r.weights[name].Header))
	header.WriteString(strings.Repeat(" ", -header.Len()&7))
	blob = filepath.Join(repo, "blobs", fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
	r.write(blob, string(binary.LittleEndian.AppendUint64(nil, uint64(header.Len())))+header.String())
	r.check(os.Truncate(blob, r.weights[name].Bytes))
	return blob, 8 + int64(header.Len())
}

// cacheFolder returns a repository's folder in the hub's cache.
func cacheFolder(cache, repo string) string {
	return filepath.Join(cache, "hub", "models--"+strings.Replace(repo, "/", "--", 1))
}

func (r *release) write(name, content string) {
	r.check(os.MkdirAll(filepath.Dir(name), 0o777))
	r.check(os.WriteFile(name, []byte(content), 0o666))
}

func (r *release) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *release) read(name string) string {
	file, err := os.Open(name)
	r.check(err)
	defer file.Close()
	var content io.Reader = file
	if path.Ext(name) == ".gz" {
		content, err = gzip.NewReader(file)
		r.check(err)
	}
	data, err := io.ReadAll(content)
	r.check(err)
	return string(data)
}

func (r *release) add(to, from string, names ...string) {
	for _, name := range names {
		r.small[to+strings.TrimSuffix(name, ".gz")] = r.read(filepath.Join(r.folder, from, name))
	}
}

// command returns the arguments of the command in a page that starts so.
func (r *release) command(page, start string) []string {
	args, err := shellwords.Parse(regexp.MustCompile(start + `[^#\n]*`).FindString(r.read("../../" + page)))
	if r.check(err); len(args) == 0 {
		r.Fatalf("%s has no %s", page, start)
	}
	return args
}

// run serves the repository, with some files that must not be fetched, and runs a command on it twice.
func (r *release) run(repo string, args []string, unneeded map[string]int64) {
	h, work := hubtest.New(), r.TempDir()
	defer h.Close()
	files, total := maps.Clone(r.small), int64(0)
	for _, content := range r.small {
		total += int64(len(content))
	}
	maps.Copy(h.Sizes, unneeded)
	for name, file := range r.weights {
		h.Sizes[name] = file.Bytes
		total += file.Bytes
	}
	for name := range h.Sizes {
		files[name] = name
	}
	h.Publish(repo, "main", files)
	h.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if path.Ext(req.URL.Path) == ".safetensors" && req.Method == http.MethodGet {
			http.NotFound(w, req) // the test puts them in the cache, with holes for their zeros
		} else {
			next.ServeHTTP(w, req)
		}
	})
	r.write(filepath.Join(work, "road.jpg"), r.read("../../testdata/frames/f4.png"))
	cosmos := func() *exec.Cmd {
		cmd := exec.CommandContext(r.Context(), "cosmos", args...)
		cmd.Dir, cmd.Env = work, append(os.Environ(), "HF_ENDPOINT="+h.URL, "HF_HUB_OFFLINE=0", "HF_HOME="+work, "HF_TOKEN=", "COSMOS_CACHE_DIR="+work)
		return cmd
	}

	said, _ := cosmos().CombinedOutput()
	for _, announcement := range []string{`to download first: about (\S+ GB)`, `downloading (\S+ GB) of`} {
		var size uint64
		if m := regexp.MustCompile(announcement).FindSubmatch(said); m != nil {
			size, _ = humanize.ParseBytes(string(m[1]))
		}
		if math.Abs(float64(size)/float64(total)-1) > 0.02 {
			r.Fatalf("the download is %d bytes, but cosmos said:\n%s", total, said)
		}
	}
	for name := range r.weights {
		r.writeZeros(cacheFolder(work, repo), name)
	}
	r.runUntil(cosmos(), "denoising")
}

// runUntil stops a command at a line of its standard error. It must have given no warning.
func (r *release) runUntil(cmd *exec.Cmd, last string) {
	stderr, err := cmd.StderrPipe()
	r.check(cmp.Or(err, cmd.Start()))
	said := ""
	for lines := bufio.NewScanner(stderr); !strings.HasSuffix(said, "\n"+last) && lines.Scan(); {
		said += "\n" + lines.Text()
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	if r.Log(said); !strings.HasSuffix(said, "\n"+last) || strings.Contains(said, "warning") {
		r.Error("the command stopped short, or gave a warning")
	}
}
