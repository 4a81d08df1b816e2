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
	"cosmos/internal/settings"
)

// weightPaths returns the files and folders that a model was read from.
func weightPaths(m *model.Model, s settings.Settings) []string {
	return append([]string{m.TextEncoder.Path, m.Transformer.Path, m.VAE.Path, s.Tokenizer}, s.LoRAs...)
}

// A file is known by its size and evenly spaced samples, which is all of a small one. Training changes nearly every
// number of a matrix, and the samples lie closer together than the matrices of the largest model.
const (
	sampleCount = 1024
	sampleBytes = 4096
)

// digestFiles identifies checkpoints by their content, so a copy on another machine has the same digest.
// A path that is no file, as those of the built-in model are not, adds nothing.
func digestFiles(paths []string) string {
	h := sha256.New()
	for _, path := range paths {
		for _, file := range checkpointFiles(path) {
			sampleFile(h, file)
		}
	}
	return fmt.Sprintf("sampled-sha256:%x", h.Sum(nil)[:16])
}

// checkpointFiles returns a file, or the weights and the config in a folder or beside an index of shards.
func checkpointFiles(path string) (files []string) {
	if strings.HasSuffix(path, ".index.json") {
		path = filepath.Dir(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return []string{path}
	}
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
}
