package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
)

// ManifestName is the one that Hugging Face's datasets looks for.
const ManifestName = "metadata.jsonl"

// ownColumns are the manifest's, and those into which datasets loads the files. A note cannot have their names.
var ownColumns = strings.Fields(`file_name text id seed input episode camera input_frames input_times episode_frames actions_file actions_origin
	fps frames context_frames width height model guard score fidelity flags video image`)

// lineOf describes a finished clip. A public line names no folder above the source.
func lineOf(c *Clip, fileName, actionsFile string, public bool) (l line) {
	add := func(name string, value any, present bool) {
		if present {
			l = append(l, column{name, value})
		}
	}
	j, m := c.described(), c.made
	if public {
		j.ID, j.Input = publicPath(j.ID), publicPath(j.Input)
		if j.Episode != nil {
			j.Input = j.Episode.File
		}
	}
	l = line{{"file_name", fileName}, {"text", m.prompt}, {"id", j.ID}, {"seed", m.seed}, {"input", j.Input}, {"episode", episodeOf(j)}}
	if e := j.Episode; e != nil && e.Camera != "" {
		l = append(l, column{"camera", e.Camera})
		add("episode_frames", episodeFrames(m.inputTimes, e), m.inputTimes != nil)
	}
	times := make([]decimal, len(m.inputTimes))
	for i, t := range m.inputTimes {
		times[i] = decimal(t)
	}
	add("input_frames", m.inputFrames, m.inputFrames != nil)
	add("input_times", times, m.inputTimes != nil)
	l = append(l, line{
		{"fps", decimal(m.fps)}, {"frames", m.frames}, {"context_frames", m.contextFrames}, {"width", m.width}, {"height", m.height},
		{"model", m.model}, {"guard", settings.PublicGuard(cmp.Or(c.result.Guard, m.guard))},
	}...)
	add("actions_file", actionsFile, actionsFile != "")
	add("actions_origin", map[bool]string{true: "predicted", false: "given"}[m.predictsActions], actionsFile != "")
	if c.Score != nil {
		l = append(l, column{"score", decimal(*c.Score)})
	}
	if c.Fidelity != nil {
		l = append(l, column{"fidelity", decimal(*c.Fidelity)})
	}
	add("flags", strings.Join(c.Flags, " "), c.pixels != "")
	for _, note := range j.Notes {
		name := noteColumn(note[0])
		add(name, note[1], l.index(name) < 0)
	}
	return l
}

// episodeFrames returns the frame_index, in LeRobot's tables, of some times in an episode's file.
func episodeFrames(times []float64, e *ledger.Episode) []int {
	frames := make([]int, len(times))
	for i, t := range times {
		frames[i] = int(math.Round((t - e.Start) * e.FPS))
	}
	return frames
}

// publicPath keeps a relative path that leads only downwards, and of any other its last part.
func publicPath(path string) string {
	if path == "" || filepath.IsLocal(path) && path[0] != '~' {
		return path
	}
	return filepath.Base(path)
}

// noteColumn renames a note that has the name of one of our columns, or of one that datasets would take for a file's.
func noteColumn(name string) string {
	if slices.Contains(ownColumns, name) || strings.HasSuffix(strings.TrimSuffix(name, "s"), "file_name") {
		return name + "_note"
	}
	return name
}

// WriteManifest lists some finished clips in the set's folder. It replaces only a manifest that is as cosmos wrote it.
func (s *Set) WriteManifest(ctx context.Context, clips []*Clip) error {
	lines := make([]line, len(clips))
	for i, c := range clips {
		actions := c.described().Actions
		if actions != "" {
			actions, _ = filepath.Rel(s.root, actions) // both are full paths
		}
		lines[i] = lineOf(c, c.Name, actions, false)
	}
	data, err := encodeLines(lines)
	if err != nil {
		return err
	}
	unlock, err := lock.Wait(ctx, s.root, nil)
	if err != nil {
		return err
	}
	defer unlock()

	l, path := ledger.Ledger{Folder: s.root}, s.Path(ManifestName)
	facts := l.Facts()
	earlier, err := ledger.DigestFile(path)
	if !errors.Is(err, fs.ErrNotExist) && earlier != ledger.Digest(data) && !slices.Contains(facts.Manifests, earlier) && !s.looksUnedited(path, facts) {
		return usage.Errorf("%s is not as cosmos wrote it, and what you put in it would be lost; move it away. To correct a caption, edit its source and run the batch, or edit an export", path)
	}
	facts.Manifests = []string{ledger.Digest(data), earlier}
	if err := l.WriteFacts(facts); err != nil {
		return err
	}
	return atomicfile.Write(path, writeBytes(data))
}

func writeBytes(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// looksUnedited judges a manifest of which the ledger has no digest: an earlier release wrote it, or the ledger was deleted.
// It must be spelled as cosmos spells one, and agree with each clip that has not been made again since.
func (s *Set) looksUnedited(path string, facts ledger.Facts) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() > 1<<30 || facts.Manifests != nil && info.Size() > 0 {
		return false
	}
	data, err := os.ReadFile(path)
	lines, _ := decodeLines(data)
	if again, _ := encodeLines(lines); err != nil || !bytes.Equal(again, data) {
		return false
	}
	return !slices.ContainsFunc(lines, func(l line) bool {
		name := l.text("file_name")
		file, err := os.Stat(s.Path(name))
		switch c := s.Find(name); {
		case l.index("text") != 1 || l.index("guard") < 0:
			return true
		case err != nil || file.ModTime().After(info.ModTime()):
			return false
		case c == nil:
			return true
		default:
			return c.made != nil && (l.text("text") != c.made.prompt || c.job != nil && len(unknownColumns(l, lineOf(c, name, "", false))) > 0)
		}
	})
}

// unknownColumns returns the names of the columns that a line has values in, and that are neither cosmos's nor in its own line.
func unknownColumns(l, own line) (names []string) {
	for _, c := range l {
		if plain(c.value) != nil && own.index(c.name) < 0 && !slices.Contains(ownColumns, c.name) {
			names = append(names, c.name)
		}
	}
	return names
}
