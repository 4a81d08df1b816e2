package batch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cosmos/internal/settings"
)

func touch(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func planFolder(t *testing.T, root string, prompts []string, words ...string) (jobs []string) {
	t.Helper()
	opt := Options{Flags: flags(append(words, "output-dir=out")...), Extension: ".gif"}
	if prompts != nil {
		opt.Flags = append(opt.Flags, settings.Entry{Key: "prompt", Values: prompts})
	}
	p, err := LoadFolder(t.Context(), root, FolderOptions{}, opt)
	if err == nil {
		err = p.Each(func(j Job) error {
			jobs = append(jobs, fmt.Sprint(j.Output, " ", j.Seed, " ", j.Prompts[0], " ", j.origin.fault != nil))
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func TestAddingToAFolderChangesNoJob(t *testing.T) {
	t.Chdir(t.TempDir())
	touch(t, "in/b.mp4", "")
	few := slices.Concat(planFolder(t, "in", []string{"rain"}, "windows=2"), planFolder(t, "in", []string{"rain"}, "windows=2", "seed=7", "brightness=0.5"))
	touch(t, "in/a.mp4", "")
	touch(t, "in/b.png", "")
	if err := os.Rename("in", "moved"); err != nil {
		t.Fatal(err)
	}
	many := slices.Concat(planFolder(t, "./moved/", []string{"fog", "rain"}, "windows=2", "count=3"),
		planFolder(t, "moved", []string{"fog", "rain"}, "windows=2", "seed=3,7", "brightness=2,0.5"))
	if len(few) != 4 || len(many) != 5*2*3+5*2*4 {
		t.Fatalf("%d jobs, and then %d", len(few), len(many))
	}
	for _, j := range few {
		if !slices.Contains(many, j) {
			t.Errorf("%q is not among %q", j, many)
		}
	}
}

func TestCaptionsAndPrompts(t *testing.T) {
	t.Chdir(t.TempDir())
	touch(t, "a.png", "")
	touch(t, "a.txt", "A car")
	touch(t, "b.png", "")
	for _, c := range []struct{ prompts, want []string }{
		{nil, []string{"A car false", "(no caption) true"}},
		{[]string{"rain"}, []string{"A car false", "rain false"}},
		{[]string{"{caption} in fog", "rain"}, []string{"A car in fog false", "rain false", "(no caption) in fog true", "rain false"}},
	} {
		got := planFolder(t, ".", c.prompts, "video-start=1") // which a picture passes over
		for i := range got {
			got[i] = strings.SplitN(got[i], " ", 3)[2]
		}
		expect(t, got, c.want...)
	}
}

func TestTimeLeftGoesByTheJobsThatNeededWork(t *testing.T) {
	start := time.Now()
	p := progress{jobs: 100, begun: 40, devices: 1} // 39 were skipped
	p.work(start)
	first := p.left(start)
	p.begun++
	p.work(start.Add(3 * time.Minute))
	expect(t, []string{first, p.left(start.Add(3 * time.Minute))}, "", "about 3h0m left")
}
