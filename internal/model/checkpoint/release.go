package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// A Config is the content of a diffusers or transformers config.json.
type Config map[string]any

func (c Config) text() []byte {
	text, _ := json.Marshal(c) // of numbers, strings and lists
	return text
}

// A Release is a published size of a network. Single files carry no configuration,
// and some of it, such as the scale of RoPE, shows in no tensor.
type Release struct {
	Name   string
	Repo   string                  // on the hub; empty for a part that many repositories have
	Shapes map[string]tensor.Shape // enough to tell it by; nil for a tensor that it lacks. With none, only Repo tells it
	Config Config
}

// ReleasedConfig returns the config that the network has in a repository of the hub, or nil if it is not known.
func (f *Format) ReleasedConfig(repo string) []byte {
	for _, r := range f.Releases {
		if r.Repo == "" || r.Repo == repo {
			return r.Config.text()
		}
	}
	return nil
}

func (r Release) matches(src weights.Source) bool {
	for name, shape := range r.Shapes {
		info, err := src.Info(name)
		if errors.Is(err, weights.ErrMissing) != (shape == nil) || !slices.Equal(info.Shape, shape) {
			return false
		}
	}
	return r.Shapes != nil
}

// Shapes answers a [Format.Infer]'s questions, and remembers whether it could.
type Shapes struct {
	src        weights.Source
	incomplete bool
}

// Extent returns the length of a tensor's axis. It is never 0, so it is safe to divide by.
func (s *Shapes) Extent(name string, axis int) int {
	info, err := s.src.Info(name)
	if err != nil || axis >= len(info.Shape) || info.Shape[axis] == 0 {
		s.incomplete = true
		return 1
	}
	return info.Shape[axis]
}

// Layers counts the layers of a list, such as "blocks", up to the last that has any tensor.
func (s *Shapes) Layers(list string) (count int) {
	for _, name := range s.src.Names() {
		var i int
		if _, err := fmt.Sscanf(name, list+".%d.", &i); err == nil {
			count = max(count, i+1)
		}
	}
	return count
}

// configOf returns the name of the release that the shapes are those of, and their config. Either may be empty.
func (f *Format) configOf(src weights.Source) (release string, config []byte) {
	for _, r := range f.Releases {
		if r.matches(src) {
			return r.Name, r.Config.text()
		}
	}
	if f.Infer == nil {
		return "", nil
	}
	shapes := &Shapes{src: src}
	inferred := f.Infer(shapes)
	if shapes.incomplete {
		return "", nil
	}
	return "", inferred.text()
}
