package report

import (
	"bytes"
	"context"
	"encoding/base64"
	"html/template"
	"image"
	"image/jpeg"
	"runtime"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

const (
	thumbnailWidth, thumbnailHeight = 256, 144

	maxThumbnails = 10_000 // under 100 MB of page
	maxReaders    = 8
)

func addThumbnails(ctx context.Context, cards []*card) {
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	for _, c := range cards {
		readers.Go(func() error {
			if ctx.Err() == nil {
				c.Thumbnail = thumbnail(ctx, c.Output)
			}
			return nil
		})
	}
	_ = readers.Wait()
}

// thumbnail shows an output's last frame, since a clip's first is only its input.
// It is empty if the output cannot be read, which the page then says.
func thumbnail(ctx context.Context, output string) template.URL {
	var file bytes.Buffer
	err := video.Tail(ctx, output, 1, 0, func(frame *image.NRGBA) error {
		return jpeg.Encode(&file, resize.Within(frame, thumbnailWidth, thumbnailHeight), &jpeg.Options{Quality: 70})
	})
	if err != nil {
		return ""
	}
	return template.URL("data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(file.Bytes()))
}
