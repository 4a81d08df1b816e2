package action

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cosmos/internal/ml/tensor"
)

// Stats hold each value's 1st and 99th percentile in a data set. The model knows those as −1 and 1.
// The zero Stats change nothing. Reference: the methods quantile and quantile_rot in cosmos-framework.
type Stats struct {
	Low  []float64 `json:"q01"`
	High []float64 `json:"q99"`
}

// maxStatsBytes holds those of a data set with many cameras.
const maxStatsBytes = 16 << 20

// ReadStats reads the statistics of actions of a width. path is cosmos-framework's JSON, or a LeRobot data set's meta/stats.json or
// its folder. If the file has wider values, a number that the domain allows, the first are taken. Its errors follow the file's name.
func ReadStats(path string, width, wider int) (Stats, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "meta", "stats.json")
	}
	data, err := readFile(path, maxStatsBytes)
	if err != nil {
		return Stats{}, err
	}
	return parseStats(data, width, wider)
}

func parseStats(data []byte, width, wider int) (Stats, error) {
	type quantiles struct{ Q01, Q99 []number }
	var file struct {
		quantiles
		Raw            *quantiles `json:"global_raw"` // those of the rotations too, which "global" leaves as they are
		Global, Action *quantiles
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return Stats{}, fmt.Errorf("is not a JSON object with the lists q01 and q99: %w", err)
	}
	q := *cmp.Or(file.Raw, file.Global, file.Action, &file.quantiles)
	switch n := len(q.Q01); {
	case n == 0 && file.Action != nil:
		return Stats{}, errors.New("has no q01 and q99 for action, as older LeRobot data sets do not; add them with lerobot's augment_dataset_quantile_stats.py")
	case n == 0:
		return Stats{}, errors.New("has no lists q01 and q99, at its top or under action; give the data set's statistics")
	case n != len(q.Q99) || n != width && (n != wider || n < width):
		return Stats{}, fmt.Errorf("has %d values in q01 and %d in q99, but an action has %d; give this domain's statistics", n, len(q.Q99), width)
	}
	var s Stats
	for i := range width {
		low, high := float64(q.Q01[i]), float64(q.Q99[i])
		if ordered := low <= high; !ordered {
			return Stats{}, fmt.Errorf("has q01 %g and q99 %g for value %d; give two numbers, the lower first", low, high, i+1)
		}
		s.Low, s.High = append(s.Low, low), append(s.High, high)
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
