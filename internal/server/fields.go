package server

import (
	"fmt"
	"net/http"
	"slices"

	"cosmos/internal/sys/usage"
)

// A field is something that a request may say. No other text of a client's reaches the settings.
type field struct {
	name   string
	kind   string   // Images or Videos; empty for both
	key    string   // the setting that takes its text as it is, if there is one
	only   []string // all that it may be, if the setting does not check that
	upload bool
}

// The fields that code tells apart.
const (
	inputField      = "input_reference"
	initField       = "image"
	controlField    = "control_reference"
	actionField     = "extra_params.action"
	modeField       = "extra_params.action_mode"
	actionDimField  = "extra_params.raw_action_dim"
	guardField      = "extra_params.guardrails"
	contextField    = "extra_params.condition_frame_indexes_vision"
	keepField       = "extra_params.condition_video_keep"
	durationField   = "extra_params.use_duration_template"
	resolutionField = "extra_params.use_resolution_template"
)

var eitherWay = []string{"true", "false"}

// fields follows OpenAI's client, vLLM-Omni's videos_api.md and the cookbooks of NVIDIA/cosmos.
var fields = []field{
	{name: "model"},
	{name: "user"},
	{name: "prompt", key: "prompt"},
	{name: "negative_prompt", key: "negative-prompt"},
	{name: "max_sequence_length", key: "max-sequence-length"},
	{name: "size"},
	{name: "width", key: "width"},
	{name: "height", key: "height"},
	{name: "aspect_ratio", key: "aspect"},
	{name: "num_inference_steps", key: "steps"},
	{name: "guidance_scale", key: "guidance-scale"},
	{name: "flow_shift", key: "flow-shift"},
	{name: "seed", key: "seed"},
	{name: guardField, only: eitherWay},
	{name: durationField, only: eitherWay},
	{name: resolutionField, only: eitherWay},

	{name: "n", kind: Images, key: "count"},
	{name: "response_format", kind: Images, only: []string{"b64_json"}},
	{name: "output_format", kind: Images, only: []string{"png", "jpeg"}},
	{name: "stream", kind: Images, only: []string{"false"}},
	{name: initField, kind: Images, upload: true},
	{name: "strength", kind: Images, key: "strength"},

	{name: "num_frames", kind: Videos, key: "num-frames"},
	{name: "seconds", kind: Videos},
	{name: "fps", kind: Videos, key: "fps"},
	{name: "output_format", kind: Videos, only: []string{"mp4", "webm", "gif"}},
	{name: "generate_sound", kind: Videos, only: []string{"false"}},
	{name: inputField, kind: Videos, upload: true},
	{name: contextField, kind: Videos},
	{name: keepField, kind: Videos, only: []string{"first", "last"}},
	{name: "extra_params.num_conditional_frames", kind: Videos, key: "cond-frames"},
	{name: "extra_params.num_video_frames_per_chunk", kind: Videos, key: "chunk-frames"},

	{name: "control_type", kind: Videos, only: []string{"edge", "blur", "depth", "seg", "wsm"}},
	{name: controlField, kind: Videos, upload: true},
	{name: "extra_params.control_guidance", kind: Videos, key: "control-guidance"},

	{name: modeField, kind: Videos, key: "mode"},
	{name: "extra_params.domain_name", kind: Videos, key: "domain"},
	{name: "extra_params.action_chunk_size", kind: Videos, key: "horizon"},
	{name: "extra_params.view_point", kind: Videos, key: "view-point"},
	{name: "extra_params.image_size", kind: Videos, key: "resolution"},
	{name: actionField, kind: Videos},
	{name: actionDimField, kind: Videos},
}

func (f field) isFor(kind string) bool { return f.kind == "" || f.kind == kind }

func findField(name, kind string) (field, bool) {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name && f.isFor(kind) }); i >= 0 {
		return fields[i], true
	}
	return field{}, false
}

func unknownField(name, kind string) *problem {
	var names []string
	for _, f := range fields {
		if f.isFor(kind) {
			names = append(names, f.name)
		}
	}
	name = fmt.Sprintf("%.60s", name)
	remedy := usage.Suggest(name, names, "%q", "remove it.")
	return refuse(http.StatusBadRequest, "unknown_parameter", "this server takes no field %q for %s; %s", name, kind, remedy).about(name)
}

// sources has the fields that give a setting its value in some other way than as they are.
var sources = map[string]string{
	"image": inputField, "video": inputField, "init-image": initField, "control": "control_type", "actions": actionField, "context-first": keepField,
}

// fieldFor returns the field by which a request sets a key, or "" if it cannot.
func (req request) fieldFor(key string) string {
	switch {
	case (key == "width" || key == "height") && req.has("size"):
		return "size"
	case key == "cond-frames" && req.has(contextField):
		return contextField
	case key == "num-frames" && req.has("seconds") && !req.has("num_frames"):
		return "seconds"
	}
	if i := slices.IndexFunc(fields, func(f field) bool { return f.key == key }); i >= 0 {
		return fields[i].name
	}
	return sources[key]
}
