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

// JPEGs returns some frames as the files that a server or a program is shown.
func JPEGs(frames ...*image.NRGBA) [][]byte {
	files := make([][]byte, len(frames))
	for i, frame := range frames {
		var file bytes.Buffer
		// Opaque NRGBA is RGBA, for which image/jpeg has a fast path. Only a side of 65,536 could fail.
		_ = jpeg.Encode(&file, (*image.RGBA)(frame), &jpeg.Options{Quality: 90})
		files[i] = file.Bytes()
	}
	return files
}

// encodeParts returns the content of the user's message.
func encodeParts(ctx context.Context, parts []Part) (content []any, err error) {
	picture := func(frame *image.NRGBA) {
		url := "data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(JPEGs(frame)[0])
		content = append(content, map[string]any{"type": "image_url", "image_url": map[string]any{"url": url}})
	}
	for _, part := range parts {
		switch v := part.Video; {
		case part.Picture != nil:
			picture(part.Picture)
		case v != nil:
			indices := make([]int, min(v.Frames, videoFrames))
			for i := range indices {
				indices[i] = i * (v.Frames - 1) / max(len(indices)-1, 1)
			}
			err = v.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
				picture(imaging.Fit(frame, videoSide, videoSide, imaging.Linear))
				return nil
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
