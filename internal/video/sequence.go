package video

import (
	"context"
	"image"
	"math"
	"math/big"
	"sort"

	"cosmos/internal/sys/usage"
)

// A Selection says which frames of a file or a folder a model sees.
type Selection struct {
	Path string
	// Start and End are seconds from the first frame. A frame at Start is in, and one at End is not. An End of 0 is the video's.
	Start, End float64
	// FPS is the model's frame rate. Frames that have no times, such as a folder's, are taken to have it.
	FPS float64
	// Resample takes the frames nearest to steps of 1/FPS, and not every frame.
	Resample bool
	// FromStart counts those steps on from the first frame, and not back from the last.
	FromStart bool
	// Plain reads as records of format 1 did. It applies no ICC profile and no orientation but EXIF's, does not
	// deinterlace or look for lost frames, and takes each run of digits in a frame's name for a whole number.
	Plain bool
	// MaxPixels, if it is not 0, is a lower limit on a frame's pixels than the package's.
	MaxPixels int
}

func (s Selection) file() file {
	return file{path: s.Path, name: s.Path, plain: s.Plain, maxPixels: s.MaxPixels}
}

// A Sequence is the frames of a [Selection], one for each step.
type Sequence struct {
	*Clip
	selection   Selection
	first, last int // the frames between Start and End
	steps       int
}

// timeSlack allows for containers that round times to milliseconds.
const timeSlack = 0.00051

// Open lists the selection's frames. The caller closes the sequence.
func (s Selection) Open(ctx context.Context) (*Sequence, error) { return s.OpenEnd(ctx, 0) }

// OpenEnd is [Selection.Open] for a caller that reads only the last n steps. It lists no more than the end of
// a long video, so the cost does not grow with the file.
func (s Selection) OpenEnd(ctx context.Context, n int) (*Sequence, error) {
	var enough func(*Clip) bool
	if n > 0 && s.Start == 0 && s.End == 0 && !s.FromStart {
		enough = func(end *Clip) bool { // With one step more than is needed, no earlier frame could be nearer to any of them.
			sequence, err := s.of(end)
			return err == nil && sequence.steps > n
		}
	}
	clip, err := open(ctx, s.file(), enough)
	if err != nil {
		return nil, err
	}
	sequence, err := s.of(clip)
	if err != nil {
		clip.Close()
	}
	return sequence, err
}

func (s Selection) of(clip *Clip) (*Sequence, error) {
	time := clip.Time
	if !clip.Timed() {
		time = func(i int) float64 { return float64(i) / s.FPS }
	}
	before := func(seconds float64) int {
		return sort.Search(clip.count, func(i int) bool { return time(i) >= seconds-timeSlack })
	}
	q := &Sequence{Clip: clip, selection: s, last: clip.count - 1}
	if s.Start > 0 {
		q.first = before(s.Start)
	}
	if s.End > 0 {
		q.last = before(s.End) - 1
	}
	if q.last == clip.count-1 && clip.cut {
		return nil, clip.whole()
	}
	if q.first > q.last {
		return nil, usage.Errorf("%s has no frames between --video-start and --video-end; its last is at %.6g s", clip.name, time(clip.count-1))
	}
	q.steps = q.last - q.first + 1
	if q.resampled() {
		// Containers round times, so a step may land just past the frame at the far end.
		q.steps = 1 + int((time(q.last)-time(q.first)+0.25/max(clip.rate, s.FPS))*s.FPS)
	}
	return q, nil
}

func (q *Sequence) resampled() bool { return q.selection.Resample && q.Timed() }

// Len returns the number of steps.
func (q *Sequence) Len() int { return q.steps }

// Indices returns the clip's frames for n steps from a given one.
func (q *Sequence) Indices(from, n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = q.first + from + i
		if q.resampled() {
			indices[i] = min(max(q.nearest(q.stepTime(from+i)), q.first), q.last)
		}
	}
	return indices
}

func (q *Sequence) stepTime(step int) *big.Rat {
	anchor := q.first
	if !q.selection.FromStart {
		anchor, step = q.last, step-(q.steps-1)
	}
	t := big.NewRat(int64(step), 1)
	t.Quo(t, new(big.Rat).SetFloat64(q.selection.FPS))
	return t.Add(t, q.exactTime(anchor))
}

// WindowIndices is [Sequence.Indices] for a time window. Records of format 1 worked out the times of a
// window's steps in floating point, and the rounding decides between two frames that are equally near.
func (q *Sequence) WindowIndices(from, n int) []int {
	indices := q.Indices(from, n)
	if q.selection.Plain && q.resampled() && !q.selection.FromStart {
		for i := range indices {
			t := math.Max(q.Time(q.last)-float64(q.steps-1-from-i)/q.selection.FPS, 0)
			indices[i] = max(q.nearest(new(big.Rat).SetFloat64(t)), q.first)
		}
	}
	return indices
}

// Place returns where frame i lies in the whole video. If only the end was listed, the index
// counts back from there, and the last frame's is -1.
func (q *Sequence) Place(i int) (index int, seconds float64) {
	if q.skipped > 0 {
		return i - q.count, q.skipped + q.Time(i)
	}
	return i, q.Time(i)
}

// Tail calls each with the last n frames of path, oldest first, or with fewer if there are fewer. If fps is positive
// and the frames have times, it takes those nearest to steps of 1/fps. each may keep a frame but not change it.
func Tail(ctx context.Context, path string, n int, fps float64, each func(*image.NRGBA) error) error {
	q, err := Selection{Path: path, FPS: fps, Resample: fps > 0}.OpenEnd(ctx, n)
	if err != nil {
		return err
	}
	defer q.Close()
	n = min(n, q.steps)
	return q.Read(ctx, q.Indices(q.steps-n, n), func(_ int, frame *image.NRGBA) error { return each(frame) })
}

// Size returns the size of the selection's frames, or of a folder's last. Of a video it reads only the headers.
func (s Selection) Size(ctx context.Context) (size image.Point, err error) {
	f := s.file()
	if head, err := f.head(); err == nil && formatOf(head) == formatOther {
		info, err := f.probe(ctx)
		if err != nil {
			return size, err
		}
		size = info.Streams[0].shownSize()
		return size, f.checkSize(size.X, size.Y)
	}
	q, err := s.Open(ctx)
	if err != nil {
		return size, err
	}
	defer q.Close()
	return q.Size(ctx)
}

// Size is [Selection.Size] for a selection that is open.
func (q *Sequence) Size(ctx context.Context) (size image.Point, err error) {
	if m, ok := q.source.(*movie); ok {
		return m.shownSize(), nil
	}
	err = q.Read(ctx, []int{q.last}, func(_ int, frame *image.NRGBA) error {
		size = frame.Rect.Size()
		return nil
	})
	return size, err
}
