package job

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"cosmos/internal/cache"
	"cosmos/internal/model"
	"cosmos/internal/nn"
	"cosmos/internal/settings"
)

// A stamp is a text that changes when some weights do, and is made without reading their files.

func stampModel(m *model.Model, s settings.Settings) string {
	stamps := []string{stampPart(m.TextEncoder), stampPart(m.Transformer), stampPart(m.VAE)}
	for _, path := range append([]string{s.Tokenizer}, s.LoRAs...) {
		if path != "" {
			stamps = append(stamps, stampFiles(path))
		}
	}
	return strings.Join(stamps, "")
}

func stampPart[C interface{ Layout() nn.Layout }](part model.Part[C]) string {
	if _, err := os.Stat(part.Path); err == nil || part.Weights == nil {
		return fmt.Sprintf("%+v\n%s", part.Config, stampFiles(part.Path))
	}
	h := sha256.New() // weights that are in no file are small
	for _, name := range part.Weights.Names() {
		t, _ := part.Weights.Tensor(name)
		h.Write(t.Data)
	}
	return fmt.Sprintf("%+v\n%x\n", part.Config, h.Sum(nil))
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
	return cache.NewKey(append(parts, version, threadCount.ReplaceAllString(e.Device.Name(), ""), e.Precision.String())...)
}
