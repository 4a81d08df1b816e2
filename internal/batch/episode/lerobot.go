package episode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/sys/usage"
)

// dataSetInfo is a LeRobot data set's meta/info.json.
type dataSetInfo struct {
	Version   string  `json:"codebase_version"`
	FPS       float64 `json:"fps"`
	ChunkSize int     `json:"chunks_size"`
	VideoPath string  `json:"video_path"` // a format string of Python's
	Features  map[string]struct {
		Type string `json:"dtype"`
		Info struct {
			Depth bool `json:"video.is_depth_map"`
		}
	}
}

// A recording is a row of a data set's table of episodes.
type recording struct {
	Index int      `json:"episode_index"`
	Tasks []string `json:"tasks"`
	spans []span   // one for each camera; version 3 only
}

// A span is where an episode lies among a camera's files.
type span struct {
	chunk, file int
	start, end  float64
}

func isDataSet(folder string) bool {
	text, _ := os.ReadFile(filepath.Join(folder, "meta", "info.json"))
	return strings.Contains(string(text), `"codebase_version"`)
}

// dataSet yields each camera's view of each episode.
func (w *walker) dataSet(name string) error {
	folder := Path(w.root, name)
	info, err := readInfo(folder)
	var cameras []string
	var recordings []recording
	if err == nil {
		if cameras, err = info.choose(w.Cameras, w.Depth); err == nil {
			recordings, err = info.recordings(folder, cameras)
		}
	}
	if err != nil {
		err = usage.Errorf("the LeRobot data set %s %w", filepath.Clean(folder), err)
		if name == "" {
			return err
		}
		return w.unreadable(name, err)
	}
	for _, r := range recordings {
		for i, camera := range cameras {
			e := Episode{Name: printable(path.Join(name, fmt.Sprintf("episode_%06d", r.Index))), Camera: camera, FPS: info.FPS, Caption: caption(r.Tasks)}
			e.ID = e.Name + "/" + printable(strings.NewReplacer(".", "_", "/", "_").Replace(camera))
			fields := map[string]any{"video_key": camera, "episode_index": r.Index, "episode_chunk": r.Index / max(info.ChunkSize, 1)}
			if r.spans != nil {
				s := r.spans[i]
				e.Start, e.End, fields["chunk_index"], fields["file_index"] = s.start, s.end, s.chunk, s.file
			}
			e.File = path.Join(name, fill(info.VideoPath, fields))
			if !filepath.IsLocal(e.File) || r.spans != nil && !(e.Start >= 0 && e.End > e.Start) {
				e.Err = fmt.Errorf("the data set puts %s at %s from %g s to %g s, which is no place in it; download it again", e.Name, e.File, e.Start, e.End)
			}
			if err := w.each(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// caption joins an episode's tasks. LeRobot keeps them as a set, so they are sorted.
func caption(tasks []string) string {
	return strings.TrimSpace(strings.ReplaceAll(strings.Join(slices.Sorted(slices.Values(tasks)), "; "), "\x00", ""))
}

func readInfo(folder string) (info dataSetInfo, err error) {
	text, err := os.ReadFile(filepath.Join(folder, "meta", "info.json"))
	if err == nil {
		err = json.Unmarshal(text, &info)
	}
	if err != nil {
		return info, damaged("meta/info.json", err)
	}
	return info, nil
}

func damaged(file string, err error) error {
	return fmt.Errorf("has a missing or damaged %s (%w); download it again", file, err)
}

// choose returns the keys of the wanted cameras, or of all if none is named.
func (info dataSetInfo) choose(wanted []string, depth bool) (chosen []string, err error) {
	all := slices.DeleteFunc(slices.Sorted(maps.Keys(info.Features)), func(key string) bool { return info.Features[key].Type != "video" })
	for _, name := range wanted {
		matches := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return key != name && !strings.HasSuffix(key, "."+name) })
		if len(matches) != 1 && len(all) > 0 {
			return nil, fmt.Errorf("has no one camera called %.40q; give --camera one of %s", name, strings.Join(all, ", "))
		}
		chosen = append(chosen, matches...)
	}
	if len(wanted) == 0 {
		chosen = slices.DeleteFunc(all, func(key string) bool { return info.Features[key].Info.Depth && !depth })
	}
	if len(chosen) == 0 {
		return nil, errors.New("has no videos, and cosmos does not read pictures that lie inside its tables; convert them with LeRobot's tools")
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}

func (info dataSetInfo) recordings(folder string, cameras []string) ([]recording, error) {
	switch major, _, _ := strings.Cut(info.Version, "."); major {
	case "v2":
		return readVersion2(folder)
	case "v3":
		return readVersion3(folder, cameras)
	}
	return nil, fmt.Errorf("is in format %.20q, and cosmos reads v2 and v3; convert it with LeRobot's tools", info.Version)
}

func readVersion2(folder string) (recordings []recording, err error) {
	const table = "meta/episodes.jsonl"
	file, err := os.Open(filepath.Join(folder, table))
	if err != nil {
		return nil, damaged(table, errors.Unwrap(err))
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); ; {
		var r recording
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return recordings, nil
		} else if err != nil {
			return nil, damaged(table, err)
		}
		recordings = append(recordings, r)
	}
}

func readVersion3(folder string, cameras []string) (recordings []recording, err error) {
	tables, _ := fs.Glob(os.DirFS(folder), "meta/episodes/*/[^.]*.parquet")
	if len(tables) == 0 {
		return nil, damaged("meta/episodes", errors.New("it holds no tables"))
	}
	for _, table := range tables {
		rows, err := readEpisodeTable(filepath.Join(folder, table), cameras)
		if err != nil {
			return nil, damaged(table, err)
		}
		recordings = append(recordings, rows...)
	}
	return recordings, nil
}

// field matches {name} and {name:06d}.
var field = regexp.MustCompile(`\{(\w+)(?::0(\d)d)?\}`)

// fill does the work of Python's str.format for the paths in info.json.
func fill(format string, fields map[string]any) string {
	return field.ReplaceAllStringFunc(format, func(placeholder string) string {
		match := field.FindStringSubmatch(placeholder)
		width, _ := strconv.Atoi(match[2])
		return fmt.Sprintf("%0*v", width, cmp.Or(fields[match[1]], any(placeholder)))
	})
}
