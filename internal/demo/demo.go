// Package demo holds a miniature of Cosmos-Predict2, trained by tools/demo on coloured shapes.
package demo

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
)

// In the repository, model/video2world links to the parts that it shares. Links are not embedded.
//
//go:embed model
var files embed.FS

// Unpack writes the model in the published layout to a new temporary folder, from which it is loaded
// as any other is. The caller must call remove, and may do so as soon as the files are open.
func Unpack() (folder string, remove func(), err error) {
	root, err := os.MkdirTemp("", "cosmos-demo-")
	if err == nil {
		folder, err = filepath.Join(root, "model"), os.CopyFS(root, files)
	}
	for _, part := range []string{"scheduler", "text_encoder", "tokenizer", "vae"} {
		if err == nil {
			err = os.Symlink(filepath.Join("../txt2img", part), filepath.Join(folder, "video2world", part))
		}
	}
	remove = func() { _ = os.RemoveAll(root) }
	if err != nil {
		remove()
		err = fmt.Errorf("unpacking the demo model: %w; set TMPDIR to a folder with 10 MB free", err)
	}
	return folder, remove, err
}
