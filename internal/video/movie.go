package video

import (
	"context"

	"cosmos/internal/usage"
)

func openMovie(_ context.Context, f file, _ func(*Clip) bool) (*Clip, error) {
	return nil, usage.Errorf("%s is not a PNG, JPEG, GIF, WebP, BMP or TIFF picture", f.name)
}
