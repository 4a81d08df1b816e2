package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"cosmos/internal/job/ledger"
)

func export(folder string, e Export) (Exported, error) {
	s, chosen, err := manifest(folder)
	if err != nil {
		return Exported{}, err
	}
	e.Folder, e.Layout = "set", cmp.Or(e.Layout, HuggingFace)
	return s.Export(context.Background(), chosen, e)
}

// captions returns those that a manifest lists, sorted. It panics if a line's file is missing.
func captions(folder string) string {
	var texts []string
	for _, l := range must(decodeLines([]byte(read(folder + "/" + ManifestName)))) {
		must(os.Stat(folder + "/" + l.text("file_name")))
		texts = append(texts, l.text("text"))
	}
	return strings.Join(slices.Sorted(slices.Values(texts)), " ")
}

func wantCaptions(t *testing.T, want string) {
	t.Helper()
	if got := captions("set"); got != want {
		t.Errorf("the export lists %q, want %q", got, want)
	}
}

func wantUntouched(t *testing.T, folder string, e Export, words string) {
	t.Helper()
	before := tree()
	_, err := export(folder, e)
	if wantRefusal(t, err, words); !maps.Equal(before, tree()) {
		t.Error("a refused export changed something")
	}
}

// remake writes a clip again as a batch does, which keeps the earlier file.
func remake(folder, name, prompt string) {
	write(folder+"/.cosmos-replaced/"+prompt+"/"+name, read(folder+"/"+name))
	makeClip(folder+"/"+name, prompt)
}

// forgetDigests leaves the inventory as the first release with exports wrote it.
func forgetDigests() {
	inv := must(Export{Folder: "set", Layout: HuggingFace}.readInventory())
	write("set/"+ledger.ExportName, string(must(json.Marshal(map[string]any{"format": 1, "files": inv.Files}))))
}

// inBothReleases runs a test on an export of this release, and on one of the first.
func inBothReleases(t *testing.T, test func(t *testing.T, age func())) {
	for name, age := range map[string]func(){"now": func() {}, "first": forgetDigests} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			test(t, age)
		})
	}
}

func TestAnExportKeepsOtherFoldersClips(t *testing.T) {
	inBothReleases(t, func(t *testing.T, age func()) {
		makeClip("monday/a.gif", "ma")
		makeClip("monday/b.gif", "mb")
		must(export("monday", Export{}))
		age()
		must(0, os.RemoveAll("monday"))
		makeClip("monday/a.gif", "ta") // the same folder and the same name
		makeClip("monday/c.gif", "tc")
		for range 2 {
			must(export("monday", Export{}))
			wantCaptions(t, "ma mb ta tc")
		}
		write("monday/rejected.txt", "a.gif\nb.gif\n")
		must(export("monday", Export{}))
		wantCaptions(t, "ma mb tc")
		wantUntouched(t, "monday", Export{Validation: 0.5}, "another --layout or --validation")
	})
}

func TestAnExportFollowsItsOwnFolder(t *testing.T) {
	inBothReleases(t, func(t *testing.T, age func()) {
		for _, name := range []string{"remade", "rejected", "deleted", "both", "same"} {
			makeClip("clips/"+name+".gif", name)
		}
		must(export("clips", Export{}))
		age()
		remake("clips", "remade.gif", "new")
		write("clips/rejected.txt", "rejected.gif\n")
		must(0, os.Remove("clips/deleted.gif"))
		must(0, os.Rename("clips", "moved"))
		must(export("moved", Export{}))
		wantCaptions(t, "both deleted new same")
		write("moved/rejected.txt", "rejected.gif\nboth.gif\n")
		must(0, os.Remove("moved/both.gif"))
		must(export("moved", Export{}))
		if wantCaptions(t, "deleted new same"); len(tree()) != 5 {
			t.Errorf("it holds %q", slices.Collect(maps.Keys(tree())))
		}
	})
}

func TestAnExportKeepsTheUsersLines(t *testing.T) {
	inBothReleases(t, func(t *testing.T, age func()) {
		const path = "set/" + ManifestName
		for _, name := range []string{"a", "b", "c"} {
			makeClip("clips/"+name+".gif", name)
		}
		must(export("clips", Export{}))
		age()
		edit(path, `"text":"a"`, `"text": "corrected", "quality": 3`)
		write("set/real.gif", "a recording")
		lines := strings.Split(read(path), "\n")
		edited := "\uFEFF" + lines[0] + "\r\n" + lines[2] + "\r\n" + `{"file_name": "real.gif", "text": "real"}`
		write(path, edited)
		must(export("clips", Export{}))
		makeClip("clips/d.gif", "d")
		for range 2 {
			must(export("clips", Export{}))
			wantCaptions(t, "c corrected d real")
		}
		if !strings.Contains(read(path), `"quality":3`) {
			t.Errorf("the user's column is gone: %s", read(path))
		}
		write("clips/rejected.txt", "a.gif\n")
		wantUntouched(t, "clips", Export{}, "delete that line")
		write("clips/rejected.txt", "")
		remake("clips", "a.gif", "blue")
		wantUntouched(t, "clips", Export{}, "made again since you corrected its caption")
		edit(path, "corrected", "blue")
		must(export("clips", Export{}))
		edit(path, "{", "")
		wantUntouched(t, "clips", Export{}, "line 1")
	})
}

func TestAnExportKeepsTheUsersFiles(t *testing.T) {
	if _, err := exec.LookPath("ffmpeg"); err != nil {
		t.Skip("there is no ffmpeg")
	}
	inBothReleases(t, func(t *testing.T, age func()) {
		makeClip("clips/a.mp4", "a")
		must(export("clips", Export{Layout: NVIDIA}))
		age()
		caption := must(filepath.Glob("set/metas/*"))[0]
		write(caption, "corrected")
		for range 2 {
			if must(export("clips", Export{Layout: NVIDIA})); read(caption) != "corrected" {
				t.Fatal("the caption was put back")
			}
		}
		wantUntouched(t, "clips", Export{}, "has been changed since it was exported")
		write("set/a.mp4", "mine")
		wantUntouched(t, "clips", Export{}, "is not a file that an export wrote")
	})
}

func TestExportsAtOnceTakeTurns(t *testing.T) {
	t.Chdir(t.TempDir())
	var exports sync.WaitGroup
	for _, day := range []string{"mon", "tue", "wed"} {
		makeClip(day+"/a.gif", day)
	}
	for _, day := range []string{"mon", "tue", "wed", "mon"} {
		exports.Go(func() { must(export(day, Export{})) })
	}
	exports.Wait()
	wantCaptions(t, "mon tue wed")
}

func TestAnInterruptedExportIsFinishedByTheNext(t *testing.T) {
	t.Chdir(t.TempDir())
	makeClip("clips/a.gif", "a")
	must(export("clips", Export{}))
	edit("set/"+ManifestName, `"text":"a"`, `"text":"corrected"`)
	makeClip("clips/day/b.gif", "b")
	write("set/day", "in the way")
	if _, err := export("clips", Export{}); err == nil {
		t.Fatal("the export did not fail")
	}
	wantCaptions(t, "corrected")
	must(0, os.Remove("set/day"))
	must(export("clips", Export{}))
	wantCaptions(t, "b corrected")
}

func TestAnExportVerifiesClipsAndHoldsTheirActions(t *testing.T) {
	for _, ledgered := range []bool{true, false} {
		t.Chdir(t.TempDir())
		write("given.csv", "1,2\n3,4\n")
		write("clips/inverse-actions.json", "[[5, 6]]")
		makeClip("clips/forward.gif", "forward", "task: action", "mode: forward", "actions: given.csv")
		makeClip("clips/inverse.gif", "inverse", "task: action", "mode: inverse")
		makeClip("clips/lost.gif", "lost", "task: action", "mode: inverse")
		makeClip("clips/zeroed.gif", "zeroed")
		if ledgered {
			enter(ledger.Job{Output: "forward.gif", Actions: "../given.csv"}, ledger.Job{Output: "inverse.gif"}, ledger.Job{Output: "lost.gif"}, ledger.Job{Output: "zeroed.gif"})
		}
		whole := read("clips/zeroed.gif") // the stamp covers only the last 4096 bytes
		write("clips/zeroed.gif", whole[:len(whole)-5200]+strings.Repeat("\x00", 1000)+whole[len(whole)-4200:])
		must(export("clips", Export{}))
		wantCaptions(t, "forward inverse")
		for i, want := range []string{"given 1,2\n3,4\n", "predicted [[5, 6]]"} {
			if l := must(decodeLines([]byte(read("set/" + ManifestName))))[i]; l.text("actions_origin")+" "+read("set/"+l.text("actions_file")) != want {
				t.Errorf("the line is %v", l)
			}
		}
	}
}

func TestARecordingIsOnOneSideHoweverItWasNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(0, os.Symlink("in", "link"))
	var jobs []ledger.Job
	for i := range 8 {
		file := fmt.Sprintf("in/%d.mp4", i)
		write(file, "")
		for k, record := range []string{
			"task: video2world\nvideo: " + file,
			"init-video: ./" + file,
			fmt.Sprintf("task: video2world\nvideo: link/%d.mp4", i),
			"task: transfer\ncontrol: depth=" + must(filepath.Abs(file)),
			fmt.Sprintf("task: video2world\nvideo: clips/%d-0.gif", i),
			"task: video2world\nvideo: " + file,
			"task: video2world\nvideo: other-camera-of-" + file,
		} {
			j := ledger.Job{Output: fmt.Sprintf("%d-%d.gif", i, k)}
			makeClip("clips/"+j.Output, fmt.Sprint("prompt", i, k), record)
			if k >= 5 {
				j.Episode = &ledger.Episode{Name: j.Output, Group: fmt.Sprint("scene", i)}
			}
			if _, path, ok := strings.Cut(record, "\nvideo: "); ok {
				j.Input, j.File = path, "../"+path
			}
			jobs = append(jobs, j)
		}
	}
	enter(jobs...)
	must(export("clips", Export{Validation: 0.5}))
	makeClip("later/3-7.gif", "later", "init-video: in/3.mp4")
	makeClip("later/4-7.gif", "later", "init-video: link/4.mp4")
	for _, share := range []float64{0.001, 0.999} {
		must(export("later", Export{Validation: share}))
		for i := range 8 {
			in := func(side string) bool { return len(must(filepath.Glob(fmt.Sprintf("set/%s/%d-*", side, i)))) > 0 }
			if in(train) == in(validation) || captions("set/train") == "" || captions("set/validation") == "" {
				t.Errorf("recording %d: in train %t, in validation %t", i, in(train), in(validation))
			}
		}
	}
}
