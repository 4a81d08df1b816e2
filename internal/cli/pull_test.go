package cli_test

import (
	"io/fs"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"cosmos/internal/model/hub/hubtest"
)

func init() { scriptCommands["hub"] = serveHub }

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
