package cli_test

import (
	"bytes"
	"io/fs"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/hub/hubtest"
	"cosmos/internal/model/weights"
)

func init() { scriptCommands["hub"], scriptCommands["bundle"] = serveHub, bundle }

// bundle FILE PREFIX=CHECKPOINT... writes the tensors of several checkpoints to one file.
func bundle(ts *testscript.TestScript, _ bool, args []string) {
	tensors := map[string]tensor.Tensor{}
	for _, arg := range args[1:] {
		prefix, path, _ := strings.Cut(arg, "=")
		src, err := weights.Open(ts.MkAbs(path))
		ts.Check(err)
		ts.Defer(func() { src.Close() })
		for _, name := range src.Names() {
			tensors[prefix+strings.TrimPrefix(name, "net.")], err = src.Tensor(name)
			ts.Check(err)
		}
	}
	var file bytes.Buffer
	ts.Check(weights.WriteSafetensors(&file, tensors, nil))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), file.Bytes(), 0o666))
}

// hub IDS DIR [TOKEN] serves the files in DIR as each of the repositories IDS, which commas part, gated if there is a
// token, and points cosmos at it with a cache in $WORK/hf.
func serveHub(ts *testscript.TestScript, _ bool, args []string) {
	dir, files := os.DirFS(ts.MkAbs(args[1])), map[string]string{}
	ts.Check(fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(dir, name)
		files[name] = string(content)
		return err
	}))
	h := hubtest.New()
	ts.Defer(h.Close)
	for id := range strings.SplitSeq(args[0], ",") {
		ts.Setenv("COMMIT", h.Publish(id, "main", files))
		if len(args) > 2 {
			h.Gate(id, args[2])
		}
	}
	ts.Setenv("HF_ENDPOINT", h.URL)
	ts.Setenv("HF_HOME", ts.MkAbs("hf"))
	ts.Setenv("HF_HUB_OFFLINE", "0")
}
