package episode

import (
	"bytes"
	"fmt"
	"image"
	"path/filepath"
	"testing"

	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/video"
	"cosmos/internal/video/ffmpeg"
)

// DROID's view is 640x540, with the wrist's camera above the two others.
func TestTilesLieAsInNVIDIAsData(t *testing.T) {
	got := fmt.Sprint(tileOrder([]string{"left", "right", "wrist"}), layOut(image.Pt(640, 360), 3), tileOrder([]string{"wrist", "top"}), layOut(image.Pt(62, 64), 2))
	if want := "[wrist left right] [(0,0)-(640,360) (0,360)-(320,540) (320,360)-(640,540)] [top wrist] [(0,0)-(64,64) (64,0)-(128,64)]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestATiledViewKeepsItsFramesAndItsDepths(t *testing.T) {
	if err := ffmpeg.Find("ffmpeg", "this test reads videos"); err != nil {
		t.Skip(err)
	}
	ctx, folder := t.Context(), t.TempDir()
	e := walk(t, fixtures+"v3.0", Options{Tile: true})[1]
	tile := func(name string, selections ...video.Selection) *video.Clip {
		path := filepath.Join(folder, name)
		if err := e.WriteTiled(ctx, path, selections, lerobot.Lossless); err != nil {
			t.Fatal(err)
		}
		clip, err := video.Open(ctx, path)
		if err != nil || clip.Len() != 20 {
			t.Fatal(clip, err)
		}
		t.Cleanup(func() { clip.Close() })
		return clip
	}

	var cameras, depths []video.Selection
	for i, part := range e.Tiles {
		cameras = append(cameras, video.Selection{Path: Path(fixtures+"v3.0", part.File), Start: part.Start, End: part.End, FPS: 30})
		depths = append(depths, video.Selection{Path: filepath.Join(folder, fmt.Sprint(i, ".mkv")), FPS: 30})
		millimetres := bytes.Repeat([]byte{byte(i + 1), 7}, 20*8*8)
		if err := lerobot.Encode(ctx, depths[i].Path, image.Pt(8, 8), 30, lerobot.Deep, func(add func([]byte) error) error { return add(millimetres) }); err != nil {
			t.Fatal(err)
		}
	}
	err := tile("colour.mkv", cameras...).Read(ctx, []int{19}, func(_ int, frame *image.NRGBA) error {
		if front, wrist := frame.NRGBAAt(63, 0), frame.NRGBAAt(64, 0); front.G < 19*8-3 || front.G > 19*8+3 || front.B > 5 || wrist.B < 195 {
			return fmt.Errorf("the last frame has %v and %v", front, wrist)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	err = tile("depth.mkv", depths...).ReadGrey(ctx, []int{19}, func(_ int, frame *image.Gray16) error {
		if left, right := frame.Gray16At(63, 0).Y, frame.Gray16At(64, 0).Y; left != 263 || right != 519 {
			return fmt.Errorf("the depths are %d and %d", left, right)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}
