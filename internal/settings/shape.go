package settings

import (
	"cmp"
	"image"
	"maps"
	"math"
	"slices"
)

// wide is the aspect that auto stands for until an input's shape is known, and in a job with no input.
const wide = "16:9"

// NeedsShape reports whether the size waits for [Settings.ForShape]. Until then it is that of a wide clip.
func (s Settings) NeedsShape() bool {
	width, height := s.givenSize.X > 0, s.givenSize.Y > 0
	return s.Task != Action && s.Aspect == Auto && (!width && !height || width != height && s.Given("aspect"))
}

// ForShape returns s with the trained size that is nearest in shape to an input's, if it needs one.
func (s Settings) ForShape(input image.Point) Settings {
	if !s.NeedsShape() || input == (image.Point{}) {
		return s
	}
	s.shaped = true
	sizes := s.trainedSizes()
	distance := func(aspect string) float64 {
		return math.Abs(math.Log(float64(sizes[aspect][0]*input.Y) / float64(sizes[aspect][1]*input.X)))
	}
	s.setAspect(slices.MinFunc(slices.Sorted(maps.Keys(sizes)), func(a, b string) int { return cmp.Compare(distance(a), distance(b)) }))
	return s
}

// setAspect works out again the sides that the user did not give.
func (s *Settings) setAspect(aspect string) {
	s.Aspect, s.Width, s.Height = aspect, s.givenSize.X, s.givenSize.Y
	s.fillSize()
}

// fixedAspect returns the aspect, with wide for auto.
func (s Settings) fixedAspect() string {
	if s.Aspect == Auto {
		return wide
	}
	return s.Aspect
}

// trainedSizes returns the model's sizes at the job's resolution, by aspect.
func (s Settings) trainedSizes() map[string][2]int { return s.Family.Sizes[s.Resolution] }
