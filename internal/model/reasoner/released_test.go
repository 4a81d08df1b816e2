package reasoner

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
)

func releasedFile(t *testing.T, name string) string {
	if os.Getenv("COSMOS_TEST_RELEASED") == "" {
		t.Skip("COSMOS_TEST_RELEASED does not name a folder of the released models' small files")
	}
	return filepath.Join(os.Getenv("COSMOS_TEST_RELEASED"), name)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReleasedFilesHoldTheTextsTensors(t *testing.T) {
	for name, repo := range map[string]string{"cosmos3-edge": "nvidia/Cosmos3-Edge", "cosmos3-nano": "nvidia/Cosmos3-Nano"} {
		file, err := os.Open(releasedFile(t, "headers/"+name+".json.gz"))
		check(t, err)
		defer file.Close()
		text, err := gzip.NewReader(file)
		check(t, err)
		var files map[string]struct {
			Header map[string]struct{ Shape []int }
		}
		check(t, json.NewDecoder(text).Decode(&files))
		c, _ := Released(repo)
		layout := c.text.GenerateLayout()
		for name, file := range files {
			for stored, tensor := range file.Header {
				if path.Dir(name) == textFolder && slices.Equal(layout[textName(stored)], tensor.Shape) {
					delete(layout, textName(stored))
				}
			}
		}
		if len(layout) > 0 {
			t.Errorf("%s lacks %v", repo, layout)
		}
	}
}

func TestReleasedFilesHaveATemplateLikeOurs(t *testing.T) {
	template, err := os.ReadFile(releasedFile(t, "templates/qwen3-vl.jinja"))
	check(t, err)
	if got, want := withTemplate(t, template), withTemplate(t, nil); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
