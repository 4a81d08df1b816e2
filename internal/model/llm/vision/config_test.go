package vision_test

import (
	"image"
	"strings"
	"testing"

	"cosmos/internal/model/llm/vision"
)

// The tower itself is compared with transformers in package predict25, whose tiny model has one.

// The sizes are those of smart_resize in transformers.
func TestResized(t *testing.T) {
	c, err := vision.ParseConfig([]byte(`{"vision_config": {}}`))
	if err != nil {
		t.Fatal(err)
	}
	for from, want := range map[image.Point]image.Point{
		{624, 352}: {616, 364}, {70, 98}: {56, 112}, {48, 32}: {84, 56}, {900, 10}: {532, 28}, {8000, 4500}: {4760, 2688},
	} {
		if got := c.Resized(from); got != want {
			t.Errorf("%v became %v, want %v", from, got, want)
		}
	}
}

func TestRefusedConfigs(t *testing.T) {
	for keys, want := range map[string]string{
		`"depth": 0`: "depth is 0", `"num_heads": 5`: "multiple of 4", `"window_size": 20`: "28 or more", `"hidden_act": "gelu"`: "must be silu",
	} {
		if _, err := vision.ParseConfig([]byte(`{"vision_config": {` + keys + `}}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
