package server

import (
	"context"
	"fmt"
	"image"
	"image/png"
	"io"
	"os"
	"path/filepath"

	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video"
)

const (
	maxUploadPixels = 1 << 26 // 8K video, or a 64-megapixel photograph
	maxMaskedPixels = 1 << 24 // of the uploads of a request with a mask, whose result may have their size
)

// prepareFiles refuses an upload whose frames are too large, finds whether the input is a picture or a clip,
// and gives any actions and any mask the form that a job reads. It returns the size of each upload.
func (req *request) prepareFiles(ctx context.Context, dir string) (sizes map[string]image.Point, err error) {
	if req.has(actionField) {
		err := atomicfile.Write(filepath.Join(dir, givenActions), func(w io.Writer) error {
			_, err := io.WriteString(w, req.Fields[actionField])
			return err
		})
		if err != nil {
			return nil, err
		}
		req.Fields[actionField] = ""
	}
	sizes, maxPixels := map[string]image.Point{}, maxUploadPixels
	if req.has(maskField) {
		maxPixels = maxMaskedPixels
	}
	for _, f := range fields {
		if !f.upload || !req.has(f.name) {
			continue
		}
		size, err := video.Selection{Path: filepath.Join(dir, f.name), FPS: 1, MaxPixels: maxPixels}.Size(ctx)
		if err != nil {
			return nil, err
		}
		sizes[f.name] = size
	}
	if req.has(maskField) {
		if err := convertAlphaMask(filepath.Join(dir, maskField)); err != nil {
			return nil, err
		}
	}
	if !req.has(inputField) {
		return sizes, nil
	}
	input, err := video.Open(ctx, filepath.Join(dir, inputField))
	if err != nil {
		return nil, err
	}
	defer input.Close()
	req.InputIsClip = input.Len() > 1
	// NVIDIA's clients give an action's input's own size. If it cannot be the canvas, or image_size says what is, it means nothing.
	size := sizes[inputField]
	isCanvas := !req.has(imageSizeField) && size.X%settings.SideUnit == 0 && size.Y%settings.SideUnit == 0 && max(size.X, size.Y) <= maxSide
	if req.task() == settings.Action && !isCanvas && req.Fields["size"] == fmt.Sprintf("%dx%d", size.X, size.Y) {
		delete(req.Fields, "size")
	}
	return sizes, nil
}

// convertAlphaMask rewrites one of OpenAI's masks, a PNG that is transparent where it is to be redrawn, as one that is white there.
// It leaves any other file as it is.
func convertAlphaMask(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	picture, err := png.Decode(file)
	if err != nil { // the job's own reader says what is wrong
		return nil
	}
	area := picture.Bounds()
	mask, transparent := image.NewGray(area), false
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			_, _, _, alpha := picture.At(x, y).RGBA()
			mask.Pix[mask.PixOffset(x, y)], transparent = 255-uint8(alpha>>8), transparent || alpha == 0
		}
	}
	if !transparent {
		return nil
	}
	return atomicfile.Write(path, func(w io.Writer) error { return png.Encode(w, mask) })
}
