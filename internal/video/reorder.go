package video

import (
	"fmt"
	"image"
	"os"
)

// A reorderBuffer holds frames that were decoded before their turn. They lie in a temporary file,
// so that reading a clip backwards takes one pass and no more memory than reading it forwards.
type reorderBuffer struct {
	file   *os.File
	end    int64
	places map[int]place
}

type place struct {
	offset int64
	bounds image.Rectangle
}

func (s *reorderBuffer) put(index int, frame *image.NRGBA) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "cosmos-frames-"); err != nil {
			return fmt.Errorf("reordering frames: %w", err)
		}
		_ = os.Remove(s.file.Name()) // It lasts until it is closed.
		s.places = map[int]place{}
	}
	if _, err := s.file.WriteAt(frame.Pix, s.end); err != nil {
		return fmt.Errorf("reordering frames: %w; set TMPDIR to a larger disk", err)
	}
	s.places[index] = place{s.end, frame.Rect}
	s.end += int64(len(frame.Pix))
	return nil
}

func (s *reorderBuffer) get(index int) (*image.NRGBA, error) {
	frame := image.NewNRGBA(s.places[index].bounds)
	_, err := s.file.ReadAt(frame.Pix, s.places[index].offset)
	return frame, err
}

func (s *reorderBuffer) close() {
	if s.file != nil {
		s.file.Close()
	}
}
