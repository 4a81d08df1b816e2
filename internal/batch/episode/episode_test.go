package episode

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/video"
	"cosmos/internal/video/ffmpeg"
)

const fixtures = "../../../testdata/lerobot/"

func walk(t *testing.T, root string, opt Options) (all []Episode) {
	t.Helper()
	if err := Walk(t.Context(), root, opt, func(e Episode) error { all = append(all, e); return nil }); err != nil {
		t.Fatal(err)
	}
	return all
}

func write(t *testing.T, root, name, text string) {
	t.Helper()
	path := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestIDsAndCaptions(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{" a.png", "a.png", "a.MP4", "b\n.c.jpg", "._a.png", "a.json", "old/.cosmos-ledger/locks", "old/x.mp4"} {
		write(t, root, name, "")
	}
	write(t, root, "a.txt", "\xff\xfeh\x00i\x00")
	var got []string
	for _, e := range walk(t, root, Options{Outputs: root + "/out"}) {
		got = append(got, fmt.Sprintf("%s %t %s", e.ID, e.Picture, e.Caption))
	}
	if want := []string{"%20a_png true ", "a_MP4 false hi", "a_png true hi", "b%0A.c_jpg true ", "old/x_mp4 false "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Each frame of the fixtures has its episode in red, its own number in green and its camera in blue.
func TestLeRobotEpisodesHoldTheirOwnFrames(t *testing.T) {
	if err := ffmpeg.Find("ffmpeg", "this test reads videos"); err != nil {
		t.Skip(err)
	}
	captions, lengths := []string{"a red circle moving left", "a blue square moving up", "a green circle; moving right"}, []int{12, 20, 16}
	for _, version := range []string{"v2.1", "v3.0"} {
		episodes := walk(t, fixtures+version, Options{Cameras: []string{"wrist"}})
		if len(episodes) != len(lengths) {
			t.Fatalf("%s has %d episodes", version, len(episodes))
		}
		for i, e := range episodes {
			frames, err := video.Selection{Path: Path(fixtures+version, e.File), Start: e.Start, End: e.End, FPS: e.Set.FPS}.Open(t.Context())
			if err != nil || e.Caption != captions[i] || frames.Len() != lengths[i] {
				t.Fatalf("%s: %+v (%v)", version, e, err)
			}
			err = frames.Read(t.Context(), frames.Indices(0, frames.Len()), func(n int, frame *image.NRGBA) error {
				if !slices.EqualFunc(frame.Pix[:3], []int{60 * i, 8 * n, 200}, func(got byte, want int) bool { return max(int(got)-want, want-int(got)) < 8 }) {
					return fmt.Errorf("frame %d of %s is %v", n, e.ID, frame.Pix[:3])
				}
				return nil
			})
			if err != nil {
				t.Error(version, err)
			}
		}
	}
}

func TestADamagedDataSetFailsAlone(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, os.DirFS(fixtures)); err != nil {
		t.Fatal(err)
	}
	write(t, root, "v3.0/meta/episodes/chunk-000/file-000.parquet", "version https://git-lfs.github.com/spec/v1")
	all := walk(t, root, Options{})
	if len(all) != 7 || all[5].Err != nil || !strings.Contains(fmt.Sprint(all[6].Err), "file-000.parquet is a Git LFS pointer") {
		t.Errorf("got %+v", all)
	}
}

func TestAnExportBelowTheFolderHoldsNoEpisodes(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"a.mp4", "set/.cosmos-export.json", "set/train/a_mp4.mp4"} {
		write(t, root, name, "")
	}
	for folder, want := range map[string]string{root: "a.mp4", root + "/set": "train/a_mp4.mp4"} {
		if got := walk(t, folder, Options{}); len(got) != 1 || got[0].File != want {
			t.Errorf("%s has %v, want %s alone", folder, got, want)
		}
	}
}
