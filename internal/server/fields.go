package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// A field is something that a request may say. No other text of a client's reaches the settings.
type field struct {
	name   string
	kind   string   // Images or Videos; empty for both
	key    string   // the setting that takes its text as it is, if there is one
	only   []string // all that it may be, if the setting does not check that
	upload bool
	// ignored marks a field of OpenAI's that has no effect here, such as quality. A value other than auto gets a warning.
	ignored bool
}

// The fields that code tells apart.
const (
	inputField       = "input_reference"
	initField        = "image"
	maskField        = "mask"
	controlField     = "control_reference"
	controlTypeField = "control_type"
	maxFramesField   = "extra_params.max_frames"
	imageSizeField   = "extra_params.image_size"
	metadataField    = "extra_params.negative_metadata_mode"
	actionField      = "extra_params.action"
	modeField        = "extra_params.action_mode"
	actionDimField   = "extra_params.raw_action_dim"
	guardField       = "extra_params.guardrails"
	contextField     = "extra_params.condition_frame_indexes_vision"
	keepField        = "extra_params.condition_video_keep"
	durationField    = "extra_params.use_duration_template"
	resolutionField  = "extra_params.use_resolution_template"
)

var (
	eitherWay = []string{"true", "false"}
	onlyFalse = []string{"false"}
)

// fields follows OpenAI's client, vLLM-Omni's videos_api.md and the cookbooks of NVIDIA/cosmos.
var fields = append([]field{
	{name: "model"},
	{name: "user"},
	{name: "safety_identifier"},
	{name: "vae_use_slicing", only: eitherWay},
	{name: "vae_use_tiling", only: eitherWay},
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
	{name: maskField, upload: true},
	{name: guardField, only: eitherWay},
	{name: durationField, only: eitherWay},
	{name: resolutionField, only: eitherWay},
	{name: metadataField, only: []string{"same", "none"}},
	{name: "extra_params.resolution", key: "resolution"},

	{name: "n", kind: Images, key: "count"},
	{name: "response_format", kind: Images, only: []string{"b64_json", "url"}},
	{name: "output_format", kind: Images, only: []string{"png", "jpeg"}},
	{name: "stream", kind: Images, only: onlyFalse},
	{name: "partial_images", kind: Images, only: []string{"0"}},
	{name: "background", kind: Images, only: []string{"auto", "opaque"}},
	{name: "output_compression", kind: Images, ignored: true},
	{name: "quality", kind: Images, ignored: true},
	{name: "style", kind: Images, ignored: true},
	{name: "moderation", kind: Images, ignored: true},
	{name: "input_fidelity", kind: Images, ignored: true},
	{name: initField, kind: Images, upload: true},
	{name: "strength", kind: Images, key: "strength"},

	{name: "num_frames", kind: Videos},
	{name: "seconds", kind: Videos},
	{name: "fps", kind: Videos, key: "fps"},
	{name: "output_format", kind: Videos, only: []string{"mp4", "webm", "gif", "apng"}},
	{name: "generate_sound", kind: Videos, only: onlyFalse},
	{name: "enable_frame_interpolation", kind: Videos, only: onlyFalse},
	{name: inputField, kind: Videos, upload: true},
	{name: contextField, kind: Videos},
	{name: keepField, kind: Videos, only: []string{"first", "last"}},
	{name: "extra_params.num_conditional_frames", kind: Videos, key: "cond-frames"},
	{name: "extra_params.num_video_frames_per_chunk", kind: Videos, key: "chunk-frames"},

	{name: controlTypeField, kind: Videos, only: controlKinds},
	{name: controlField, kind: Videos, upload: true},
	{name: "extra_params.control_guidance", kind: Videos, key: "control-guidance"},
	{name: "extra_params.edge.preset_edge_threshold", kind: Videos, key: "edge-threshold"},
	{name: "extra_params.blur.preset_blur_strength", kind: Videos, key: "blur-strength"},
	{name: "extra_params.emphasize_control_in_prompt", kind: Videos, key: "name-controls"},
	{name: maxFramesField, kind: Videos},
	{name: "extra_params.show_control_condition", kind: Videos, only: onlyFalse},
	{name: "extra_params.show_input", kind: Videos, only: onlyFalse},
	{name: "extra_params.share_vision_temporal_positions", kind: Videos, only: []string{"true"}},
	{name: "extra_params.num_first_chunk_conditional_frames", kind: Videos, only: []string{"0"}},

	{name: modeField, kind: Videos, key: "mode"},
	{name: "extra_params.domain_name", kind: Videos, key: "domain"},
	{name: "extra_params.domain_id", kind: Videos, key: "domain"},
	{name: "extra_params.action_chunk_size", kind: Videos, key: "horizon"},
	{name: "extra_params.view_point", kind: Videos, key: "view-point"},
	{name: imageSizeField, kind: Videos, key: "resolution"},
	{name: actionField, kind: Videos},
	{name: actionDimField, kind: Videos},
}, hintFields()...)

// references names the upload that each of these fields stands for. Their value is a data: URL.
var references = map[string]string{
	"image_reference.image_url": inputField, "video_reference.video_url": inputField, inputField + ".image_url": inputField,
	"images.image_url": initField, maskField + ".image_url": maskField,
}

func (f field) isFor(kind string) bool { return f.kind == "" || f.kind == kind }

func findField(name, kind string) (field, bool) {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name && f.isFor(kind) }); i >= 0 {
		return fields[i], true
	}
	return field{}, false
}

func unknownField(name, kind string) *problem {
	if strings.HasSuffix(name, ".control_path") {
		return badField(name, "cannot name a file on the server; upload the control as %s", controlField)
	}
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
	"image": inputField, "video": inputField, "init-image": initField, "mask": maskField, "control": controlTypeField,
	"num-frames": "num_frames", "canvas-width": "size", "canvas-height": "size", "bare-negative": metadataField, "actions": actionField, "context-first": keepField, "from-end": keepField,
}

// fieldFor returns the field by which a request sets a key, or "" if it cannot.
func (req request) fieldFor(key string) string {
	switch {
	case (key == "width" || key == "height") && req.has("size"):
		return "size"
	case key == "cond-frames" && req.has(contextField):
		return contextField
	case key == "num-frames" && req.has(maxFramesField) && !req.has("num_frames"):
		return maxFramesField
	case key == "control-weight" && len(req.controls()) > 0:
		return weightField(req.controls()[0])
	case key == "num-frames" && req.has("seconds") && !req.has("num_frames"):
		return "seconds"
	}
	name := sources[key]
	for _, f := range fields {
		if f.key == key && (name == "" || req.has(f.name)) {
			name = f.name
		}
	}
	return name
}

// ignoredFields returns a warning for each field that was given and has no effect.
func (req request) ignoredFields() (warnings []string) {
	for _, f := range fields {
		if f.ignored && req.has(f.name) && req.Fields[f.name] != settings.Auto {
			warnings = append(warnings, f.name+" has no effect on this server")
		}
	}
	return warnings
}
