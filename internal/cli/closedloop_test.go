package cli_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/disintegration/imaging"
)

// The example's loop must give the frames that gen gives, when each step goes on from the end of the one before.
func TestTheClosedLoopExample(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip(err)
	}
	clone, _ := filepath.Abs("../..")
	model, start := filepath.Join(clone, "testdata/cosmos3/edge"), filepath.Join(clone, "testdata/frames/f4.png")
	s := serve(t, "--model", model, "--only", "videos", "--steps", "2", "--canvas-width", "48", "--canvas-height", "32")
	url := s.url.Load().(string) + "/v1"
	t.Chdir(t.TempDir())
	run := func(words string, more ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "env", append(strings.Fields(words), more...)...)
		cmd.Env = s.env
		if said, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", words, err, said)
		}
	}
	const policy = `echo "$0" >>seen; n=$(wc -l <seen); echo "[[0.$((n)), 0], [0, 1], [1, 0], [0, 0]]"`
	run("STEPS=2 HORIZON=4 DOMAIN=pusht PROMPT=Push", filepath.Join(clone, "examples/closed-loop.sh"), url, start, "out", "sh", "-c", policy)
	if seen, _ := os.ReadFile("seen"); string(seen) != start+"\nout/0/000000.png\n" {
		t.Errorf("the policy saw %q", seen)
	}

	run("cosmos gen action Push --domain pusht --horizon 4 --fps 15 --steps 2 --seed 1 --canvas-width 48 --canvas-height 32 "+
		"--video out/0.apng --from-end --actions out/1.json -o gen.apng --model", model)
	actions, _ := os.ReadFile("out/1.json")
	run("curl -fsS -o clip.apng -F prompt=Push -F seed=1 -F fps=15 -F output_format=apng -F input_reference=@out/0.apng", url+"/videos/sync", "--form-string",
		fmt.Sprintf(`extra_params={"action_mode": "forward_dynamics", "domain_name": "pusht", "action_chunk_size": 4, "condition_video_keep": "last", "action": %s}`, actions))
	for _, name := range []string{"gen", "clip"} {
		run("cosmos frames " + name + ".apng --indices 4 -o " + name)
		if !samePicture(t, name+"/000000.png", "out/1/000000.png") || samePicture(t, name+"/000000.png", "out/0/000000.png") {
			t.Errorf("%s.apng does not end as the loop's second step does", name)
		}
	}
}

func samePicture(t *testing.T, a, b string) bool {
	first, firstErr := imaging.Open(a)
	second, err := imaging.Open(b)
	if err = errors.Join(firstErr, err); err != nil {
		t.Fatal(err)
	}
	return reflect.DeepEqual(imaging.Clone(first), imaging.Clone(second))
}
