package output

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"path/filepath"
	"strings"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/resize"
)

const (
	sheetCells = 12
	cellSide   = 480 // the longer one, at most
	sheetGap   = 4
)

// CheckSheet is [Check] for a contact sheet.
func CheckSheet(path string) error {
	if _, err := sheetFormat(path); err != nil {
		return err
	}
	return atomicfile.Check(path)
}

func sheetFormat(path string) (format, error) {
	f := formats[strings.ToLower(filepath.Ext(path))]
	if !f.still {
		return f, usage.Errorf("the contact sheet %q is one picture; end its name in one of %s", path, extensions(true))
	}
	return f, nil
}

// ContactSheet starts one PNG or JPEG that shows up to opt.Cells evenly spaced frames, the
// first and the last among them, in reading order. Exactly opt.Frames must be added.
func ContactSheet(ctx context.Context, path string, opt Options) (Writer, error) {
	f, err := sheetFormat(path)
	if err != nil {
		return nil, err
	}
	if opt.Frames < 1 {
		return nil, fmt.Errorf("the contact sheet %s needs the number of frames", path)
	}
	open := func(ctx context.Context, draft *atomicfile.Draft, opt Options) (encoder, error) {
		picture, err := f.open(ctx, draft, opt)
		return &sheet{encoder: picture, frames: opt.Frames, cells: min(opt.Frames, cmp.Or(opt.Cells, sheetCells))}, err
	}
	return createFile(ctx, path, format{open: open}, opt)
}

// sheet draws the frames that it wants on a canvas, which is all that it keeps.
type sheet struct {
	encoder       // of the canvas
	frames, cells int

	added, drawn int
	columns      int
	cell         image.Point
	canvas       *image.NRGBA
}

func (s *sheet) add(frame *image.NRGBA) error {
	if s.canvas == nil {
		s.layOut(frame.Rect.Size())
	}
	if s.drawn < s.cells && s.added == s.drawn*(s.frames-1)/max(s.cells-1, 1) {
		corner := s.corner(s.drawn%s.columns, s.drawn/s.columns)
		small := resize.Stretch(frame, s.cell.X, s.cell.Y)
		draw.Draw(s.canvas, small.Rect.Add(corner), small, image.Point{}, draw.Src)
		s.drawn++
	}
	s.added++
	return nil
}

func (s *sheet) layOut(size image.Point) {
	s.cell = size
	if long := max(size.X, size.Y); long > cellSide {
		s.cell = image.Pt(max(1, (size.X*cellSide+long/2)/long), max(1, (size.Y*cellSide+long/2)/long))
	}
	s.columns = int(math.Ceil(math.Sqrt(float64(s.cells))))
	s.canvas = image.NewNRGBA(image.Rectangle{Max: s.corner(s.columns, (s.cells+s.columns-1)/s.columns)})
	draw.Draw(s.canvas, s.canvas.Rect, image.NewUniform(color.Gray{Y: 32}), image.Point{}, draw.Src)
}

func (s *sheet) corner(column, row int) image.Point {
	return image.Pt(sheetGap+column*(s.cell.X+sheetGap), sheetGap+row*(s.cell.Y+sheetGap))
}

func (s *sheet) finish() error {
	if s.added != s.frames {
		return fmt.Errorf("the contact sheet was laid out for %d frames, but got %d", s.frames, s.added)
	}
	if err := s.encoder.add(s.canvas); err != nil {
		return err
	}
	return s.encoder.finish()
}
