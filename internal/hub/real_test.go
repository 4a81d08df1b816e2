package hub

import (
	"os"
	"slices"
	"testing"
)

func TestRealHub(t *testing.T) {
	if os.Getenv("COSMOS_TEST_HUB") != "1" {
		t.Skip("set COSMOS_TEST_HUB=1 to download google-t5/t5-small (243 MB)")
	}
	c := New(Options{CacheDir: t.TempDir()})
	dir, err := c.Snapshot(t.Context(), "google-t5/t5-small", Model)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
	if got := filesUnder(dir); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	if again, err := c.Snapshot(t.Context(), "google-t5/t5-small", Model); again != dir {
		t.Errorf("offline, got %q, %v; want %q", again, err, dir)
	}
}
