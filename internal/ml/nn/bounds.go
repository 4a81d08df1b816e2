package nn

import "fmt"

// A Bound is a value in a model's config, with the largest that is accepted for it.
// The limits lie far above any released model's, and keep sizes from overflowing.
type Bound struct {
	key         string
	value, most int
}

// Count bounds a number of layers or heads, or the size of a head.
func Count(key string, value int) Bound { return Bound{key, value, 1 << 10} }

// Width bounds the width of a layer.
func Width(key string, value int) Bound { return Bound{key, value, 1 << 20} }

// CheckBounds reports the first value that is out of bounds.
func CheckBounds(bounds ...Bound) error {
	for _, b := range bounds {
		if b.value < 1 || b.value > b.most {
			return fmt.Errorf("%s is %d, but must be from 1 to %d", b.key, b.value, b.most)
		}
	}
	return nil
}

// PaddedLength returns the first of 32, 128, 512 and so on that holds the tokens.
// A device with fixed shapes takes prompts at these lengths, so that it compiles few programs.
func PaddedLength(tokens int) int {
	length := 32
	for length < tokens {
		length *= 4
	}
	return length
}
