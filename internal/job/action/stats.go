package action

import (
	"cmp"
	"encoding/json"
	"fmt"

	"cosmos/internal/ml/tensor"
)

// Stats hold each value's 1st and 99th percentile in a data set. The model knows those as −1 and 1.
// The zero Stats change nothing. Reference: the methods quantile and quantile_rot in cosmos-framework.
type Stats struct {
	Low  []float64 `json:"q01"`
	High []float64 `json:"q99"`
}

// ReadStats reads the statistics of actions of a width, in cosmos-framework's JSON. Its errors follow the file's name.
func ReadStats(path string, width int) (Stats, error) {
	var file struct {
		Stats
		Raw    *Stats `json:"global_raw"` // those of the rotations too, which "global" leaves as they are
		Global *Stats `json:"global"`
	}
	data, err := readFile(path)
	if err != nil {
		return Stats{}, err
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return Stats{}, fmt.Errorf("is not a JSON object with the lists q01 and q99: %w", err)
	}
	s := *cmp.Or(file.Raw, file.Global, &file.Stats)
	if len(s.Low) != width || len(s.High) != width {
		return Stats{}, fmt.Errorf("has %d values in q01 and %d in q99, but an action has %d; give this domain's statistics", len(s.Low), len(s.High), width)
	}
	return s, nil
}

// Normalize returns actions in the model's units.
func (s Stats) Normalize(actions tensor.Tensor) tensor.Tensor {
	return s.apply(actions, func(x, middle, half float64) float64 { return (x - middle) / half })
}

// Denormalize returns actions in the data set's units.
func (s Stats) Denormalize(actions tensor.Tensor) tensor.Tensor {
	return s.apply(actions, func(x, middle, half float64) float64 { return x*half + middle })
}

func (s Stats) apply(actions tensor.Tensor, f func(x, middle, half float64) float64) tensor.Tensor {
	if s.Low == nil {
		return actions
	}
	out := tensor.New(tensor.F32, actions.Shape...)
	for i, x := range actions.Floats() {
		low, high := s.Low[i%len(s.Low)], s.High[i%len(s.Low)]
		out.Floats()[i] = float32(f(float64(x), (high+low)/2, max(high-low, 1e-8)/2))
	}
	return out
}
