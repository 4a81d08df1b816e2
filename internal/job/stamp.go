package job

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
)

// stampWeights returns a text that changes whenever a checkpoint's files are written, and does not read them.
// It suits a cache, where a false change costs little. Saved state of format 1 depends on this exact text.
func stampWeights(path string, src weights.Source) string {
	if _, err := os.Stat(path); err == nil || src == nil {
		return stampFiles(path)
	}
	h := sha256.New() // weights that are in no file are small
	for _, name := range src.Names() {
		t, _ := src.Tensor(name)
		h.Write(t.Data)
	}
	return fmt.Sprintf("%x\n", h.Sum(nil))
}

// stampTextEncoder covers all the networks that a prompt's conditioning depends on.
func stampTextEncoder(m *model.Model, s settings.Settings) (stamp string) {
	for _, c := range m.Checkpoints {
		if c.Text {
			stamp += fmt.Sprintf("%s\n%s%s%t", c.Config, stampWeights(c.Path, c.Weights), stampLoRAs(c.Weights, s), s.EMA && c.Format.Kind != checkpoint.TextEncoder)
		}
	}
	return stamp
}

// stampLoRAs covers a job's LoRAs if they may have changed these weights, and is empty if not.
func stampLoRAs(src weights.Source, s settings.Settings) string {
	computed := func(name string) bool {
		info, _ := src.Info(name)
		return info.Computed
	}
	if src == nil || len(s.LoRAs) == 0 || !slices.ContainsFunc(src.Names(), computed) {
		return ""
	}
	stamps := []string{fmt.Sprintln(s.LoRAScales, s.LoRAAlpha, s.StrictLoRA)}
	for _, path := range s.LoRAs {
		stamps = append(stamps, stampFiles(path))
	}
	return strings.Join(stamps, "")
}

// stampFiles covers a file, all in a folder, or all beside an index of shards.
func stampFiles(path string) string {
	if strings.HasSuffix(path, ".json") {
		path = filepath.Dir(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return stampFile(path)
	}
	var stamp strings.Builder
	for _, entry := range entries {
		if !entry.IsDir() {
			fmt.Fprintf(&stamp, "%q %s", entry.Name(), stampFile(filepath.Join(path, entry.Name())))
		}
	}
	return stamp.String()
}

// hubBlob matches a file in the hub's cache, which is named after its content and so is the same on every machine.
var hubBlob = regexp.MustCompile(`/blobs/([0-9a-f]{40}|[0-9a-f]{64})$`)

func stampFile(path string) string {
	var info unix.Stat_t
	target, err := filepath.EvalSymlinks(path)
	if err != nil || unix.Stat(target, &info) != nil {
		return path + "\n"
	}
	if blob := hubBlob.FindString(target); blob != "" {
		return blob + "\n"
	}
	return fmt.Sprintln(filepath.Base(target), info.Size, info.Mtim, info.Ctim) // cp -p and rsync set Mtim, but nothing sets Ctim
}

// threadCount is the part of a device's name that changes no result.
var threadCount = regexp.MustCompile(`threads: \d+`)

// key returns the key of a result that a version of cosmos computed here.
func (e Environment) key(version string, parts ...any) cache.Key {
	name := e.Device.Name()
	if p, ok := e.Device.(pipeline.Placement); ok && p.Second != nil && p.Second.Name() == p.Device.Name() {
		p.Second = nil // two cards of one kind give the bits of one
		name = p.Name()
	}
	return cache.NewKey(append(parts, version, threadCount.ReplaceAllString(name, ""), e.Precision.String())...)
}
