package server

import (
	"cmp"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/settings"
)

// The limits of one request.
const (
	maxPromptBytes = 64 << 10
	maxSide        = 2048
	maxFrames      = 1001
	maxSteps       = 200
	maxImages      = 10
)

// A request is what a client asked for, in the API's words.
type request struct {
	Kind        string            `json:"kind"`
	Fields      map[string]string `json:"fields"`
	InputIsClip bool              `json:"input_is_clip,omitempty"`
}

func (req request) has(field string) bool {
	_, ok := req.Fields[field]
	return ok
}

func (req request) task() settings.Task {
	switch {
	case req.Kind == Images:
		return settings.Txt2Img
	case req.has(modeField):
		return settings.Action
	case len(req.controls()) > 0:
		return settings.Transfer
	case req.has(inputField):
		return settings.Video2World
	}
	return settings.Text2World
}

// format returns the ending of the result's name.
func (req request) format() string {
	return cmp.Or(req.Fields["output_format"], map[string]string{Images: "png", Videos: "mp4"}[req.Kind])
}

func (req request) clip(s settings.Settings) clip {
	return clip{req.Fields["prompt"], s.Width, s.Height, s.Frames, s.FPS, s.Seed, req.format(), s.PredictsActions()}
}

// The files in a job's folder, besides its uploads and its result.
const (
	givenActions     = "action.json"
	predictedActions = "predicted.json"
)

// layer translates a request whose files are in dir.
func (req request) layer(dir string) (layer settings.Layer, err error) {
	add := func(key, value string) { layer = append(layer, settings.Entry{Key: key, Values: []string{value}}) }
	given := map[string]string{} // the field that set each key
	for _, f := range fields {
		if f.key == "" || !req.has(f.name) {
			continue
		}
		if other := given[f.key]; other != "" && req.Fields[other] != req.Fields[f.name] {
			return nil, badField(f.name, "cannot go with %s; keep one", other)
		}
		given[f.key] = f.name
		add(f.key, req.Fields[f.name])
	}
	if size := strings.ToLower(req.Fields["size"]); req.has("size") && size != settings.Auto {
		width, height, ok := strings.Cut(size, "x")
		if !ok || req.has("width") || req.has("height") {
			return nil, badField("size", "must be written like 1280x720, and cannot go with width or height")
		}
		of := ""
		if req.task() == settings.Action { // As in vLLM-Omni, the input is fitted into it and padded.
			of = "canvas-"
		}
		add(of+"width", width)
		add(of+"height", height)
	}
	frames, err := req.length()
	if err != nil {
		return nil, err
	} else if frames != "" || req.has("num_frames") {
		add("num-frames", frames)
	}
	if req.has(metadataField) {
		add("bare-negative", strconv.FormatBool(req.Fields[metadataField] == "none"))
	}
	if req.has(contextField) { // they count latent frames
		var indices []int
		_ = json.Unmarshal([]byte(req.Fields[contextField]), &indices)
		if n := len(indices); n == 0 || indices[0] != 0 || indices[n-1] != n-1 || !slices.IsSorted(indices) || len(slices.Compact(indices)) != n {
			return nil, badField(contextField, "must count up from 0, as in [0, 1]")
		}
		add("cond-frames", strconv.Itoa(4*len(indices)-3))
	}
	if req.has(keepField) && req.task() == settings.Action {
		add("from-end", strconv.FormatBool(req.Fields[keepField] == "last"))
	} else if req.has(keepField) {
		add("context-first", strconv.FormatBool(req.Fields[keepField] == "first"))
	}

	if req.InputIsClip {
		add("video", filepath.Join(dir, inputField))
	} else if req.has(inputField) {
		add("image", filepath.Join(dir, inputField))
	}
	if req.has(initField) {
		add("init-image", filepath.Join(dir, initField))
	}
	if req.has(maskField) {
		add("mask", filepath.Join(dir, maskField))
	}
	if req.has(actionField) {
		add("actions", filepath.Join(dir, givenActions))
	}
	add("output", filepath.Join(dir, "result."+req.format()))
	controls, err := req.controlLayer(dir)
	return append(layer, controls...), err
}

// implied translates the fields whose meaning depends on the model.
func (req request) implied(s settings.Settings, dir string) (layer settings.Layer, err error) {
	add := func(key, value string) { layer = append(layer, settings.Entry{Key: key, Values: []string{value}}) }
	if req.has("seconds") && !req.has("num_frames") {
		seconds, err := strconv.ParseFloat(req.Fields["seconds"], 64)
		if inside := seconds > 0 && seconds*s.FPS <= maxFrames; err != nil || !inside {
			return nil, badField("seconds", "must be a number above 0, and %.4g at most", maxFrames/s.FPS)
		}
		add("num-frames", strconv.Itoa(4*max(int(math.Round(seconds*s.FPS/4)), 1)+1))
	}
	for _, template := range [][2]string{{durationField, "omit-duration"}, {resolutionField, "omit-resolution"}} {
		field, key := template[0], template[1]
		if slices.Contains(s.Family.Keys, key) && req.has(field) {
			add(key, strconv.FormatBool(req.Fields[field] == "false"))
		} else if req.Fields[field] == "true" {
			return nil, badField(field, "has no meaning for %s; remove it", s.Family.Title)
		}
	}
	if s.PredictsActions() {
		add("save-actions", filepath.Join(dir, predictedActions))
	}
	return layer, nil
}

func checkLimits(s settings.Settings) error {
	for _, limit := range []struct {
		key, unit   string
		value, most int
	}{
		{"prompt", "bytes", len(s.Prompts[0]), maxPromptBytes},
		{"negative-prompt", "bytes", len(s.NegativePrompt), maxPromptBytes},
		{"width", "pixels", s.Width, maxSide},
		{"height", "pixels", s.Height, maxSide},
		{"canvas-width", "pixels", s.CanvasWidth, maxSide},
		{"canvas-height", "pixels", s.CanvasHeight, maxSide},
		{"num-frames", "frames", s.Frames, maxFrames},
		{"chunk-frames", "frames", s.ChunkFrames, maxFrames},
		{"steps", "steps", s.Steps, maxSteps},
		{"count", "images", s.Count, maxImages},
	} {
		if limit.value > limit.most {
			return s.Errorf(limit.key, "comes to %d %s, and this server's limit is %d", limit.value, limit.unit, limit.most)
		}
	}
	return nil
}
