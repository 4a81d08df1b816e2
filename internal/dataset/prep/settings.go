package prep

import (
	"cmp"
	"image"
	"maps"
	"slices"
	"strings"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// Limits, all far above real use.
const (
	MaxFileBytes = 16 << 30 // of one batch's pixels, as float32
	MaxSamples   = 100_000  // from one clip, in a batch, and in the cache
)

// Settings say how clips become tensors, step by step. A zero leaves its step out.
type Settings struct {
	// Frames are chosen evenly, or by rate.
	Count                int
	FPS                  float64
	MinFrames, MaxFrames int

	// They are resized to a size, or by their edges, and then cropped.
	Size                     image.Point
	MaxSize, MinSize, Stride int
	Filter                   string
	Crop                     image.Point

	// Each clip gives a sample for each window and brightness.
	Window, Windows int
	Brightness      []float64

	// Values go from [0, 1] to (value - mean) / std.
	Mean, Std []float64 // one for all channels, or three
	Grey      bool
	DType     string

	BatchSize, CacheSize int
	Shuffle              bool
	Seed                 uint64
}

// Defaults returns the settings that a preset starts from: every frame as it is, in [0, 1].
func Defaults() Settings {
	return Settings{
		Filter: "bicubic", Windows: 1, Brightness: []float64{1}, Mean: []float64{0}, Std: []float64{1},
		DType: "fp32", BatchSize: 1, CacheSize: 10,
	}
}

var (
	filters = map[string]resize.Filter{"bilinear": resize.Bilinear, "bicubic": resize.Bicubic, "lanczos": resize.Lanczos}
	dtypes  = map[string]tensor.DType{"fp32": tensor.F32, "bf16": tensor.BF16, "fp16": tensor.F16}
)

// Check returns a usage error about the first setting that is wrong.
func (s Settings) Check() error {
	// Within these, (value - mean) / std is finite even in fp16.
	const leastStd, most = 1e-4, 1000
	err := cmp.Or(
		within("count", 0, video.MaxChosen, s.Count),
		within("fps", 0, most, s.FPS),
		within("min-frames", 0, video.MaxChosen, s.MinFrames),
		within("max-frames", 0, video.MaxChosen, s.MaxFrames),
		checkSize("size", s.Size),
		within("max-size", 0, video.MaxSide, s.MaxSize),
		within("min-size", 0, cmp.Or(s.MaxSize, video.MaxSide), s.MinSize),
		within("stride", 0, cmp.Or(s.MaxSize, video.MaxSide), s.Stride),
		among("filter", s.Filter, filters),
		checkSize("crop", s.Crop),
		within("window", 0, video.MaxChosen, s.Window),
		within("windows", 1, MaxSamples/max(len(s.Brightness), 1), s.Windows),
		within("brightness", 0, most, s.Brightness...),
		within("mean", 0, 1, s.Mean...),
		within("std", leastStd, most, s.Std...),
		among("dtype", s.DType, dtypes),
		within("batch-size", 1, MaxSamples, s.BatchSize),
		within("cache-size", 1, MaxSamples, s.CacheSize),
	)
	switch {
	case err != nil:
		return err
	case s.Count > 0 && s.FPS > 0:
		return usage.Errorf("count and fps both choose the frames; give one")
	case s.FPS == 0 && s.MinFrames+s.MaxFrames > 0:
		return usage.Errorf("min-frames and max-frames work only with fps; add that, or use count")
	case s.Size != image.Point{} && s.MaxSize+s.MinSize+s.Stride > 0:
		return usage.Errorf("size leaves nothing for max-size, min-size or stride to choose; give it or them")
	case s.Windows > 1 && s.Window == 0:
		return usage.Errorf("windows needs the frames in each; add window")
	case len(s.Brightness) == 0:
		return usage.Errorf("brightness is empty; give 1 to keep it")
	case len(s.Mean) != 1 && len(s.Mean) != 3, len(s.Std) != 1 && len(s.Std) != 3:
		return usage.Errorf("mean has %d values and std %d; give each one, or three for red, green and blue", len(s.Mean), len(s.Std))
	}
	return nil
}

func within[T int | float64](name string, least, most T, values ...T) error {
	for _, value := range values {
		if inside := value >= least && value <= most; !inside { // as a NaN is not
			return usage.Errorf("%s is %v; it must be from %v to %v", name, value, least, most)
		}
	}
	return nil
}

func among[T any](name, value string, choices map[string]T) error {
	if _, ok := choices[value]; !ok {
		return usage.Errorf("%s is %q; it must be one of %s", name, value, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return nil
}

func checkSize(name string, size image.Point) error {
	if size == (image.Point{}) {
		return nil
	}
	return video.CheckSize(name, size.X, size.Y)
}
