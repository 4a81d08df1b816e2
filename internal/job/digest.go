package job

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/model"
	"cosmos/internal/model/weights"
	"cosmos/internal/settings"
	"cosmos/internal/sys/mapped"
)

// weightFiles returns the files that a model was read from. The built-in model has none.
func weightFiles(m *model.Model, s settings.Settings) (files []string) {
	for _, c := range m.Checkpoints {
		files = append(files, checkpointFiles(c.Path)...)
	}
	for _, path := range append([]string{s.Tokenizer}, s.LoRAs...) {
		files = append(files, checkpointFiles(path)...)
	}
	return files
}

// modelFiles returns every file of all a job's models.
func (r *Runner) modelFiles(s settings.Settings) (files []File) {
	for _, m := range r.modelsOf(s) {
		for _, path := range slices.Concat(m.files, m.model.Others) {
			files = append(files, File{"model", path})
		}
	}
	return files
}

func (r *Runner) weightsDigest(s settings.Settings) string {
	var digests []string
	for _, m := range r.modelsOf(s) {
		digests = append(digests, m.weights)
	}
	return joinDigests(digests)
}

// joinDigests returns an empty text if any of them is unknown.
func joinDigests(digests []string) string {
	if slices.Contains(digests, "") {
		return ""
	}
	return strings.Join(digests, " ")
}

// Provenance returns the facts about a run of s here.
func (r *Runner) Provenance(s settings.Settings, input Input) settings.Provenance {
	p := r.env.provenance(s, settings.Provenance{Input: digest(input), Frames: input.Indices, Times: input.Times, Weights: r.weightsDigest(s)})
	p.Commit = r.main.model.Commit
	return p
}

// A file is known by its size and evenly spaced samples, which is all of a small one, and by both ends of each of
// its tensors. Training changes nearly every number of a tensor, but may leave all the other tensors alone.
const (
	sampleCount = 1024
	sampleBytes = 4096
)

// digestFiles identifies checkpoints by their content, so a copy on another machine has the same digest.
// Outputs record it, so it must stay the same in every release.
func digestFiles(files []string) string {
	h := sha256.New()
	for _, file := range files {
		sampleFile(h, file)
	}
	return fmt.Sprintf("sampled-sha256:%x", h.Sum(nil)[:16])
}

// checkpointFiles returns a file, or the weights and the config in a folder or beside an index of shards.
func checkpointFiles(path string) (files []string) {
	if strings.HasSuffix(path, ".index.json") {
		path = filepath.Dir(path)
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return []string{path}
	}
	entries, _ := os.ReadDir(path)
	endings := []string{".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".model"}
	for _, entry := range entries {
		name := entry.Name()
		if name == "config.json" || name == "tokenizer.json" || name[0] != '.' && slices.Contains(endings, filepath.Ext(name)) {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files
}

func sampleFile(to io.Writer, path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	fmt.Fprintln(to, size)
	sample := make([]byte, sampleBytes)
	for at := int64(0); at < size; at += max(size/sampleCount, sampleBytes) {
		n, _ := file.ReadAt(sample, at) // the last may be short
		_, _ = to.Write(sample[:n])
	}
	if size/sampleCount > sampleBytes {
		sampleTensors(to, path)
	}
}

func sampleTensors(to io.Writer, path string) {
	archive, err := weights.OpenArchive(path, weights.Options{})
	if err != nil { // such as a vocabulary
		return
	}
	defer archive.Close()
	defer mapped.Guard(nil)() // a job that uses the file will find that it was overwritten
	for _, name := range archive.Names() {
		data := archive.Bytes(name)
		n := min(len(data), sampleBytes)
		_, _ = to.Write(slices.Concat(data[:n], data[len(data)-n:]))
	}
}
