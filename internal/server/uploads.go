package server

import (
	"context"
	"fmt"
	"image"
	"io"
	"path/filepath"

	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video"
)

// maxUploadPixels admits 8K video and a 64-megapixel photograph.
const maxUploadPixels = 1 << 26

// settleInput refuses an upload whose frames are too large, finds whether the input is a picture or a clip, and makes a file of any actions.
func (req *request) settleInput(ctx context.Context, dir string) error {
	if req.has(actionField) {
		err := atomicfile.Write(filepath.Join(dir, givenActions), func(w io.Writer) error {
			_, err := io.WriteString(w, req.Fields[actionField])
			return err
		})
		if err != nil {
			return err
		}
		req.Fields[actionField] = ""
	}
	sizes := map[string]image.Point{}
	for _, f := range fields {
		if !f.upload || !req.has(f.name) {
			continue
		}
		size, err := video.Selection{Path: filepath.Join(dir, f.name), FPS: 1, MaxPixels: maxUploadPixels}.Size(ctx)
		if err != nil {
			return err
		}
		sizes[f.name] = size
	}
	if !req.has(inputField) {
		return nil
	}
	input, err := video.Open(ctx, filepath.Join(dir, inputField))
	if err != nil {
		return err
	}
	defer input.Close()
	req.InputIsClip = input.Len() > 1
	// NVIDIA's clients give an action's input's own size. If it cannot be the canvas, or image_size says what is, it means nothing.
	size := sizes[inputField]
	isCanvas := !req.has(imageSizeField) && size.X%settings.SideUnit == 0 && size.Y%settings.SideUnit == 0 && max(size.X, size.Y) <= maxSide
	if req.task() == settings.Action && !isCanvas && req.Fields["size"] == fmt.Sprintf("%dx%d", size.X, size.Y) {
		delete(req.Fields, "size")
	}
	return nil
}
