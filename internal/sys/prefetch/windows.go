package prefetch

import "math"

// WindowStart returns the first frame of the i-th of n evenly spaced windows, in a clip that is
// spare frames longer than one window. The first starts with the clip, and any last ends with it.
func WindowStart(spare, i, n int) int {
	return int(math.RoundToEven(float64(i*spare) / float64(max(n-1, 1))))
}
