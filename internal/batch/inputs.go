package batch

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

// In the name of an episode's own control, mask or actions, pathField stands for its
// path in the folder and stemField for that without its ending. cameraScheme names another camera.
const (
	pathField    = "{path}"
	stemField    = "{stem}"
	cameraScheme = "camera:"
)

// inputs are what all the rows of an episode read.
type inputs struct {
	entries  settings.Layer
	derived  []*derived
	robot    *robot // of an action job on a data set
	patterns string // that the user gave for its files
	fault    error
	ofSet    bool // the episode is a LeRobot data set's

	size   image.Point // of a derived video
	length int
}

func (in *inputs) add(key string, values ...string) {
	in.entries = append(in.entries, settings.Entry{Key: key, Values: values})
}

// take returns a track's path, and makes the job depend on it.
func (in *inputs) take(t track) string {
	in.derived, in.fault = append(in.derived, t.derived...), cmp.Or(in.fault, t.fault)
	return t.path
}

func seconds(x float64) string { return strconv.FormatFloat(x, 'f', 6, 64) }

// inputsOf returns an error only for what is wrong with the command. What is wrong with the episode is its fault.
func (f *folderReader) inputsOf(e episode.Episode) (*inputs, error) {
	in := &inputs{}
	for _, pattern := range f.patterns {
		in.patterns += fmt.Sprintf("%s=%q ", pattern.Key, pattern.Values)
	}
	if group := f.groups.of(e); group != "" {
		in.patterns += fmt.Sprintf("group=%q ", group)
	}
	own := f.ownTrack(e)
	task, key := f.task, "video"
	switch redraws := task == settings.Text2World; {
	case e.Picture && redraws:
		task, key = settings.Txt2Img, "init-image"
	case redraws:
		key = "init-video"
	case e.Picture && (task == settings.Transfer || f.finds()):
		in.fault = fmt.Errorf("%s is a picture, and this batch needs videos; move it out of the folder", own.path)
	case e.Picture:
		key = "image"
	}
	if task != settings.Video2World {
		in.add(taskKey, string(task))
	}
	if in.add(key, in.take(own)); own.derived != nil {
		in.size, in.length = e.Size(f.ctx), e.Row.Length
	}
	if !e.Picture {
		f.addTimes(in, e, own)
		f.addDefaults(in, e)
	}
	if err := f.addActions(in, e); err != nil {
		return nil, err
	}
	return in, cmp.Or(f.addControls(in, e, own), f.addMask(in, e, own))
}

// finds reports whether the jobs find the actions in their videos.
func (f *folderReader) finds() bool {
	return f.gives("mode") && strings.EqualFold(f.values("mode")[0], settings.Inverse)
}

// addTimes counts the flags from the start of the episode, wherever that lies in its file.
func (f *folderReader) addTimes(in *inputs, e episode.Episode, own track) {
	start, end := own.start+f.start, own.end
	if f.end > 0 && (end == 0 || own.start+f.end < end) {
		end = own.start + f.end
	}
	if end != 0 && end <= start {
		in.fault = cmp.Or(in.fault, fmt.Errorf("%s ends before --video-start", e.Name))
	}
	if start > 0 && in.fault == nil {
		in.add("video-start", seconds(start))
	}
	if end > 0 && in.fault == nil {
		in.add("video-end", seconds(end))
	}
}

// addDefaults makes a redrawn clip, or an action's, stay in step with the episode's labels.
func (f *folderReader) addDefaults(in *inputs, e episode.Episode) {
	if f.task == settings.Video2World {
		return
	}
	add := func(key, value string, wanted bool) {
		if wanted && !f.gives(key) {
			in.add(key, value)
		}
	}
	in.ofSet = e.Set != nil
	timed := e.Set != nil && e.Rate > 0 && e.Tiles == nil // a video may have another rate than its tables
	otherRate := timed && math.Abs(e.Rate/e.Set.FPS-1) > 0.01
	add("every-frame", strconv.FormatBool(!otherRate), f.task == settings.Text2World && !f.gives("fps"))
	add("view-point", "concat_view", f.task == settings.Action && e.Tiles != nil)
	if timed {
		add("fps", strconv.FormatFloat(e.Set.FPS, 'f', -1, 64), math.Abs(e.Rate-e.Set.FPS) > 4e-4)
		add("resample", "true", otherRate && f.task != settings.Text2World)
	}
}

// adapt gives an episode's job the defaults that depend on its family.
func (in *inputs) adapt(s settings.Settings) (settings.Settings, error) {
	if in.robot != nil {
		return in.robot.adapt(s)
	}
	if s.Task != settings.Transfer && !s.HasInit() {
		return s, nil
	}
	// An export copies the clip, and lerobot's fallback decoder takes any video for BT.601.
	if in.ofSet && !s.Given("bt601") {
		s.Former, s.BT601 = append(slices.Clip(s.Former), settings.Entry{Key: "bt601", Values: []string{"false"}}), true
	}
	if !s.Given("fit") { // a crop would move what the episode's labels point at
		s.Former = append(slices.Clip(s.Former), settings.Entry{Key: "fit", Values: []string{s.Fit}})
		s.Fit = "stretch"
	}
	return s, nil
}

func (f *folderReader) addControls(in *inputs, e episode.Episode, own track) error {
	if _, hasFiles := f.patterns.Find("control"); !hasFiles {
		return nil
	}
	controls := f.values("control")
	offsets := slices.Repeat([]string{"0"}, len(controls))
	for i, control := range controls {
		kind, pattern, hasFile := strings.Cut(control, "=")
		if !hasFile || pattern == "" {
			continue
		}
		t, err := f.companion(e, "control "+kind+"=", pattern)
		if err != nil {
			return err
		}
		controls[i] = kind + "=" + in.take(t)
		if t.start != own.start {
			offsets[i] = seconds(t.start - own.start)
		}
	}
	in.add("control", controls...)
	if f.gives("control-weight") {
		in.add("control-weight", f.values("control-weight")...)
	}
	if in.fault == nil && slices.ContainsFunc(offsets, func(offset string) bool { return offset != "0" }) {
		in.add("control-offset", offsets...)
	}
	return nil
}

func (f *folderReader) addMask(in *inputs, e episode.Episode, own track) error {
	if !f.gives("mask") {
		return nil
	}
	t, err := f.companion(e, "mask ", f.values("mask")[0])
	in.add("mask", in.take(t))
	if t.start != own.start && in.fault == nil && !video.NamesPicture(t.path) {
		in.add("mask-offset", seconds(t.start-own.start))
	}
	return err
}

// companionCameras returns the names of the cameras that are controls or masks.
func (f *folderReader) companionCameras() (cameras []string) {
	for _, value := range slices.Concat(f.values("control"), f.values("mask")) {
		if _, pattern, isControl := strings.Cut(value, "="); isControl {
			value = pattern
		}
		if camera, ok := strings.CutPrefix(value, cameraScheme); ok {
			cameras = append(cameras, camera)
		}
	}
	return cameras
}

// A use is a place in a file that a flag gives to an episode.
type use struct {
	flag, path string
	start      float64
}

// companion returns the control or the mask that a flag's pattern names for an episode.
func (f *folderReader) companion(e episode.Episode, flag, pattern string) (t track, err error) {
	camera, isCamera := strings.CutPrefix(pattern, cameraScheme)
	switch {
	case e.Err != nil:
		return track{path: pattern}, nil
	case e.Tiles != nil:
		tracks := make([]track, len(e.Tiles))
		for i, tile := range e.Tiles {
			if tracks[i], err = f.companion(tile.Episode, flag, pattern); err != nil {
				return t, err
			}
		}
		return f.tiledTrack(e, tracks, lerobot.Lossless), nil
	case isCamera && e.Set == nil:
		return t, usage.Errorf("--%s%s names a camera of a LeRobot data set, and %s is in none; name each episode's file, as in --%[1]sfolder/%[4]s",
			flag, pattern, episode.Path(f.root, e.File), pathField)
	case isCamera:
		other, err := e.Companion(f.ctx, camera)
		if err != nil {
			return t, err
		}
		t = f.ownTrack(other)
	default:
		t = fileTrack(e, pattern)
	}
	if video.NamesPicture(t.path) && flag == "mask " { // a camera that stands still has one mask
		return t, nil
	}
	place := use{flag, t.path, t.start}
	if other, taken := f.uses[place]; taken {
		remedy := "as in --" + flag + "folder/" + pathField
		if isCamera {
			remedy = "as in --" + flag + cameraScheme + episode.CameraField + "_depth, or choose one --camera"
		}
		return t, usage.Errorf("--%s%s would lay the same frames under %s and %s; give each its own, %s", flag, pattern, other, e.ID, remedy)
	}
	f.uses[place] = e.ID
	return t, nil
}

// fileTrack fills in a pattern. A data set's episode has the path that its clips have, such as episode_000012/observation_images_top.mp4.
// If there is no such file, a folder that mirrors the data set's own videos will do, with the episode at the same times.
func fileTrack(e episode.Episode, pattern string) track {
	pattern, _ = settings.ExpandHome(pattern) // resolving will explain
	fill := func(file string) string {
		return strings.NewReplacer(pathField, file, stemField, strings.TrimSuffix(file, path.Ext(file)), episode.CameraField, episode.ShortName(e.Camera)).Replace(pattern)
	}
	if e.Set == nil {
		return track{path: fill(e.File)}
	}
	if own := fill(e.ID + ".mp4"); exists(own) || !exists(fill(e.File)) {
		return track{path: own}
	}
	return track{path: fill(e.File), start: e.Start, end: e.End}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
