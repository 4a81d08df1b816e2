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
	request := Request{Repo: "google-t5/t5-small", Files: TopLevel}
	snapshots, err := c.Get(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
	if got := filesUnder(snapshots[0].Dir); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if again, _ := c.Cached(request); again != snapshots[0] {
		t.Errorf("the cache has %v, want %v", again, snapshots[0])
	}
}
