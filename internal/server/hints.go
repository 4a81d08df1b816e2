package server

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/settings"
)

// controlKinds are the values of control_type. Each is also a member of extra_params, which vLLM-Omni calls a hint.
var controlKinds = []string{"edge", "blur", "depth", "seg", "wsm"}

func hintField(kind string) string   { return "extra_params." + kind }
func weightField(kind string) string { return hintField(kind) + ".control_weight" }

func isHint(name string) bool {
	return slices.ContainsFunc(controlKinds, func(kind string) bool { return name == hintField(kind) })
}

func hintFields() (list []field) {
	for _, kind := range controlKinds {
		list = append(list, field{name: hintField(kind), kind: Videos, only: eitherWay}, field{name: weightField(kind), kind: Videos})
	}
	return list
}

// controls returns the kinds of control that a request names, in either way.
func (req request) controls() (kinds []string) {
	for _, kind := range controlKinds {
		named := req.Fields[controlTypeField] == kind || req.Fields[hintField(kind)] == "true"
		for name := range req.Fields {
			named = named || strings.HasPrefix(name, hintField(kind)+".")
		}
		if named {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// controlLayer translates the controls of a request whose files are in dir.
func (req request) controlLayer(dir string) (layer settings.Layer, err error) {
	kinds, uploaded := req.controls(), req.Fields[controlTypeField]
	if len(kinds) == 1 {
		uploaded = kinds[0]
	}
	switch {
	case req.has(controlField) && uploaded == "":
		return nil, badField(controlField, "needs control_type, such as depth")
	case len(kinds) == 0 && req.has(maxFramesField):
		return nil, badField(maxFramesField, "is for a transfer; give control_type, or use num_frames")
	case len(kinds) == 0:
		return nil, nil
	}
	controls, weights := settings.Entry{Key: "control"}, settings.Entry{Key: "control-weight"}
	for _, kind := range kinds {
		weights.Values = append(weights.Values, cmp.Or(req.Fields[weightField(kind)], "1"))
		if kind == uploaded && req.has(controlField) {
			kind += "=" + filepath.Join(dir, controlField)
		}
		controls.Values = append(controls.Values, kind)
	}
	layer = settings.Layer{controls}
	if slices.ContainsFunc(kinds, func(kind string) bool { return req.has(weightField(kind)) }) {
		layer = append(layer, weights)
	}
	return layer, nil
}

// length returns num_frames, or max_frames if that is less. It is empty if neither bounds the clip.
func (req request) length() (string, error) {
	asked := req.Fields["num_frames"]
	if !req.has(maxFramesField) {
		return asked, nil
	}
	most, err := strconv.Atoi(req.Fields[maxFramesField])
	if err != nil || most < 1 {
		return "", badField(maxFramesField, "must be a whole number above 0")
	}
	if n, _ := strconv.Atoi(asked); most < n || asked == "" && most <= maxFrames {
		return strconv.Itoa(most), nil
	}
	return asked, nil
}
