package job

import (
	"cmp"
	"context"
	"image"

	"cosmos/internal/settings"
	"cosmos/internal/video"
	"cosmos/internal/video/output"
)

// maxSheetPictures bounds the cells of a [Sheet]. Of more pictures, it shows evenly spaced ones.
const maxSheetPictures = 100

// A Sheet is the one contact sheet of all the pictures that a request makes.
type Sheet struct {
	job      Job // has only the sheet for its outputs
	pictures []string
}

// SplitSheet takes the contact sheet out of a request for pictures, and checks that it may be written.
// The sheet is nil if there is none, or if each job has its own, as clips do.
func SplitSheet(s settings.Settings, reads ...File) (settings.Settings, *Sheet, error) {
	if s.Task != settings.Txt2Img || s.ContactSheet == "" {
		return s, nil, nil
	}
	j := Job{Settings: s, Reads: reads}
	j.Output, j.SaveLatents, j.ContactSheet, j.PreviewFile = "", "", inside(s.OutputDir, s.ContactSheet), ""
	s.ContactSheet = ""
	for other := range Expand(s) {
		j.Reads = append(j.Reads, other.Paths(settings.Output)...)
	}
	return s, &Sheet{job: j}, cmp.Or(output.CheckSheet(j.ContactSheet), j.checkReplacing())
}

// Add notes a finished picture. A nil sheet ignores it.
func (s *Sheet) Add(path string) {
	if s != nil {
		s.pictures = append(s.pictures, path)
	}
}

// WriteSheet publishes a sheet, with the first picture's settings. A nil sheet does nothing.
func (e *Engine) WriteSheet(ctx context.Context, s *Sheet) error {
	if s == nil {
		return nil
	}
	record, err := Record(s.pictures[0])
	if err = cmp.Or(err, s.job.checkReplacing()); err != nil {
		return err
	}
	if err := e.env.archive.makeWay(s.job, File{Key: "contact-sheet", Path: s.job.ContactSheet}); err != nil {
		return err
	}
	cells := min(len(s.pictures), maxSheetPictures)
	return writeSheet(ctx, s.job.ContactSheet, record, cells, func(i int, add func(*image.NRGBA) error) error {
		return video.Tail(ctx, s.pictures[i*(len(s.pictures)-1)/max(cells-1, 1)], 1, 0, add)
	})
}

// writeSheet publishes a sheet of so many cells. fill adds each one's picture.
func writeSheet(ctx context.Context, path string, record []byte, cells int, fill func(cell int, add func(*image.NRGBA) error) error) error {
	w, err := output.ContactSheet(ctx, path, output.Options{Frames: cells, Cells: cells, Settings: record})
	if err != nil {
		return err
	}
	defer w.Abort()
	for i := range cells {
		if err := fill(i, w.Add); err != nil {
			return err
		}
	}
	_, err = w.Commit()
	return err
}

// CheckPreview refuses a preview that could not be written, or that would publish what the guard has not seen.
func (e Environment) CheckPreview(s settings.Settings) error {
	switch {
	case s.PreviewFile == "":
		return nil
	case e.Guard != nil:
		return s.Errorf("preview", "would show pictures before the guard has passed them; remove it")
	case !output.IsStill(s.PreviewFile):
		return s.Errorf("preview", "%s is one picture; end its name in .png or .jpg", s.PreviewFile)
	}
	return output.CheckSheet(First(s).PreviewFile)
}

// previewer returns the function that rewrites a job's preview, or nil if it has none.
func (f *files) previewer(e Environment) func([]*image.NRGBA) error {
	if f.job.PreviewFile == "" || e.Guard != nil {
		return nil
	}
	return func(frames []*image.NRGBA) error {
		record, err := f.job.Record(f.provenance)
		if err = cmp.Or(err, f.makeWay("preview")); err != nil {
			return err
		}
		return writeSheet(f.ctx, f.job.PreviewFile, record, len(frames), func(i int, add func(*image.NRGBA) error) error { return add(frames[i]) })
	}
}
