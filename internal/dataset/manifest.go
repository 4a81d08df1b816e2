package dataset

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
)

// ManifestName is the one that Hugging Face's datasets looks for.
const ManifestName = "metadata.jsonl"

// A line is a clip's columns, in order.
type line []column

type column struct {
	name  string
	value any
}

// A decimal is written with a point, since Arrow would take a column that begins with 1 or 24 for one of integers.
type decimal float64

func (d decimal) MarshalJSON() ([]byte, error) {
	text := strconv.AppendFloat(nil, float64(d), 'f', -1, 64)
	if !bytes.Contains(text, []byte(".")) {
		text = append(text, ".0"...)
	}
	return text, nil
}

// ownColumns are the manifest's, and those into which datasets loads the files. A note cannot have their names.
var ownColumns = strings.Fields(`file_name text id seed input episode camera input_frames input_times episode_frames
	fps frames context_frames width height model guard score flags video image`)

// lineOf describes a finished clip. A public line names no folder above the source.
func lineOf(c *Clip, fileName string, public bool) (l line) {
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
		{"model", m.model}, {"guard", settings.PublicGuard(m.guard)},
	}...)
	if c.Score != nil {
		l = append(l, column{"score", decimal(*c.Score)})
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

func (l line) index(name string) int {
	return slices.IndexFunc(l, func(c column) bool { return c.name == name })
}

func (l line) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	separator := byte('{')
	for _, c := range l {
		text.WriteByte(separator)
		_ = encoder.Encode(c.name) // any string can be
		text.WriteByte(':')
		if err := encoder.Encode(c.value); err != nil {
			return nil, err
		}
		separator = ','
	}
	return append(text.Bytes(), '}'), nil
}

func writeLines(path string, lines []line) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		for _, l := range lines {
			if err := encoder.Encode(l); err != nil {
				return err
			}
		}
		return nil
	})
}

// WriteManifest lists some finished clips in the set's folder.
func (s *Set) WriteManifest(clips []*Clip) error {
	lines := make([]line, len(clips))
	for i, c := range clips {
		lines[i] = lineOf(c, c.Name, false)
	}
	return writeLines(s.Path(ManifestName), lines)
}
