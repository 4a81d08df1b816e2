package dataset

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(path, text string) {
	must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)))
}

func edit(path, old, replacement string) {
	if !strings.Contains(read(path), old) {
		panic(path + " lacks " + old)
	}
	write(path, strings.Replace(read(path), old, replacement, 1))
}

// makeClip writes an output of five frames. more has further lines of its record.
func makeClip(path, prompt string, more ...string) {
	noise := rand.NewChaCha8([32]byte{})
	makeClipOf(path, prompt, func(int) *image.NRGBA {
		frame := image.NewNRGBA(image.Rect(0, 0, 64, 48))
		for at := range frame.Pix {
			frame.Pix[at] = byte(noise.Uint64())&0xC0 | byte(at%4/3*255)
		}
		return frame
	}, more...)
}

func makeClipOf(path, prompt string, frame func(int) *image.NRGBA, more ...string) {
	if !strings.Contains(strings.Join(more, ""), "task:") {
		more = append(more, "task: text2world")
	}
	record := fmt.Sprintf("format: 2\nmodel: demo\nprompt: %s\nseed: 1\nwidth: 64\nheight: 48\nnum-frames: 5\nfps: 10\n%s\nprovenance:\n  version: test\n  device: cpu\n  output: some/where.gif\n  guard: none\n", prompt, strings.Join(more, "\n"))
	os.Remove(path)
	w := must(output.Create(context.Background(), path, output.Options{FPS: 10, Frames: 5, Settings: []byte(record)}))
	for i := range 5 {
		must(0, w.Add(frame(i)))
	}
	must(w.Commit())
}

// enter gives the ledger of clips/ a list of jobs, and a result for each that has a file.
func enter(jobs ...ledger.Job) {
	const folder = "clips"
	l := ledger.Ledger{Folder: folder}
	results := l.NewResults()
	must(0, l.WriteJobs(ledger.Source{Time: time.Now()}, func(add func(ledger.Job) error) error {
		for _, j := range jobs {
			must(0, add(j))
			if identity, err := output.Identify(folder + "/" + j.Output); err == nil {
				digests := ledger.Digests{File: must(ledger.DigestFile(folder + "/" + j.Output))}
				must(0, results.Add(ledger.Result{Output: j.Output, Key: j.Key, Status: ledger.Made, Stamp: identity.Stamp, Time: time.Now(), Digests: digests}))
			}
		}
		return nil
	}))
	must(0, results.Close())
}

// manifest does what the command does with no flags.
func manifest(folder string) (*Set, []*Clip, error) {
	s := must(Open(context.Background(), folder, Options{}))
	chosen, _, err := s.Choose(Choice{})
	return s, chosen, errors.Join(err, s.WriteManifest(context.Background(), chosen))
}

// tree returns the bytes of every file below set/.
func tree() map[string]string {
	files := map[string]string{}
	must(0, filepath.WalkDir("set", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = read(path)
		}
		return err
	}))
	return files
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !usage.Is(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestEachClipsStatus(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"finished", "orphan", "swapped", "cut", "changed", "failed"} {
		makeClip("clips/"+name+".gif", name)
	}
	jobs := []ledger.Job{{Output: "changed.gif"}, {Output: "finished.gif"}, {Output: "swapped.gif"}, {Output: "cut.gif"}, {Output: "failed.gif"}, {Output: "pending.gif"}, {Output: "twin.gif"}}
	enter(jobs...)
	makeClip("clips/swapped.gif", "another")
	write("clips/cut.gif", read("clips/cut.gif")[:2000])
	write("clips/mine.gif", "not an output")
	results := ledger.Ledger{Folder: "clips"}.NewResults()
	for _, r := range []ledger.Result{{Output: "failed.gif", Status: "failed"}, {Output: "twin.gif", Status: ledger.Twin}, {Output: "changed.gif", Key: "old", Status: ledger.Made}} {
		r.Time = time.Now()
		must(0, results.Add(r))
	}
	var got []string
	for _, c := range must(Open(t.Context(), "clips", Options{})).Clips {
		got = append(got, fmt.Sprint(strings.TrimSuffix(c.Name, ".gif"), "=", c.Status))
	}
	if want := "changed=stale cut=damaged failed=failed finished=finished orphan=stale pending=pending swapped=stale"; strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}

func TestASecondListOfRejectsCountsAndIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	makeClip("clips/a.gif", "a")
	makeClip("clips/b.gif", "b")
	write("clips/rejected (1).txt", "a.gif\ntypo.gif\n")
	s, chosen, err := manifest("clips")
	if warnings := strings.Join(s.Warnings, "\n"); err != nil || len(chosen) != 1 || strings.Count(warnings, "clips/rejected (1).txt") != 2 {
		t.Errorf("%d were chosen (%v), with the warnings %s", len(chosen), err, warnings)
	}
}

func TestTheManifestReplacesOnlyItsOwnFile(t *testing.T) {
	const path = "clips/" + ManifestName
	changes := map[string]func(){
		"none":    func() {},
		"foreign": func() { write(path, `{"file_name":"real.mp4","text":"mine"}`+"\n") },
		"caption": func() { edit(path, `"text":"a"`, `"text":"corrected"`) },
		"column":  func() { edit(path, `"none"}`, `"none","quality":3}`) },
		"line":    func() { write(path, read(path)+"{}\n") },
	}
	for name, change := range changes {
		for _, known := range []bool{true, false} { // an earlier release kept no digest
			t.Run(fmt.Sprint(name, known), func(t *testing.T) {
				t.Chdir(t.TempDir())
				makeClip("clips/a.gif", "a")
				enter(ledger.Job{Output: "a.gif"})
				_, _, err := manifest("clips")
				if must(0, err); !known {
					must(0, os.Remove("clips/"+ledger.Name+"/folder-facts.v1.jsonl"))
				}
				change()
				before := read(path)
				makeClip("clips/b.gif", "b")
				enter(ledger.Job{Output: "a.gif"}, ledger.Job{Output: "b.gif"})
				if _, _, err = manifest("clips"); name != "none" {
					wantRefusal(t, err, "would be lost")
				}
				if (read(path) == before) != (name != "none") {
					t.Errorf("it now has %s (%v)", read(path), err)
				}
			})
		}
	}
}
