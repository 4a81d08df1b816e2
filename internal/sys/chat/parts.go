package chat

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	"image/jpeg"

	"github.com/disintegration/imaging"
)

// A server is shown a video as so many pictures, of at most this side.
const videoFrames, videoSide = 8, 512

// encodeParts returns the content of the user's message.
func encodeParts(ctx context.Context, parts []Part) (content []any, err error) {
	picture := func(frame *image.NRGBA) error {
		var file bytes.Buffer
		err := jpeg.Encode(&file, (*image.RGBA)(frame), &jpeg.Options{Quality: 90}) // opaque NRGBA is RGBA, for which it has a fast path
		url := "data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(file.Bytes())
		content = append(content, map[string]any{"type": "image_url", "image_url": map[string]any{"url": url}})
		return err
	}
	for _, part := range parts {
		switch v := part.Video; {
		case part.Picture != nil:
			err = picture(part.Picture)
		case v != nil:
			indices := make([]int, min(v.Frames, videoFrames))
			for i := range indices {
				indices[i] = i * (v.Frames - 1) / max(len(indices)-1, 1)
			}
			err = v.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
				return picture(imaging.Fit(frame, videoSide, videoSide, imaging.Linear))
			})
		default:
			content = append(content, textPart(part.Text))
		}
		if err != nil {
			return nil, err
		}
	}
	return content, nil
}

func textPart(text string) any { return map[string]any{"type": "text", "text": text} }
