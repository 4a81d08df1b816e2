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

// The sampled digest covers a file's size, evenly spaced samples of it, and both ends of each of its tensors.
const (
	sampleCount = 1024
	sampleBytes = 4096
)

// digestFiles returns the sampled digest. Outputs and saved state that have no hash are known by it, so it must never change.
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
