package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image/gif"
	"image/png"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// An answer is what one front end made of a job.
type answer struct {
	verdict string // made, refused, blocked or failed
	said    string
	pixels  any
}

const judgeScript = `seen=$(cat)
case "$seen" in
*'"stage":"input"'*'bad input'* | *'"stage":"output"'*'bad output'*) echo '{"allow": false, "reason": "no"}' ;;
*'no verdict'*) echo maybe ;;
*) echo '{"allow": true}' ;;
esac`

// fieldNames has the API's name for each key whose value it takes as it is. An @ marks an upload.
var fieldNames = map[string]string{
	"prompt": "prompt", "width": "width", "height": "height", "num-frames": "num_frames", "guidance-scale": "guidance_scale", "strength": "strength",
	"control": "control_type", "chunk-frames": "extra_params[num_video_frames_per_chunk]",
	"mode": "extra_params[action_mode]", "domain": "extra_params[domain_name]", "horizon": "extra_params[action_chunk_size]",
	"image": "@input_reference", "video": "@input_reference", "init-image": "@image", "mask": "@mask",
}

func TestGenBatchAndServeAgree(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	testdata, _ := filepath.Abs("../../testdata")
	picture, clip, judge := filepath.Join(testdata, "frames/f4.png"), filepath.Join(folder, "clip.gif"), filepath.Join(folder, "judge.sh")
	if err := os.WriteFile(judge, []byte(judgeScript), 0o666); err != nil {
		t.Fatal(err)
	}
	flags := []string{"--model", filepath.Join(testdata, "cosmos3/nano"), "--steps=1", "--seed=3", "--threads=1", "--negative-prompt=", "--guard-cmd", "sh " + judge}
	s := serve(t, flags...)
	const small = "width=32 height=32 "
	for i, c := range []struct{ task, prompt, keys, verdict, says string }{
		{"text2world", "rain", small + "num-frames=5", "made", ""}, // later cases use this clip
		{"txt2img", "rain", small + "guidance-scale=2", "made", ""},
		{"txt2img", "rain", small + "strength=1 init-image=" + picture + " mask=" + picture, "made", ""},
		{"video2world", "rain", small + "num-frames=9 video=" + clip, "made", ""},
		{"transfer", "rain", small + "control=edge chunk-frames=5 video=" + clip, "made", ""},
		{"txt2img", "rain", "width=33 height=32", "refused", "multiple of 16"},
		{"action", "rain", "mode=policy domain=mars image=" + picture, "refused", "mars"},
		{"txt2img", "rain", small + "strength=0.5", "refused", "is redrawn"},
		{"video2world", "rain", small + "image=" + judge, "refused", ""},
		{"video2world", "bad input", small + "num-frames=5 image=" + picture, "blocked", "blocked the input: no"},
		{"txt2img", "bad output", small, "blocked", "blocked the output: no"},
		{"txt2img", "no verdict", small, "failed", ""},
	} {
		keys := map[string]string{"prompt": c.prompt}
		for pair := range strings.FieldsSeq(c.keys) {
			key, value, _ := strings.Cut(pair, "=")
			keys[key] = value
		}
		ending := map[bool]string{true: ".png", false: ".gif"}[c.task == "txt2img"]
		output := func(name string) string { return filepath.Join(folder, fmt.Sprint(name, i, ending)) }

		gen := append([]string{"gen", c.task, "-o", output("gen")}, flags...)
		row := map[string]string{"task": c.task, "output": output("batch")}
		for key, value := range keys {
			gen, row[key] = append(gen, "--"+key+"="+value), value
		}
		list, _ := json.Marshal(row)
		answers := map[string]answer{
			"gen":   s.runBeside(output("gen"), nil, gen),
			"batch": s.runBeside(output("batch"), list, append([]string{"batch", "-"}, flags...)),
			"serve": s.ask(ending, keys),
		}
		for name, got := range answers {
			if name == "batch" && c.verdict == "refused" && strings.Contains(got.said, `"status":"failed"`) {
				got.verdict = "refused" // a bad file fails its own job, and not the list
			}
			if got.verdict != c.verdict || !strings.Contains(got.said, c.says) || (got.pixels != nil) != (c.verdict == "made") {
				t.Errorf("%s %s %s: %s, not %s: %s", name, c.task, c.keys, got.verdict, c.verdict, got.said)
			} else if !reflect.DeepEqual(got.pixels, answers["gen"].pixels) {
				t.Errorf("%s %s %s: the pixels are not gen's", name, c.task, c.keys)
			}
		}
		if i == 0 {
			_ = os.Rename(output("gen"), clip)
		}
	}
}

func pixelsOf(file []byte) any {
	if clip, err := gif.DecodeAll(bytes.NewReader(file)); err == nil {
		return clip
	} else if picture, err := png.Decode(bytes.NewReader(file)); err == nil {
		return picture
	}
	return nil
}

// runBeside runs a command in the server's environment.
func (s *served) runBeside(output string, stdin []byte, args []string) answer {
	cmd := exec.Command("cosmos", args...)
	cmd.Env, cmd.Stdin = s.env, bytes.NewReader(stdin)
	said, _ := cmd.CombinedOutput()
	file, _ := os.ReadFile(output)
	return answer{map[int]string{0: "made", 1: "failed", 2: "refused", 3: "blocked"}[cmd.ProcessState.ExitCode()], string(said), pixelsOf(file)}
}

func (s *served) ask(ending string, keys map[string]string) answer {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for key, value := range keys {
		if name, isFile := strings.CutPrefix(fieldNames[key], "@"); isFile {
			content, _ := os.ReadFile(value)
			part, _ := form.CreateFormFile(name, "upload")
			_, _ = part.Write(content)
		} else {
			_ = form.WriteField(name, value)
		}
	}
	if err := errors.Join(form.WriteField("output_format", ending[1:]), form.Close()); err != nil {
		s.Fatal(err)
	}
	route := map[string]string{".png": "/v1/images/generations", ".gif": "/v1/videos/sync"}[ending]
	response, err := http.Post(s.url.Load().(string)+route, form.FormDataContentType(), &body)
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	file, _ := io.ReadAll(response.Body)
	var reply struct {
		Error struct{ Code, Message string }
		Data  []struct {
			Picture []byte `json:"b64_json"`
		}
	}
	if json.Unmarshal(file, &reply) == nil && len(reply.Data) > 0 {
		file = reply.Data[0].Picture
	}
	verdicts := map[string]string{"": "made", "internal_error": "failed", "invalid_value": "refused", "moderation_blocked": "blocked"}
	return answer{verdicts[reply.Error.Code], reply.Error.Message, pixelsOf(file)}
}
