package weights

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"cosmos/internal/sys/mapped"
	"cosmos/internal/sys/usage"
)

// Open opens a checkpoint file, whose format it tells by content, or a component
// folder of the diffusers layout. It maps the files and reads only their headers.
func Open(path string) (Source, error) {
	a, err := OpenArchive(path, Options{})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// Options are for [OpenArchive].
type Options struct {
	// Unwanted, if set, picks tensors to leave out of shards. A shard that holds nothing else may be absent.
	Unwanted func(name string) bool
}

// OpenArchive is [Open] for callers that also ask how the tensors are stored.
func OpenArchive(path string, opt Options) (*Archive, error) {
	file, err := entryPoint(path)
	if err != nil {
		return nil, err
	}
	var a *Archive
	if indexName.MatchString(file) {
		a, err = openShards(file, opt.Unwanted)
	} else {
		a, err = openFile(file)
	}
	if err != nil {
		return nil, err
	}
	a.Path = file
	a.attachScales()
	return a, nil
}

// Metadata returns the __metadata__ of a safetensors file.
func Metadata(path string) (map[string]string, error) {
	a, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return a.Metadata, a.Close()
}

func openFile(path string) (*Archive, error) {
	f, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	a, err := parse(f.Data)
	if err != nil {
		return nil, errors.Join(usage.Errorf("%s %w", path, err), f.Close())
	}
	a.Path, a.files = path, []*mapped.File{f}
	return a, nil
}

// parse reads a file's table of tensors. Its errors follow the file's name in a sentence.
func parse(data []byte) (*Archive, error) {
	switch {
	case isSafetensors(data):
		return parseSafetensors(data)
	case isGGUF(data):
		return parseGGUF(data)
	case isTorchZip(data):
		return parseTorchZip(data)
	case isTorchLegacy(data):
		return parseTorchLegacy(data)
	}
	return nil, notACheckpoint(data)
}

// notACheckpoint names what is most often found in a checkpoint's place.
func notACheckpoint(data []byte) error {
	head := bytes.ToLower(bytes.TrimLeft(data[:min(len(data), 512)], "\ufeff \t\r\n"))
	switch {
	case bytes.HasPrefix(head, []byte("version https://git-lfs")):
		return errors.New("is a Git LFS pointer, not the weights; run `git lfs pull` in its repository")
	case bytes.HasPrefix(head, []byte("<")):
		return errors.New("is an HTML page, not the weights; download the file itself, with a token if the model is gated")
	case len(data) <= safetensorsPrefix:
		return cutShort(data, 0)
	}
	return errors.New("is not a safetensors, GGUF or PyTorch checkpoint; check the path, or download it again")
}

// cutShort is the error for a file that needs at least want bytes, 0 if that is unknown.
func cutShort(data []byte, want uint64) error {
	if want == 0 {
		return fmt.Errorf("is cut short at %d bytes; download it again", len(data))
	}
	return fmt.Errorf("is cut short: it has %d of %d bytes; download it again", len(data), want)
}

func damaged(cause error) error {
	return fmt.Errorf("is damaged: %w; download it again", cause)
}

func mapFile(path string) (*mapped.File, error) {
	if err := checkFile(path); err != nil {
		return nil, err
	}
	f, err := mapped.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, usage.Errorf("%w", err)
	}
	return f, err
}

// checkFile says what path is, if it is not a regular file with something in it.
func checkFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if target, err := os.Readlink(path); err == nil {
			return usage.Errorf("%s is a dangling link to %s; download it again, or copy the folder with `cp -rL`", path, target)
		}
		return usage.Errorf("%s does not exist; check the path", path)
	case err != nil:
		return usage.Errorf("%w", err)
	case !info.Mode().IsRegular():
		return usage.Errorf("%s is not a regular file; weights are mapped into memory, so give a file on disk", path)
	case info.Size() == 0:
		return usage.Errorf("%s is empty; download it again", path)
	}
	return nil
}
