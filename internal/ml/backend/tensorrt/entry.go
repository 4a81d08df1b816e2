package tensorrt

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/lock"
)

// format is part of every key. It changes when the files that are there must no longer be used.
const format = 1

// An entry is a graph's place in the engine cache.
type entry struct {
	graph  *graph.Graph
	models []onnx.Model
	tf32   bool

	file
	timings file  // shared by all the graphs
	unsaved error // why save failed
}

// A record is what an entry holds.
type record struct {
	Plans    [][]byte
	Verdicts map[string]verdict // by the library's name for a card
}

// A verdict is what came of trying the plans on one kind of card.
type verdict struct {
	Failure       string
	With, Without time.Duration // a run of the engines, and one of the device below
	Kernels       [][]byte      // of each engine
}

func (v verdict) passed() bool { return v.Kernels != nil }

// with returns the record with one card's verdict.
func (r record) with(card string, v verdict) record {
	verdicts := map[string]verdict{}
	maps.Copy(verdicts, r.Verdicts)
	verdicts[card] = v
	return record{r.Plans, verdicts}
}

func newEntry(g *graph.Graph, b Builder, opt Options) (*entry, error) {
	models, err := opt.Limits.Export(g)
	if err != nil {
		return nil, err
	}
	e := &entry{graph: g, models: models, tf32: g.Precision != tensor.F32}
	var sums [][sha256.Size]byte
	for _, m := range models {
		sums = append(sums, sha256.Sum256(m.Proto))
	}
	e.file = newFile(opt.Folder, b, g.Name, ".engine", sums, e.tf32)
	e.timings = newFile(opt.Folder, b, "timings", ".cache")
	return e, nil
}

// read returns an empty record unless there is a sound one.
func (e *entry) read() (r record) {
	if gob.NewDecoder(bytes.NewReader(e.file.read())).Decode(&r) != nil {
		return record{}
	}
	return r
}

func (e *entry) save(r record) {
	var data bytes.Buffer
	e.unsaved = gob.NewEncoder(&data).Encode(r)
	if e.unsaved == nil {
		e.unsaved = e.write(data.Bytes())
	}
}

// A file is sealed with its key, so that damage makes it read as nothing. Its path is empty if there is no cache.
type file struct {
	path string
	key  cache.Key
}

func newFile(folder string, b Builder, name, extension string, parts ...any) file {
	f := file{key: cache.NewKey(format, b.Identity(), name, parts)}
	if folder != "" {
		f.path = filepath.Join(folder, fmt.Sprintf("%s-%x%s", name, f.key[:8], extension))
	}
	return f
}

func (f file) read() []byte {
	sealed, _ := os.ReadFile(f.path)
	return f.key.Unseal(sealed)
}

func (f file) write(data []byte) error {
	if f.path == "" {
		return nil
	}
	return atomicfile.Write(f.path, func(w io.Writer) error {
		_, err := w.Write(f.key.Seal(data))
		return err
	})
}

// lock calls waiting if another process has the file. It returns at once if the cache is read-only.
func (f file) lock(ctx context.Context, waiting func()) (unlock func()) {
	if f.path != "" && os.MkdirAll(filepath.Dir(f.path), 0o777) == nil {
		if unlock, err := lock.Wait(ctx, f.path+".lock", waiting); err == nil {
			return unlock
		}
	}
	return func() {}
}
