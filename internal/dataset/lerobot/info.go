// Package lerobot reads LeRobot's data sets of formats v2 and v3, and writes v3.
//
// A data set has a table of episodes, tables with a row for each frame, and a video or a column of
// pictures for each camera. Reference: lerobot/datasets in huggingface/lerobot 0.4.4.
package lerobot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cosmos/internal/sys/usage"
)

// InfoPath is the file by which a data set is known.
const InfoPath = "meta/info.json"

// StatsPath is the file of a data set's statistics.
const StatsPath = "meta/stats.json"

// Action is the feature that holds what the robot was told to do.
const Action = "action"

// The types of a camera's feature.
const (
	videoType   = "video"
	pictureType = "image"
)

// Info is what a data set says of itself in [InfoPath].
type Info struct {
	Version   string   `json:"codebase_version"`
	Robot     any      `json:"robot_type"`
	Total     int      `json:"total_episodes"`
	FPS       float64  `json:"fps"`
	ChunkSize int      `json:"chunks_size"`
	DataPath  string   `json:"data_path"` // this and the next are format strings of Python's
	VideoPath string   `json:"video_path"`
	Features  Features `json:"features"`
}

// A Feature is a camera, or a column of the frames' tables.
type Feature struct {
	Key   string         `json:"-"`
	Type  string         `json:"dtype"`
	Shape []int          `json:"shape"`
	Names any            `json:"names"` // a list, or an object of lists
	Info  map[string]any `json:"info,omitempty"`
	// VideoInfo is where the first releases kept Info.
	VideoInfo map[string]any `json:"video_info,omitempty"`
}

// IsCamera reports whether the feature is a video, or pictures inside the tables.
func (f Feature) IsCamera() bool { return f.Type == videoType || f.Type == pictureType }

// IsDepth reports whether a camera records depth. LeRobot has marked that in three ways, and one channel in a picture is a fourth.
func (f Feature) IsDepth() bool {
	marked := f.Info["is_depth_map"] == true || f.Info["video.is_depth_map"] == true || f.VideoInfo["video.is_depth_map"] == true
	return marked || strings.Contains(strings.ToLower(f.Key), "depth") && slices.Contains(f.Shape, 1)
}

// size returns a camera's width and height as its shape gives them, or zero.
func (f Feature) size() image.Point {
	switch {
	case len(f.Shape) < 2:
		return image.Point{}
	case f.channelsFirst():
		return image.Pt(f.Shape[2], f.Shape[1])
	}
	return image.Pt(f.Shape[1], f.Shape[0])
}

func (f Feature) channelsFirst() bool { return len(f.Shape) == 3 && f.Shape[0] <= 4 && f.Shape[2] > 4 }

// Features keep their order, because a policy takes its cameras in it.
type Features []Feature

const maxFeatures = 1000

// Find returns the feature with a key.
func (fs Features) Find(key string) (Feature, bool) {
	if i := slices.IndexFunc(fs, func(f Feature) bool { return f.Key == key }); i >= 0 {
		return fs[i], true
	}
	return Feature{}, false
}

// UnmarshalJSON reads an object of features.
func (fs *Features) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errors.New("its features are not an object")
	}
	for decoder.More() {
		key, _ := decoder.Token() // the text is known to be valid
		f := Feature{Key: fmt.Sprint(key)}
		if err := decoder.Decode(&f); err != nil {
			return err
		}
		if _, twice := fs.Find(f.Key); twice || len(*fs) == maxFeatures {
			return fmt.Errorf("it has a feature twice, or more than %d", maxFeatures)
		}
		*fs = append(*fs, f)
	}
	return nil
}

// MarshalJSON writes an object of features.
func (fs Features) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, f := range fs {
		object, err := json.Marshal(map[string]Feature{f.Key: f})
		if err != nil {
			return nil, err
		}
		members = append(members, object[1:len(object)-1])
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// A DataSet is one whose table of episodes has been read.
type DataSet struct {
	Folder string
	Info
	Episodes []Episode

	videos  []string // the keys of the cameras that have videos
	headers sync.Map // of the files that have been looked at
}

// Is reports whether a folder is a data set, even a damaged one.
func Is(folder string) bool {
	text, err := readFile(filepath.Join(folder, InfoPath), maxInfoBytes)
	tables, _ := fs.Glob(os.DirFS(folder), "meta/episodes*")
	return bytes.Contains(text, []byte(`"codebase_version"`)) || errors.Is(err, ErrPointer) || err == nil && len(tables) > 0
}

const maxInfoBytes = 16 << 20

// Open reads a data set's description and its table of episodes.
func Open(folder string) (*DataSet, error) {
	d := &DataSet{Folder: filepath.Clean(folder)}
	text, err := readFile(d.path(InfoPath), maxInfoBytes)
	if err == nil {
		err = json.Unmarshal(text, &d.Info)
	}
	if err == nil && !(d.FPS > 0 && d.FPS <= 1e6) {
		err = errors.New("it has no frame rate")
	}
	if err != nil {
		return nil, d.unreadable(InfoPath, err)
	}
	for _, f := range d.Features {
		if f.Type == videoType {
			d.videos = append(d.videos, f.Key)
		}
	}
	return d, d.readEpisodes()
}

func (d *DataSet) path(file string) string { return filepath.Join(d.Folder, file) }

// Errorf returns a usage error that goes on from the data set's name.
func (d *DataSet) Errorf(format string, args ...any) error {
	return usage.Errorf("the LeRobot data set %s %w", d.Folder, fmt.Errorf(format, args...))
}

// ErrPointer says that a file was cloned without Git LFS.
var ErrPointer = errors.New("is a Git LFS pointer, and not the file itself; run `git lfs pull`, or fetch the data set with `hf download`")

// IsPointer reports whether a file that begins with head is a Git LFS pointer.
func IsPointer(head []byte) bool { return bytes.HasPrefix(head, []byte("version https://git-lfs.")) }

// A limitError says what is past a limit, and what to do.
type limitError struct{ error }

func pastLimit(n int, what string) error {
	return limitError{fmt.Errorf("is past the limit of %d %s; split the data set", n, what)}
}

// unreadable explains why one of the data set's files cannot be used.
func (d *DataSet) unreadable(file string, err error) error {
	switch {
	case errors.Is(err, ErrPointer), errors.As(err, new(limitError)):
		return usage.Errorf("%s %w", d.path(file), err)
	case errors.Is(err, fs.ErrNotExist):
		return d.Errorf("lacks %s; download all of it", file)
	}
	return d.Errorf("has a damaged %s (%w); download it again", file, err)
}

// openFile opens a regular file that is not a Git LFS pointer.
func openFile(path string) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, errors.New("it is not a file")
	}
	if file, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	head := make([]byte, 32)
	if n, _ := file.ReadAt(head, 0); IsPointer(head[:n]) {
		file.Close()
		return nil, 0, ErrPointer
	}
	return file, info.Size(), nil
}

// readFile returns a file's text without any byte-order mark.
func readFile(path string, limit int) ([]byte, error) {
	file, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > int64(limit) {
		return nil, pastLimit(limit>>20, "MiB")
	}
	text := make([]byte, size)
	_, err = io.ReadFull(file, text)
	return bytes.TrimPrefix(text, []byte("\uFEFF")), err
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
