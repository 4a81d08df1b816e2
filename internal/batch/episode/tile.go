package episode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"iter"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// TiledCamera is the name of a view of several cameras.
const TiledCamera = "tiled"

// A Tile is one camera's part of a tiled view.
type Tile struct {
	Episode
	Place image.Rectangle
}

// TiledID returns the id of the tiled view of an episode's cameras.
func (e Episode) TiledID() string { return e.Name + "/" + TiledCamera }

// tileOrder puts cameras where NVIDIA's training data has them. Of two, the wrist's is on the right, as in
// LIBERO. Of more, the one that is unlike the others comes first: DROID's wrist camera, or AgiBot's head.
func tileOrder(cameras []string) []string {
	var onArm, others []string
	for _, camera := range cameras {
		if name := strings.ToLower(camera); strings.Contains(name, "wrist") || strings.Contains(name, "hand") {
			onArm = append(onArm, camera)
		} else {
			others = append(others, camera)
		}
	}
	if len(onArm) == 1 && len(others) > 1 {
		return append(onArm, others...)
	}
	return append(others, onArm...)
}

// layOut places two cameras side by side. Of more, the first is on top, and the others are below it in pairs, at
// half its size. Reference: concat_view in cosmos-framework's data sets. Every side is even, as H.264 needs.
func layOut(first image.Point, cameras int) []image.Rectangle {
	half := image.Pt((first.X+3)/4*2, (first.Y+3)/4*2)
	whole := image.Rectangle{Max: half.Mul(2)}
	if cameras == 2 {
		return []image.Rectangle{whole, whole.Add(image.Pt(whole.Dx(), 0))}
	}
	places := []image.Rectangle{whole}
	for i := range cameras - 1 {
		places = append(places, image.Rectangle{Max: half}.Add(image.Pt(i%2*half.X, (2+i/2)*half.Y)))
	}
	return places
}

// tiled returns one episode of several cameras' views.
func tiled(ctx context.Context, views []Episode) Episode {
	e := views[0]
	size, err := e.Set.Size(ctx, e.Row, e.Camera)
	for i, place := range layOut(size, len(views)) {
		e.Tiles, e.Err = append(e.Tiles, Tile{views[i], place}), cmp.Or(e.Err, views[i].Err)
	}
	e.ID, e.Camera, e.Err = e.TiledID(), TiledCamera, cmp.Or(e.Err, err)
	return e
}

// Size returns that of the frames of a data set's episode, or zero if it is not known.
func (e Episode) Size(ctx context.Context) image.Point {
	if e.Tiles == nil {
		size, _ := e.Set.Size(ctx, e.Row, e.Camera)
		return size
	}
	var bounds image.Rectangle
	for _, tile := range e.Tiles {
		bounds = bounds.Union(tile.Place)
	}
	return bounds.Size()
}

// WriteTiled writes a video in which each of the episode's tiles shows the frames of its selection. A picture stays on show.
func (e Episode) WriteTiled(ctx context.Context, path string, selections []video.Selection, quality lerobot.Quality) error {
	bounds := image.Rectangle{Max: e.Size(ctx)}
	sequences, length := make([]*video.Sequence, len(selections)), e.Row.Length
	for i, selection := range selections {
		sequence, err := selection.Open(ctx)
		if err != nil {
			return err
		}
		defer sequence.Close()
		sequences[i], length = sequence, cmp.Or(length, sequence.Len())
		if sequence.Len() < length && (sequence.Len() > 1 || sequence.Timed()) {
			return fmt.Errorf("%s has %d of the %d frames of %s; give a longer one", selection.Path, sequence.Len(), length, e.Name)
		}
	}
	colours, depths := image.NewNRGBA(bounds), image.NewGray16(bounds)
	pix := colours.Pix
	if quality == lerobot.Lossless && slices.ContainsFunc(sequences, (*video.Sequence).DeepGrey) { // depth keeps its units
		quality, pix = lerobot.Deep, depths.Pix
	}
	return lerobot.Encode(ctx, path, bounds.Size(), e.Set.FPS, quality, func(add func([]byte) error) error {
		next := make([]func() (image.Image, error, bool), len(sequences))
		for i, sequence := range sequences {
			var stop func()
			next[i], stop = iter.Pull2(frames(ctx, sequence, length, quality == lerobot.Deep))
			defer stop()
		}
		for range length {
			for i, tile := range e.Tiles {
				frame, err, _ := next[i]()
				if err != nil {
					return err
				}
				switch frame := frame.(type) {
				case *image.NRGBA:
					draw.Draw(colours, tile.Place, resize.Stretch(frame, tile.Place.Dx(), tile.Place.Dy()), image.Point{}, draw.Src)
				case *image.Gray16: // a blend of two distances is neither
					draw.NearestNeighbor.Scale(depths, tile.Place, frame, frame.Rect, draw.Src, nil)
				}
			}
			if err := add(pix); err != nil {
				return err
			}
		}
		return nil
	})
}

// frames yields up to n of a sequence's first frames, in colour or in deep grey.
func frames(ctx context.Context, sequence *video.Sequence, n int, deep bool) iter.Seq2[image.Image, error] {
	stopped, indices := errors.New("no more frames are wanted"), sequence.Indices(0, min(n, sequence.Len()))
	return func(yield func(image.Image, error) bool) {
		give := func(frame image.Image) error {
			if !yield(frame, nil) {
				return stopped
			}
			return nil
		}
		var err error
		if deep {
			err = sequence.ReadGrey(ctx, indices, func(_ int, frame *image.Gray16) error { return give(frame) })
		} else {
			err = sequence.Read(ctx, indices, func(_ int, frame *image.NRGBA) error { return give(frame) })
		}
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}
