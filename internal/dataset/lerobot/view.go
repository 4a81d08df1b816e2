package lerobot

import (
	"cmp"
	"context"
	"image"
	"math"
	"path/filepath"
	"slices"

	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

// A View is where one camera's frames of an episode lie.
type View struct {
	File string // inside the data set
	// Pictures says that File is a table, and no video.
	Pictures bool
	// Start and End are seconds in a video. An End of 0 is the video's.
	Start, End float64
	// Rate is a video's own frame rate, if the view has been checked.
	Rate float64
}

// Table returns the file that has an episode's rows.
func (d *DataSet) Table(e Episode) string { return fill(d.DataPath, e.rows.fields(e, "")) }

// fields has the names that versions 2 and 3 give the parts of a path, and those of NVIDIA's examples.
func (p place) fields(e Episode, camera string) map[string]any {
	return map[string]any{
		"video_key": camera, "episode_index": e.Index,
		"chunk_index": p.chunk, "episode_chunk": p.chunk, "file_index": p.file, "episode_file": p.file,
	}
}

// View returns what the table of episodes says of a camera. An episode ends at its length: after a
// recording was done again, LeRobot can leave the discarded take behind it, inside its times.
func (d *DataSet) View(e Episode, camera string) (View, error) {
	at, p := slices.Index(d.videos, camera), e.rows
	if at >= 0 && e.videos != nil {
		p = e.videos[at]
	}
	v := View{File: fill(d.VideoPath, p.fields(e, camera)), Start: p.start, End: p.end}
	if at < 0 {
		v = View{File: d.Table(e), Pictures: true}
	}
	timed, seconds := !v.Pictures && e.videos != nil, float64(e.Length)/d.FPS
	switch spare := (v.End - v.Start - seconds) * d.FPS; {
	case !filepath.IsLocal(v.File) || timed && !(v.Start >= 0 && v.End > v.Start && v.End < 1e7):
		return v, d.Errorf("puts %s at %q from %g s to %g s, which is no place in it; download it again", e.Name(), v.File, v.Start, v.End)
	case timed && spare < -0.5:
		return v, d.tooShort(e, v, v.End)
	case timed && spare > 0.5 && e.Length > 0:
		v.End = v.Start + seconds
	}
	return v, nil
}

func (d *DataSet) tooShort(e Episode, v View, end float64) error {
	return usage.Errorf("%s has %.0f of the %d frames of %s; download it again, or delete that episode with LeRobot's tools",
		d.path(v.File), max(end-v.Start, 0)*d.FPS, e.Length, e.Name())
}

// A header is what a video says of itself.
type header struct {
	video.Header
	err error
}

// header starts a process only for a video that is not a plain MP4.
func (d *DataSet) header(ctx context.Context, v View) header {
	if h, ok := d.headers.Load(v.File); ok {
		return h.(header)
	}
	var h header
	if !v.Pictures {
		h.Header, _ = video.ReadHeader(d.path(v.File))
	}
	if h.Rate == 0 {
		h.Header, h.err = d.probe(ctx, v)
	}
	if !d.isVersion2() { // whose episodes share their files
		d.headers.Store(v.File, h)
	}
	return h
}

func (d *DataSet) probe(ctx context.Context, v View) (g video.Header, err error) {
	file, _, err := openFile(d.path(v.File))
	if err != nil {
		return g, d.unreadable(v.File, err)
	}
	file.Close()
	if v.Pictures {
		return g, nil
	}
	clip, err := video.Open(ctx, d.path(v.File))
	if err != nil {
		return g, err
	}
	defer clip.Close()
	g.Rate = cmp.Or(clip.Rate(), d.FPS)
	g.Seconds = float64(clip.Len()) / g.Rate
	return g, nil
}

// CheckedView is [DataSet.View], but also looks whether the file is there and is long enough.
func (d *DataSet) CheckedView(ctx context.Context, e Episode, camera string) (View, error) {
	v, err := d.View(e, camera)
	if err != nil {
		return v, err
	}
	h := d.header(ctx, v)
	if v.Rate = h.Rate; h.err != nil || v.Pictures || e.Length == 0 {
		return v, h.err
	}
	end := v.Start + float64(e.Length)/d.FPS
	switch spare := (h.Seconds - end) * math.Min(d.FPS, h.Rate); {
	case spare < -0.5:
		return v, d.tooShort(e, v, h.Seconds)
	case spare > 0.5 && v.End == 0:
		v.End = end
	}
	return v, nil
}

// Size returns the size of a camera's frames in an episode. A video's own header outranks the data set's word.
func (d *DataSet) Size(ctx context.Context, e Episode, camera string) (image.Point, error) {
	v, err := d.View(e, camera)
	if err != nil {
		return image.Point{}, err
	}
	f, _ := d.Features.Find(camera)
	size := cmp.Or(d.header(ctx, v).Size, f.size())
	return size, video.CheckSize(camera+" in "+d.path(InfoPath), size.X, size.Y)
}

// CheckTable returns an error if the file that has an episode's rows is missing.
func (d *DataSet) CheckTable(e Episode) error {
	_, err := d.probe(context.Background(), View{File: d.Table(e), Pictures: true})
	return err
}
