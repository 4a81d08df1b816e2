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
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-shellwords"

	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/hub/hubtest"
	"cosmos/internal/settings"
)

// A release is a model's repository with its real configs, tokenizers, file sizes and tensor headers, but with zeros for weights.
type release struct {
	*testing.T
	folder  string            // of those real files
	small   map[string]string // by name
	weights map[string]struct {
		Bytes  int64
		Header json.RawMessage
	}
}

// TestReleasedFiles runs the manual's first commands as far as their first pass of denoising.
func TestReleasedFiles(t *testing.T) {
	folder := os.Getenv("COSMOS_TEST_RELEASED")
	if folder == "" {
		t.Skip("set COSMOS_TEST_RELEASED to a folder of the released models' small files")
	}
	t.Run("edge", func(t *testing.T) {
		r := newRelease(t, folder, "cosmos3-edge")
		r.add("", "cosmos3-edge/", "model_index.json", "scheduler/scheduler_config.json", "vae/config.json",
			"transformer/config.json", "transformer/diffusion_pytorch_model.safetensors.index.json")
		r.add("text_tokenizer/", "tokenizers/tekken/", "tokenizer.json.gz", "tokenizer_config.json")
		// Edge's own template is not to be had, so this is the one that it derives from.
		module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
		r.check(err)
		r.small["text_tokenizer/chat_template.jinja"] = "{{ '\\n' }}" + r.read(strings.TrimSpace(string(module))+"/testdata/templates/NVIDIA-Nemotron-3-Super.jinja")
		r.small["assets/negative_prompt.json"] = `{"context": "A blurred clip."}`
		r.run("nvidia/Cosmos3-Edge", r.command("README.md", "gen video2world --model cosmos3-edge"), map[string]int64{
			"tokenizer.json": 17_077_500, "model.safetensors.index.json": 68_564, "vision_encoder/model.safetensors": 978_739_880,
			"assets/edge_i2v_output.mp4": 8_053_812,
		})
	})
	t.Run("anima", func(t *testing.T) {
		r := newRelease(t, folder, "anima-diffusers")
		r.add("tokenizer/", "tokenizers/qwen3/", "vocab.json", "merges.txt", "tokenizer_config.json")
		r.add("t5_tokenizer/", "tokenizers/t5/", "tokenizer.json", "tokenizer_config.json")
		for _, name := range []string{"modular_model_index.json", "scheduler/scheduler_config.json"} {
			r.small[name] = r.read("../../testdata/models/anima/" + name)
		}
		s, err := settings.Request{Task: settings.Txt2Img, Layers: []settings.Layer{{{Key: "model", Values: []string{"anima"}}}}}.Fold()
		r.check(err)
		outline, err := model.Outline(t.Context(), s, hub.Options{Offline: true})
		r.check(err)
		for _, c := range outline.Checkpoints {
			r.small[c.Format.Folder+"/config.json"] = string(c.Config)
		}
		r.run("circlestone-labs/Anima-Base-v1.0-Diffusers", r.command("docs/anima.md", "gen txt2img --model anima"), nil)
	})
}

func newRelease(t *testing.T, folder, headers string) *release {
	r := &release{T: t, folder: folder, small: map[string]string{}}
	r.check(json.Unmarshal([]byte(r.read(filepath.Join(folder, "headers", headers+".json.gz"))), &r.weights))
	return r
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
	r.check(os.WriteFile(filepath.Join(work, "road.jpg"), []byte(r.read("../../testdata/frames/f4.png")), 0o666))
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
	for name, file := range r.weights {
		var compact bytes.Buffer
		r.check(json.Compact(&compact, file.Header))
		header := compact.String() + strings.Repeat(" ", -compact.Len()&7)
		blob := filepath.Join(work, "hub", "models--"+strings.Replace(repo, "/", "--", 1), "blobs", fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
		r.check(cmp.Or(os.WriteFile(blob, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), 0o666), os.Truncate(blob, file.Bytes)))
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
