package list

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/settings"
)

// translate calls each with the jobs of a row in our own keys. Those of NVIDIA's
// repositories have other keys, and paths that are relative to dir, the list's folder.
func translate(r Row, dir string, each func(Row) error) error {
	var keys []string
	for _, e := range r.Entries {
		keys = append(keys, canonical(e.Key))
	}
	switch has := func(key string) bool { return slices.Contains(keys, key) }; {
	case has("inference-type") || r.section("samples") != nil:
		return fromSamples(r, dir, each)
	case r.section("front-wide") != nil:
		return errorAt(r.Line, "this is a multiview job of Cosmos-Predict2.5, and cosmos has no multiview model")
	case has("model-mode") || has("vision-path") || has("prompt-path"):
		return each(fromFramework(r, dir))
	case len(r.sections) > 0:
		return nested(r.sections[0].key, r.sections[0].Line)
	}
	return each(r)
}

// A translation takes the keys of a row one by one, and builds a row of ours.
type translation struct {
	from, to Row
	dir      string
}

func newTranslation(r Row, dir string) *translation {
	r.Entries = slices.Clone(r.Entries) // YAML's anchors share them
	return &translation{from: r, to: Row{Line: r.Line}, dir: dir}
}

// take removes a key, and returns its value or "".
func (t *translation) take(key string) (value string) {
	if i := t.from.index(key); i >= 0 {
		value = strings.Join(t.from.Entries[i].Values, ",")
		t.from.Entries = slices.Delete(t.from.Entries, i, i+1)
	}
	return value
}

func (t *translation) takePath(key string) string { return t.path(key, t.take(key)) }

func (t *translation) path(key, path string) string {
	if strings.Contains(path, "://") {
		t.refuse("%s is a URL, and cosmos downloads no inputs; fetch %.300s and give its path", strings.ReplaceAll(key, "-", "_"), path)
	}
	if path == "" || filepath.IsAbs(path) || strings.HasPrefix(path, "~/") {
		return path
	}
	return filepath.Join(t.dir, path)
}

func (t *translation) set(key, value string) {
	if value == "" {
		return
	}
	t.to.Add(key, t.to.Line, value)
}

func (t *translation) setTask(task settings.Task) { t.set(TaskKey, string(task)) }

// rename takes pairs of their key and ours.
func (t *translation) rename(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		t.set(pair[1], t.take(pair[0]))
	}
}

func (t *translation) setInput(path string) {
	if isPicture(path) {
		t.set("image", path)
	} else {
		t.set("video", path)
	}
}

// refuse keeps the first reason why the job cannot run.
func (t *translation) refuse(format string, args ...any) {
	if t.to.fault == nil {
		t.to.fault = fmt.Errorf(format, args...)
	}
}

// finish returns the job. The keys that are left mean the same to us, or are reported as unknown.
func (t *translation) finish() Row {
	for _, s := range t.from.sections {
		t.refuse("%w", nested(s.key, s.Line))
	}
	t.to.Entries = append(t.to.Entries, t.from.Entries...)
	return t.to
}

// fromSamples reads a list of Cosmos-Predict2.5: named samples beside their common settings, or one sample alone.
// Reference: InferenceArguments in nvidia-cosmos/cosmos-predict2.5, cosmos_predict2/config.py.
func fromSamples(r Row, dir string, each func(Row) error) error {
	samples := r.section("samples")
	if samples == nil {
		return each(fromSample(r, dir))
	}
	if len(samples.Entries) > 0 {
		return errorAt(samples.Entries[0].Origin.Line, `a sample of Cosmos-Predict2.5 is an object, as in "name": {"prompt": "A car"}`)
	}
	others := slices.DeleteFunc(slices.Clone(r.sections), func(s section) bool { return canonical(s.key) == "samples" })
	for _, sample := range samples.sections {
		job := Row{Line: sample.Line}
		job.Add("name", sample.Line, sample.key)
		job.Entries = append(job.Entries, sample.Entries...)
		job.inherit(r)
		job.sections = slices.Concat(sample.sections, others)
		if err := each(fromSample(job, dir)); err != nil {
			return err
		}
	}
	return nil
}

func fromSample(r Row, dir string) Row {
	t := newTranslation(r, dir)
	switch kind, input := strings.ToLower(t.take("inference-type")), t.takePath("input-path"); {
	case kind == "text2world":
		t.setTask(settings.Text2World)
	case kind != "image2world" && kind != "video2world":
		t.refuse("inference_type of a Cosmos-Predict2.5 list must be text2world, image2world or video2world, not %.40q", kind)
	case input == "":
		t.refuse("a Cosmos-Predict2.5 sample for %s needs an input_path", kind)
	default:
		t.setInput(input)
		if kind == "image2world" && !isPicture(input) {
			t.set("cond-frames", "1")
		}
	}
	if file := t.takePath("prompt-path"); file != "" {
		t.take("prompt") // the file outranks it there too
		t.set("prompt-file", file)
	}
	if size := t.take("resolution"); size != "" && size != "none" {
		height, width, ok := strings.Cut(size, ",")
		if !ok {
			t.refuse(`resolution of a Cosmos-Predict2.5 list must be "HEIGHT,WIDTH" or "none", not %.40q`, size)
		}
		t.set("height", height)
		t.set("width", width)
	}
	t.rename("name", IDKey, "guidance", "guidance-scale", "num-output-frames", "num-frames", "num-steps", "steps")
	return t.finish()
}

// actionModes has our name for each of cosmos-framework's modes with actions.
var actionModes = map[string]string{"forward_dynamics": "forward", "inverse_dynamics": "inverse", "wam": "policy"}

// fromFramework reads a job of Cosmos 3.
// Reference: OmniSampleOverrides in NVIDIA/cosmos-framework, cosmos_framework/inference/args.py.
func fromFramework(r Row, dir string) Row {
	t := newTranslation(r, dir)
	if sound, _ := strconv.ParseBool(t.take("enable-sound")); sound || t.take("sound-path") != "" {
		t.refuse("this job has sound (enable_sound, sound_path), which cosmos does not make; remove that key for a silent clip")
	}
	for _, key := range []string{"condition-frame-indexes-vision", "prompt-upsampling"} {
		if value := t.take(key); value != "" && value != "false" {
			t.refuse("cosmos lacks cosmos-framework's %s; remove it", strings.ReplaceAll(key, "-", "_"))
		}
	}

	mode := strings.ToLower(t.take("model-mode"))
	switch hasInput := t.from.has("vision-path"); {
	case actionModes[mode] != "":
		t.setTask(settings.Action)
		t.set("mode", actionModes[mode])
		if actions := t.take("action-path"); mode == "forward_dynamics" { // the other modes predict them
			t.set("actions", t.path("action-path", actions))
		}
		t.rename("domain-name", "domain", "action-chunk-size", "horizon", "image-size", "resolution", "view-point", "view-point")
	case len(t.from.sections) > 0:
		t.setControls()
	case mode == "text2image":
		t.setTask(settings.Txt2Img)
		t.take("num-frames")
	case mode == "text2video", mode == "" && !hasInput:
		t.setTask(settings.Text2World)
	case mode == "image2video", mode == "video2video", mode == "":
		t.setTask(settings.Video2World)
	default:
		t.refuse("cosmos lacks cosmos-framework's model_mode %.40q", mode)
	}

	input := t.takePath("vision-path")
	t.setInput(input)
	keep := t.take("condition-video-keep")
	if task, _ := t.to.Entries.Find(TaskKey); input != "" && !isPicture(input) && keep != "last" && slices.Contains(task.Values, string(settings.Video2World)) {
		t.set("context-first", "true")
	}
	t.set("prompt-file", t.takePath("prompt-path"))
	t.set("aspect", strings.ReplaceAll(t.take("aspect-ratio"), ",", ":"))
	t.rename("name", IDKey, "num-steps", "steps", "guidance", "guidance-scale", "shift", "flow-shift", "num-outputs", "count",
		"num-video-frames-per-chunk", "chunk-frames")
	return t.finish()
}

// setControls takes the sections of a transfer job, each named after its kind of control.
func (t *translation) setControls() {
	var controls, weights []string
	for _, s := range t.from.sections {
		control, options := canonical(s.key), newTranslation(s.Row, t.dir)
		if !slices.Contains([]string{"edge", "blur", "depth", "seg", "wsm"}, control) {
			return // finish reports it
		}
		if path := t.path("control-path", options.take("control-path")); path != "" {
			control += "=" + path
		}
		controls, weights = append(controls, control), append(weights, cmp.Or(options.take("weight"), "1"))
		t.set("edge-threshold", options.take("preset-edge-threshold"))
		t.set("blur-strength", options.take("preset-blur-strength"))
		for _, e := range options.from.Entries {
			t.refuse("cosmos lacks cosmos-framework's %.40s for a control; remove it", e.Key)
		}
	}
	t.setTask(settings.Transfer)
	t.to.Add("control", t.to.Line, controls...)
	if len(slices.Compact(slices.Clone(weights))) > 1 {
		t.to.Add("control-weight", t.to.Line, weights...)
	}
	t.take("num-frames") // which the controls decide there too
	t.rename("num-video-frames-per-chunk", "chunk-frames", "num-conditional-frames", "cond-frames", "max-frames", "num-frames",
		"emphasize-control-in-prompt", "name-controls")
	if t.take("negative-prompt-keep-metadata") == "false" {
		t.set("bare-negative", "true")
	}
	t.set("negative-prompt-file", t.takePath("negative-prompt-file"))
	for key, only := range map[string]string{
		"num-first-chunk-conditional-frames": "0", "share-vision-temporal-positions": "true",
		"show-control-condition": "false", "show-input": "false", "negative-metadata-mode": "none",
	} {
		if value := t.take(key); value != "" && value != only {
			t.refuse("cosmos has cosmos-framework's %s only as %s; remove it", strings.ReplaceAll(key, "-", "_"), only)
		}
	}
	t.from.sections = nil
}
