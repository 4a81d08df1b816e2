package lerobot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/disintegration/imaging"
	"golang.org/x/sync/errgroup"

	"cosmos/internal/sys/cores"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// A Clip is the frames that a camera of a new episode shows.
type Clip struct {
	video.Selection
	// Tile is the camera's part of a tiled view, and View is the whole of that. Both are empty for any other clip.
	Tile, View image.Rectangle
	// Copy writes the whole file, if that begins with the frames and has them at steps of exactly 1/FPS. It may be nil.
	Copy func(io.Writer) error
}

// A camera is one of the new data set's.
type camera struct {
	Feature
	size   image.Point
	levels *histogram
	// stored has the source's statistics of a depth camera that is copied, whose values are not levels of colour.
	stored map[string]json.RawMessage
}

// findCameras gives each the size that it has in the first item's source. One that any item redraws is a video in all.
func findCameras(ctx context.Context, items []Item) (cameras []camera, err error) {
	set := items[0].Set
	for _, f := range set.Features {
		if !f.IsCamera() {
			continue
		}
		c := camera{Feature: f, size: f.size(), levels: new(histogram)}
		if set.hasTables() {
			if c.size, err = set.Size(ctx, items[0].Episode, f.Key); err != nil {
				return nil, err
			}
		}
		redrawn := slices.ContainsFunc(items, func(item Item) bool { _, ok := item.Clips[f.Key]; return ok })
		if names, _ := f.Names.([]any); c.size != f.size() || len(f.Shape) != 3 || len(names) != 3 || redrawn && !slices.Contains(f.Shape, 3) {
			c.Shape, c.Names = []int{c.size.Y, c.size.X, 3}, []string{"height", "width", "channels"}
		}
		if redrawn {
			c.Type, c.VideoInfo, c.Info = videoType, nil, map[string]any{
				"video.height": c.size.Y, "video.width": c.size.X, "video.codec": "h264", "video.pix_fmt": pixelFormat(c.size),
				"video.is_depth_map": false, "video.fps": set.FPS, "video.channels": 3, "has_audio": false,
			}
		} else if f.IsDepth() {
			c.stored = set.storedStats(f.Key)
		}
		cameras = append(cameras, c)
	}
	return cameras, nil
}

// A shot is one camera's video of a new episode.
type shot struct {
	camera
	Item
	path string
}

// A filmed is a video that has been written, with its levels.
type filmed struct {
	path   string
	levels *histogram
}

// addCameras writes the videos of the next items, which have one source episode. It returns the levels of each camera of each.
func (w *writer) addCameras(ctx context.Context, items []Item, source columns) ([][]*histogram, error) {
	type part struct {
		camera       string
		from, length int
	}
	copied, levels := map[part]func() (filmed, error){}, make([][]*histogram, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(cores.Allowed, 4)) // each is an ffmpeg with threads and frames of its own
	for i, item := range items {
		levels[i] = make([]*histogram, len(w.cameras))
		for k, c := range w.cameras {
			s := shot{c, item, w.path(nthPlace(w.count+i).path(videoPath, c.Key))}
			if !filepath.IsLocal(c.Key) {
				return nil, cmp.Or(group.Wait(), item.Set.Errorf("has a camera called %.80q, which cannot name a folder; rename it", c.Key))
			} else if c.Type == pictureType { // its video is only for the statistics
				s.path = w.path(fmt.Sprintf(".pictures-%d-%d", i, k))
			}
			clip, redrawn := item.Clips[c.Key]
			film, key := func() (filmed, error) { return s.fromClip(ctx, clip) }, part{c.Key, item.From, item.Length}
			if !redrawn && copied[key] == nil {
				copied[key] = sync.OnceValues(func() (filmed, error) { return s.fromSource(ctx, source) })
			}
			if !redrawn {
				film = copied[key]
			}
			group.Go(func() error {
				if err := os.MkdirAll(filepath.Dir(s.path), 0o777); err != nil {
					return err
				}
				made, err := film()
				if levels[i][k] = made.levels; err == nil && made.path != s.path && c.Type == videoType {
					err = copyFile(made.path, s.path)
				}
				return err
			})
		}
	}
	return levels, group.Wait()
}

// fromClip copies a clip that has the camera's size, and otherwise encodes it again.
func (s shot) fromClip(ctx context.Context, clip Clip) (filmed, error) {
	var err error
	if header, _ := video.ReadHeader(clip.Path); clip.Copy != nil && clip.Tile.Empty() && header.Size == s.size && header.Rate > 0 {
		err = create(s.path, clip.Copy)
	} else {
		err = s.encode(ctx, clip)
	}
	if err != nil {
		return filmed{}, err
	}
	return s.check(ctx, clip.Path)
}

// check decodes the shot's video, which came from a file, and counts its levels.
func (s shot) check(ctx context.Context, from string) (filmed, error) {
	levels, frames, err := measure(ctx, s.path, s.size, s.Set.FPS, s.Length)
	if err == nil && frames < s.Length {
		err = fmt.Errorf("it has %d of the episode's %d frames", frames, s.Length)
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s cannot be exported: %w", from, err)
	}
	return filmed{s.path, levels}, err
}

// fromSource copies a camera that was not redrawn. It encodes a video again only if the frames do not begin at a keyframe.
func (s shot) fromSource(ctx context.Context, source columns) (filmed, error) {
	view, err := s.Set.View(s.Episode, s.Key)
	if err != nil {
		return filmed{}, err
	} else if view.Pictures {
		return s.fromPictures(ctx, source.find(s.Key))
	}
	file, start := s.Set.path(view.File), view.Start+float64(s.From)/s.Set.FPS
	header := s.Set.header(ctx, view)
	if header.err != nil {
		return filmed{}, header.err
	}
	if whole := start == 0 && math.Round(header.Seconds*s.Set.FPS) == float64(s.Length); whole && header.Size == s.size {
		if err := copyFile(file, s.path); err != nil {
			return filmed{}, err
		}
		return s.check(ctx, file)
	}
	if cut(ctx, file, start, s.Length, s.path) {
		if levels, frames, err := measure(ctx, s.path, s.size, s.Set.FPS, s.Length); err == nil && frames == s.Length {
			return filmed{s.path, levels}, nil
		}
	}
	if s.IsDepth() {
		return filmed{}, cmp.Or(ctx.Err(), s.Set.Errorf("has no keyframe of %s at %g s of %s, and depth cannot be encoded again; restyle whole episodes", s.Key, start, view.File))
	}
	return s.fromClip(ctx, Clip{Selection: video.Selection{Path: file, Start: start, FPS: s.Set.FPS, Resample: true, FromStart: true}})
}

// fromPictures leaves the pictures in their table, unless the camera has become a video.
func (s shot) fromPictures(ctx context.Context, pictures column) (filmed, error) {
	if pictures.node == nil {
		return filmed{}, s.Set.unreadable(s.Set.Table(s.Episode), fmt.Errorf("it has no column %q", s.Key))
	}
	lossless := s
	lossless.path += ".mkv"
	defer os.Remove(lossless.path)
	if err := s.Set.writePictures(ctx, s.Episode, pictures.slice(s.From, s.Length), lossless.path); err != nil {
		return filmed{}, err
	}
	if s.Type == pictureType {
		return lossless.check(ctx, s.Key+" in "+s.Set.path(s.Set.Table(s.Episode)))
	}
	return s.fromClip(ctx, Clip{Selection: video.Selection{Path: lossless.path, FPS: s.Set.FPS}})
}

func (s shot) encode(ctx context.Context, clip Clip) error {
	sequence, err := clip.Open(ctx)
	if err != nil {
		return err
	}
	defer sequence.Close()
	if sequence.Len() < s.Length {
		return fmt.Errorf("%s cannot be exported: it has %d of the episode's %d frames", clip.Path, sequence.Len(), s.Length)
	}
	return Encode(ctx, s.path, s.size, s.Set.FPS, Training, func(add func([]byte) error) error {
		return sequence.Read(ctx, sequence.Indices(0, s.Length), func(_ int, frame *image.NRGBA) error {
			if !clip.Tile.Empty() {
				scaled := func(p image.Point) image.Point {
					return image.Pt(p.X*frame.Rect.Dx()/clip.View.Dx(), p.Y*frame.Rect.Dy()/clip.View.Dy())
				}
				frame = imaging.Crop(frame, image.Rectangle{scaled(clip.Tile.Min), scaled(clip.Tile.Max)})
			}
			return add(resize.Stretch(frame, s.size.X, s.size.Y).Pix[:4*s.size.X*s.size.Y])
		})
	})
}
