package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/gif"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

func TestEveryFieldHasItsSetting(t *testing.T) {
	for _, f := range fields {
		if key, found := settings.Find(f.key); f.key != "" && (!found || strings.Contains(key.Value.Kind, "PATH") || key.Group == settings.MachineGroup) {
			t.Errorf("%s may not set %s", f.name, f.key)
		}
	}
}

// recorded returns the settings that a result has, with their values joined by commas.
func recorded(t *testing.T, ending string, result []byte) map[string]string {
	path := filepath.Join(t.TempDir(), "result"+ending)
	if err := os.WriteFile(path, result, 0o666); err != nil {
		t.Fatal(err)
	}
	file := must(settings.Parse(path, must(job.Record(path))))
	values := map[string]string{"task": string(file.Task)}
	for _, e := range file.Layer {
		values[e.Key] = strings.Join(e.Values, ",")
	}
	return values
}

func expect(t *testing.T, values map[string]string, pairs ...string) {
	t.Helper()
	for _, pair := range pairs {
		if key, want, _ := strings.Cut(pair, "="); values[key] != want {
			t.Errorf("%s is %q, want %q", key, values[key], want)
		}
	}
}

func TestFieldsReachTheResult(t *testing.T) {
	r := tiny(t).start()
	images := r.postJSON("/v1/images/generations", `{"model": "tiny", "prompt": "a robot", "negative_prompt": "blur", "size": "32x16", "n": 2,
		"num_inference_steps": 3, "guidance_scale": 2.5, "seed": 41, "user": null, "extra_args": {"guardrails": true, "use_resolution_template": false}}`)
	if len(images.Data) != 2 || len(images.Warnings) == 0 {
		t.Fatalf("%.500s", images.body)
	}
	expect(t, recorded(t, ".png", images.Data[1].Picture),
		"task=txt2img", "model=models", "prompt=a robot", "negative-prompt=blur", "width=32", "height=16", "steps=3", "guidance-scale=2.5", "seed=42")

	picture := "@" + testdata("frames/f4.png")
	edited := r.ok("POST /v1/images/edits", "prompt=a robot", "image[]="+picture, "strength=0.5")
	expect(t, recorded(t, ".png", edited.Data[0].Picture), "init-image=image", "strength=0.5")

	clip := r.ok("POST /v1/videos/sync", "prompt=a robot", "output_format=gif", "seconds=1", "fps=8", "input_reference="+picture).body
	expect(t, recorded(t, ".gif", clip), "task=video2world", "image=input_reference", "num-frames=9", "fps=8")
	if frames := len(must(gif.DecodeAll(bytes.NewReader(clip))).Image); frames != 9 {
		t.Errorf("the clip has %d frames", frames)
	}

	path := filepath.Join(t.TempDir(), "clip")
	_ = os.WriteFile(path, clip, 0o666)
	continued := r.ok("POST /v1/videos/sync", "prompt=a robot", "output_format=gif", "fps=8", "input_reference=@"+path, "extra_params[num_video_frames_per_chunk]=9",
		`extra_params={"condition_video_keep": "first", "condition_frame_indexes_vision": [0, 1]}`).body
	expect(t, recorded(t, ".gif", continued), "video=input_reference", "context-first=true", "cond-frames=5", "chunk-frames=9")
	r.until("no folders", func() bool { return len(r.folders()) == 0 })
}

func TestActionsAndControls(t *testing.T) {
	r := newRig(t, "cosmos3/nano", "negative-prompt=").start()
	picture := testdata("frames/f4.png")
	content := func(video string) map[string]string {
		r.await(video, completed)
		return recorded(t, ".gif", r.ok("GET "+video+"/content").body)
	}
	plain := r.submit("size=32x32", "num_frames=5", "flow_shift=10.0", `extra_params={"use_resolution_template":false,"use_duration_template":true}`)
	expect(t, content(plain), "task=text2world", "flow-shift=10", "omit-resolution=true", "omit-duration=")

	params := `extra_params={"action_mode": %q, "domain_name": "av", "action_chunk_size": 4, "image_size": 256, "view_point": "ego_view", %s}`
	policy := r.await(r.submit("input_reference=@"+picture, fmt.Sprintf(params, "policy", `"raw_action_dim": 9`)), completed)
	if a := policy.Action; !slices.Equal(a.Shape, []int{4, 9}) || len(a.Data) != 4 || len(a.Data[3]) != 9 || a.Data[3][8] == 0 {
		t.Errorf("the actions are %v", a)
	}
	rows := `"action": [` + strings.Repeat("[0,0,0,0,0,0,0,0,0.5],", 3) + "[0,0,0,0,0,0,0,0,1]]"
	forward := r.submit("input_reference=@"+picture, fmt.Sprintf(params, "forward_dynamics", rows))
	expect(t, content(forward), "task=action", "mode=forward", "domain=av", "horizon=4", "actions=action.json")

	path := filepath.Join(t.TempDir(), "clip")
	_ = os.WriteFile(path, r.ok("GET "+plain+"/content").body, 0o666)
	transfer := r.submit("size=32x32", "control_type=depth", "control_reference=@"+path, `extra_params={"control_guidance": 2, "num_video_frames_per_chunk": 5}`)
	expect(t, content(transfer), "task=transfer", "control=depth=control_reference", "control-guidance=2")
}

func TestBadRequestsAreRefusedAtOnce(t *testing.T) {
	r := tiny(t).start()
	notes := filepath.Join(t.TempDir(), "notes")
	_ = os.WriteFile(notes, []byte("no picture"), 0o666)
	for _, c := range []struct {
		field       string
		code        int
		param, says string
	}{
		{"num_inference_step=2", 400, "num_inference_step", "num_inference_steps"},
		{"lora=a.safetensors", 400, "lora", "no field"},
		{"device=cpu", 400, "device", "no field"},
		{"output=a.gif", 400, "output", "no field"},
		{"guard-cmd=true", 400, "guard-cmd", "no field"},
		{"refine-url=" + r.url, 400, "refine-url", "no field"},
		{"refine_url=" + r.url, 400, "refine_url", "no field"},
		{`extra_params={"refine_url": "` + r.url + `"}`, 400, "extra_params.refine_url", "no field"},
		{"control=depth=a.mp4", 400, "control", "no field"},
		{"control_reference=a.mp4", 400, "control_reference", "uploaded file"},
		{"actions=a.json", 400, "actions", "no field"},
		{"action-stats=a.json", 400, "action-stats", "no field"},
		{"save-actions=a.json", 400, "save-actions", "no field"},
		{"n=2", 400, "n", "no field"},
		{`extra_params={"action_path": "a.json"}`, 400, "extra_params.action_path", "no field"},
		{"extra_params=[1]", 400, "extra_params", "JSON object"},
		{"input_reference=a.png", 400, "input_reference", "uploaded file"},
		{"input_reference[image_url]=" + r.url, 400, "input_reference[image_url]", "fetches nothing"},
		{`video_reference={"video_url": "` + r.url + `"}`, 400, "video_reference.video_url", "fetches nothing"},
		{`image_reference={"image_url": "data:image/png;base64,a!"}`, 400, "image_reference.image_url", "base64"},
		{`image_reference={"file_id": "a"}`, 400, "image_reference.file_id", "no field"},
		{`extra_params={"depth": {"control_path": "a.mp4"}}`, 400, "extra_params.depth.control_path", "control_reference"},
		{`extra_params={"depth": "a.mp4"}`, 400, "extra_params.depth", "control_reference"},
		{`extra_params={"show_input": true}`, 400, "extra_params.show_input", "false"},
		{`extra_params={"max_frames": 5}`, 400, maxFramesField, "transfer"},
		{"input_reference=@" + notes, 400, "", "input_reference"},
		{"control_type=depth=a.mp4", 400, "control_type", "edge or"},
		{"model=2b", 404, "model", `"tiny"`},
		{"prompt=again", 400, "prompt", "twice"},
		{"generate_sound=true", 400, "generate_sound", "false"},
		{"size=big", 400, "size", "1280x720"},
		{"size=20x16", 400, "size", "multiple of 16"},
		{"size=2064x16", 400, "size", "limit is 2048"},
		{"num_frames=8", 400, "num_frames", "5 or 9"},
		{"num_frames=1005", 400, "num_frames", "limit is 1001"},
		{"seconds=NaN", 400, "seconds", "above 0"},
		{"num_inference_steps=201", 400, "num_inference_steps", "limit is 200"},
		{"flow_shift=10", 400, "flow_shift", "no meaning"},
		{"extra_params[use_duration_template]=true", 400, durationField, "no meaning"},
		{"extra_params[condition_frame_indexes_vision]=[0,2]", 400, contextField, "count up"},
		{"negative_prompt=" + strings.Repeat("a", maxPromptBytes+1), 400, "negative_prompt", "limit"},
		{"user=" + strings.Repeat("a", maxTextBytes), 413, "", "1.0 MiB"},
	} {
		got := r.call("POST /v1/videos", "prompt=a robot", "output_format=gif", c.field)
		if e := got.Error; got.code != c.code || e.Param != c.param || !strings.Contains(e.Message, c.says) || e.Type != "invalid_request_error" {
			t.Errorf("%.60s: %d %.300s", c.field, got.code, got.body)
		}
	}
	for _, body := range []string{"", "[]", "{}", `{"prompt": "a"`, `{"prompt": "a", "n": 11}`, `{"prompt": "a", "background": "transparent"}`} {
		if got := r.postJSON("/v1/images/generations", body); got.code != 400 || got.Error.Message == "" {
			t.Errorf("%s: %d %s", body, got.code, got.body)
		}
	}
	for _, route := range []string{"GET /v1/chat", "PUT /v1/videos", "GET /v1/videos/none", "DELETE /v1/videos/none", "GET /v1/models/2b"} {
		if got := r.call(route); got.code != 404 || got.Error.Code == "" {
			t.Errorf("%s: %d %s", route, got.code, got.body)
		}
	}
	if left := r.folders(); len(left) > 0 || !bytes.Contains(r.ok("GET /metrics").body, []byte("cosmos_unfinished_jobs 0\n")) {
		t.Errorf("the refused requests hold places or folders: %v", left)
	}
}

func TestOnlyOneKind(t *testing.T) {
	r := tiny(t)
	r.opt.Only = Images
	r.start().ok("POST /v1/images/generations", "prompt=a robot")
	if got := r.call("POST /v1/videos", "prompt=a robot"); got.Error.Code != "unsupported_task" {
		t.Errorf("%s", got.body)
	}
}

func TestAccess(t *testing.T) {
	open, keyed := tiny(t).start(), tiny(t)
	keyed.opt.Key = "open-sesame"
	keyed.start()
	const key = "Authorization: Bearer open-sesame"
	for _, c := range []struct {
		rig     *rig
		path    string
		headers []string
		code    int
	}{
		{open, "/v1/videos", []string{"Host: localhost:1"}, 200},
		{open, "/v1/videos", []string{"Host: [::1]:1"}, 200},
		{open, "/v1/videos", []string{"Host: localhost.example"}, 403},
		{open, "/v1/videos", []string{"Origin: null"}, 403},
		{open, "/v1/videos", []string{"Sec-Fetch-Site: cross-site"}, 403},
		{keyed, "/v1/videos", nil, 401},
		{keyed, "/metrics", nil, 401},
		{keyed, "/v1/videos", []string{key + "s"}, 401},
		{keyed, "/v1/videos", []string{key, "Host: cosmos.example"}, 200},
		{keyed, "/v1/videos", []string{key, "Origin: http://page.example"}, 403},
		{keyed, "/health", nil, 200},
	} {
		if got := c.rig.call("GET "+c.path, c.headers...); got.code != c.code {
			t.Errorf("%s %v: %d %s", c.path, c.headers, got.code, got.body)
		}
	}
	keyed.until("readiness", func() bool { return keyed.call("GET /ready").code == http.StatusOK })
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := Listen(address, ""); !usage.Is(err) || !strings.Contains(err.Error(), KeyVariable) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestGuard(t *testing.T) {
	r := tiny(t)
	r.guard = guardFunc(func(_ context.Context, request guard.Request) error {
		switch request.Prompts[0] {
		case string(request.Stage):
			return &guard.Blocked{Stage: request.Stage}
		case "broken":
			return errors.New("cannot run " + filepath.Join(filepath.Dir(r.opt.StateDir), "guard"))
		}
		return nil
	})
	r.start()
	for prompt, code := range map[string]string{string(guard.Input): "moderation_blocked", string(guard.Output): "moderation_blocked", "broken": "internal_error"} {
		if got := r.call("POST /v1/images/generations", "prompt="+prompt); got.Error.Code != code {
			t.Errorf("%s: %.200s", prompt, got.body)
		}
		video := "/v1/videos/" + r.ok("POST /v1/videos", "prompt="+prompt, "output_format=gif").ID
		if got := r.await(video, failed); got.Error.Code != code || r.call("GET "+video+"/content").code != http.StatusUnprocessableEntity {
			t.Errorf("%s: %s", prompt, got.body)
		}
	}
	if got := r.call("POST /v1/videos", "prompt=a robot", `extra_params={"guardrails": false}`); got.Error.Param != guardField {
		t.Errorf("%s", got.body)
	}
}

func TestPathsAreHidden(t *testing.T) {
	filter := newPathFilter("/srv/my queue", nil)
	for message, want := range map[string]string{
		"cannot read /srv/my queue/video_1/input_reference: empty": "cannot read input_reference: empty",
		`open "/opt/models/vae.pth" or ~/a/b (../c/d)`:             `open "vae.pth" or b (d)`,
		"see https://huggingface.co/nvidia/A, or 1/2, or end in /": "see https://huggingface.co/nvidia/A, or 1/2, or end in /",
	} {
		if got := filter.hide(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLists(t *testing.T) {
	r := tiny(t).start()
	const item = "extra_params[condition_frame_indexes_vision][]=" // as OpenAI's client writes it
	path := filepath.Join(t.TempDir(), "clip")
	_ = os.WriteFile(path, r.ok("POST /v1/videos/sync", "prompt=a robot", "output_format=gif").body, 0o666)
	for want, items := range map[string][]string{"cond-frames=1": {item + "0"}, "cond-frames=5": {item + "0", item + "1"}} {
		fields := slices.Concat(items, []string{"prompt=a robot", "output_format=gif", "input_reference=@" + path, "extra_params[num_video_frames_per_chunk]=9"})
		expect(t, recorded(t, ".gif", r.ok("POST /v1/videos/sync", fields...).body), want)
	}
	if got := r.call("POST /v1/videos", "prompt=a robot", "extra_params[action][][]=0.5"); !strings.Contains(got.Error.Message, "JSON string") {
		t.Errorf("rows gave %s", got.body)
	}
	if got := r.postJSON("/v1/images/generations", `{"prompt": ["a robot", "a car"]}`); got.Error.Param != "prompt" {
		t.Errorf("two prompts gave %.200s", got.body)
	}
}
