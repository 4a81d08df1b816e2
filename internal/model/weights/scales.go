package weights

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// attachScales moves each layer's scale and description into its weight, and drops what serves only
// fp8 arithmetic. ComfyUI wrote scale_weight at first and weight_scale later;
// transformers writes weight_scale_inv, which despite its name is a factor too.
func (a *Archive) attachScales() {
	a.dropQuantizers()
	for name, s := range a.tensors {
		dot := strings.LastIndexByte(name, '.') + 1
		switch name[dot:] {
		case "scale_weight", "weight_scale", "weight_scale_inv":
			if weight, ok := a.tensors[name[:dot]+"weight"]; ok {
				weight.scale = &s
				a.tensors[name[:dot]+"weight"] = weight
				delete(a.tensors, name)
			}
		case "comfy_quant":
			if weight, ok := a.tensors[name[:dot]+"weight"]; ok {
				weight.description = s.data
				a.tensors[name[:dot]+"weight"] = weight
			}
			delete(a.tensors, name)
		case "scaled_fp8", "scale_input", "input_scale":
			delete(a.tensors, name)
		}
	}
}

// dropQuantizers removes the state that NVIDIA's ModelOpt saves beside a layer. If the weight is
// fp8 and has no other scale, its quantizer's becomes its weight_scale.
func (a *Archive) dropQuantizers() {
	for _, name := range a.Names() {
		if !strings.HasSuffix(name, "_quantizer._amax") && !strings.HasSuffix(name, "_quantizer._scale") {
			continue
		}
		if layer, ok := strings.CutSuffix(name, "weight_quantizer._scale"); ok && strings.HasPrefix(a.tensors[layer+"weight"].element, "F8_") {
			if _, has := a.tensors[layer+"weight_scale"]; !has {
				a.tensors[layer+"weight_scale"] = a.tensors[name]
			}
		}
		delete(a.tensors, name)
	}
}

// checkScale accepts one scale for the whole tensor, or one for each row.
func (s stored) checkScale() error {
	_, err := s.scale.info()
	n := s.scale.shape.Len()
	perRow := len(s.shape) > 0 && n > 1 && n == s.shape[0] && n == s.scale.shape[0]
	if err != nil || n != 1 && !perRow || dtypes[s.element].Block() > 1 {
		return fmt.Errorf("with %s scales of shape %v; use a checkpoint with one scale a tensor or a row", s.scale.element, s.scale.shape)
	}
	return nil
}

// rowScales returns a factor for each index of the first axis.
func (s stored) rowScales(rows int) []float32 {
	info, _ := s.scale.info() // checkScale has seen the error
	scales := s.scale.load(info).Floats()
	return slices.Repeat(scales, rows/len(scales))
}

// attachDescriptions gives each layer its part of the header's _quantization_metadata, which may leave out the names' prefix.
func (a *Archive) attachDescriptions() error {
	var header struct{ Layers map[string]json.RawMessage }
	if text, ok := a.Metadata["_quantization_metadata"]; !ok {
		return nil
	} else if err := json.Unmarshal([]byte(text), &header); err != nil {
		return damaged(fmt.Errorf("its _quantization_metadata cannot be read (%w)", err))
	}
	for name, s := range a.tensors {
		for layer, more := strings.CutSuffix(name, ".weight"); more && s.description == nil; _, layer, more = strings.Cut(layer, ".") {
			s.description = header.Layers[layer]
		}
		s.unlisted = s.description == nil && len(header.Layers) > 0
		a.tensors[name] = s
	}
	return nil
}

// A rotation is what ComfyUI's description of an int8 layer says of it, at its top or under "params".
type rotation struct {
	Rotated bool `json:"convrot"`
	Group   int  `json:"convrot_groupsize"`
}

// group returns the number of columns that were rotated together, or 0.
// Rotated values that are taken for plain ones give noise and no error, so any doubt is an error here.
func (s stored) group() (int, error) {
	isInt8, isFP8 := s.element == "I8", strings.HasPrefix(s.element, "F8_")
	if isInt8 && s.description == nil && s.unlisted {
		return 0, errors.New("in int8, but its _quantization_metadata does not list that layer, as when tensors are renamed; use the file as it was published")
	}
	if !isInt8 && !isFP8 || s.description == nil {
		return 0, nil
	}
	var d struct {
		Format string
		rotation
		Params rotation
	}
	if json.Unmarshal(s.description, &d) != nil && json.Unmarshal(s.description, &d.Format) != nil {
		return 0, fmt.Errorf("with the unreadable description %.200q; download it again", s.description)
	}
	switch group := cmp.Or(d.Group, d.Params.Group, 256); {
	case isInt8 && !slices.Contains([]string{"", "int8_tensorwise", "int8_rowwise"}, d.Format):
		return 0, fmt.Errorf("as %.40q, %s", d.Format, unreadable)
	case !d.Rotated && !d.Params.Rotated:
		return 0, nil
	case isFP8:
		return 0, fmt.Errorf("as rotated fp8, %s", unreadable)
	case group < 4 || bits.OnesCount(uint(group)) != 1 || bits.TrailingZeros(uint(group))%2 != 0 || len(s.shape) != 2 || s.shape[1]%group != 0:
		return 0, fmt.Errorf("of shape %v, rotated in groups of %d, which is no power of 4 that divides its rows; download it again", s.shape, group)
	default:
		return group, nil
	}
}
