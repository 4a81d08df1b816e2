package dataset

import (
	"context"
	"errors"
	"fmt"
	"image"

	"cosmos/internal/batch"
	"cosmos/internal/job/ledger"
	"cosmos/internal/video"
)

// verify reads all of a finished clip and of its actions, and says what is wrong with them.
// It goes by the digests that were taken when the clip was made, and decodes a clip that has none.
func (s *Set) verify(ctx context.Context, c *Clip) error {
	var want ledger.Digests
	if c.result.Stamp == c.made.stamp {
		want = c.result.Digests
	}
	if path := c.described().Actions; path != "" {
		if got, err := batch.DigestActions(path); err != nil {
			return fmt.Errorf("its actions cannot be read: %w", err)
		} else if want.Actions != "" && got != want.Actions {
			return fmt.Errorf("its actions in %s have changed since it was made", path)
		}
	}
	if want.File == "" {
		return decodeAll(ctx, s.Path(c.Name))
	}
	got, err := ledger.DigestFile(s.Path(c.Name))
	if err == nil && got != want.File {
		err = errors.New("its bytes have changed since it was made")
	}
	return err
}

func decodeAll(ctx context.Context, path string) error {
	clip, err := video.Open(ctx, path)
	if err != nil {
		return err
	}
	defer clip.Close()
	frames, err := clip.All()
	if err != nil {
		return err
	}
	return clip.Read(ctx, frames, func(int, *image.NRGBA) error { return nil })
}
