package server

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video"
)

func dataURL(content []byte) string {
	return "data:application/octet-stream;base64," + base64.StdEncoding.EncodeToString(content)
}

func upload(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "upload")
	must(0, os.WriteFile(path, content, 0o666))
	return "@" + path
}

func TestOpenAIsFields(t *testing.T) {
	r := tiny(t).start()
	generate := func(fields string) reply {
		got := r.postJSON("/v1/images/generations", `{"prompt": "a robot", "seed": 1`+fields+"}")
		if got.code != http.StatusOK {
			t.Fatalf("%s: %s", fields, got.body)
		}
		return got
	}
	want := generate("")
	libreChat := generate(`, "n": 1, "background": "auto", "output_format": "png", "quality": "auto", "size": "auto", "moderation": "auto"`)
	if !bytes.Equal(libreChat.Data[0].Picture, want.Data[0].Picture) || len(libreChat.Warnings) != len(want.Warnings) {
		t.Errorf("OpenAI's defaults change the picture, or warn: %q", libreChat.Warnings)
	}
	dallE := generate(`, "quality": "hd", "style": "vivid", "response_format": "url"`)
	if dallE.Data[0].URL != "data:image/png;base64,"+base64.StdEncoding.EncodeToString(want.Data[0].Picture) || len(dallE.Warnings) != len(want.Warnings)+2 {
		t.Errorf("the address is %.40q, and the warnings are %q", dallE.Data[0].URL, dallE.Warnings)
	}

	// Bytes after the picture's end take it past the limit on text.
	long := dataURL(append(want.Data[0].Picture, make([]byte, maxTextBytes)...))
	edited := r.postJSON("/v1/images/edits", fmt.Sprintf(`{"prompt": "a robot", "images": [{"image_url": %q}]}`, long))
	if len(edited.Data) != 1 {
		t.Fatalf("%.200s", edited.body)
	}
	for _, field := range []string{`image_reference={"image_url": "` + long + `"}`, "input_reference[image_url]=" + long} {
		clip := r.ok("POST /v1/videos/sync", "prompt=a robot", "output_format=gif", "seed=8", field)
		expect(t, recorded(t, ".gif", clip.body), "image=input_reference", "seed="+clip.header.Get("X-Cosmos-Seed"))
	}
}

func TestVLLMOmnisRequests(t *testing.T) {
	r := newRig(t, "cosmos3/nano", "negative-prompt=").start()
	send := func(fields ...string) []byte {
		return r.ok("POST /v1/videos/sync", append(fields, "prompt=a robot", "output_format=gif", "size=32x32", "num_inference_steps=1")...).body
	}
	clip := send("num_frames=9")
	source := `video_reference={"video_url": "` + dataURL(clip) + `"}`
	const params = `extra_params={"resolution": "720", "num_video_frames_per_chunk": 5, %s}`

	edges := send(source, fmt.Sprintf(params, `"edge": {"preset_edge_threshold": "low"}, "max_frames": 5, "emphasize_control_in_prompt": false`))
	expect(t, recorded(t, ".gif", edges), "task=transfer", "control=edge", "edge-threshold=low", "num-frames=5", "width=32", "name-controls=")

	two := send(source, "control_type=wsm", "control_reference="+upload(t, clip), fmt.Sprintf(params, `"blur": true, "wsm": {"control_weight": 3}, "max_frames": 5000`))
	expect(t, recorded(t, ".gif", two), "control=blur,wsm=control_reference", "control-weight=1,3", "num-frames=9")

	rows := strings.Repeat("[0,0,0,0,0,0,0,0,0],", 3) + "[0,0,0,0,0,0,0,0,1]"
	forward := send("input_reference=@"+testdata("frames/f4.png"), "num_frames=5",
		`extra_params={"action_mode": "forward_dynamics", "domain_name": "av", "raw_action_dim": 9, "action_chunk_size": 4, "action": [`+rows+"]}")
	expect(t, recorded(t, ".gif", forward), "task=action", "canvas-width=32", "canvas-height=32")
}

func TestAClosedLoopLosesNothing(t *testing.T) {
	r := tiny(t).start()
	got := r.ok("POST /v1/videos/sync", "prompt=a robot", "output_format=apng", "num_frames=5")
	path := strings.TrimPrefix(upload(t, got.body), "@")
	if clip := must(video.Open(t.Context(), path)); clip.Len() != 5 || got.header.Get("Content-Type") != "image/apng" {
		t.Errorf("%d frames of %s", clip.Len(), got.header.Get("Content-Type"))
	}
	next := r.ok("POST /v1/videos/sync", "prompt=a robot", "output_format=apng", "input_reference=@"+path)
	expect(t, recorded(t, ".apng", next.body), "video=input_reference")
}

func TestTheHubIDNamesTheModel(t *testing.T) {
	for _, c := range []struct {
		served, model, asked string
		want                 bool
	}{
		{"cosmos3-edge", "cosmos3-edge", "nvidia/Cosmos3-Edge", true},
		{"mine", "cosmos3-nano", "nvidia/cosmos3-nano", true},
		{"mine", "nvidia/Cosmos3-Nano", "nvidia/Cosmos3-Nano", true},
		{"mine", "/models/Cosmos3-Nano", "nvidia/Cosmos3-Nano", true},
		{"cosmos3-edge", "cosmos3-edge", "nvidia/Cosmos3-Nano", false},
		{"demo", "demo", "", false},
	} {
		srv := &Server{opt: Options{Name: c.served, Defaults: settings.Layer{{Key: "model", Values: []string{c.model}}}}}
		if srv.isNamed(c.asked) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestALargePictureIsRefusedByItsHeader(t *testing.T) {
	r := tiny(t).start()
	picture := upload(t, []byte("P4 9000 9000\n")) // gen would go on to read its pixels
	for route, field := range map[string]string{"/v1/images/edits": initField, "/v1/videos": inputField, "/v1/videos/sync": controlField} {
		if got := r.call("POST "+route, "prompt=a robot", field+"="+picture); got.code != 400 || !strings.Contains(got.Error.Message, "67 megapixels") {
			t.Errorf("%s: %s", field, got.body)
		}
	}
}

// FuzzRequest checks that any body gives a job's settings or a refusal that blames the client.
func FuzzRequest(f *testing.F) {
	var picture bytes.Buffer
	must(0, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	types := []string{"application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"}
	part := func(name, content string) string {
		return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + content + "\r\n"
	}
	f.Add(uint8(0), true, `{"prompt": "a", "size": "32x16", "n": 2, "seed": 4, "quality": "hd", "images": [{"image_url": "`+dataURL(picture.Bytes())+`"}]}`)
	f.Add(uint8(1), false, "prompt=a&seconds=2&fps=8&extra_params[condition_frame_indexes_vision]=[0,1]&guidance_scale=2.5")
	f.Add(uint8(0), false, `{"prompt": "a", "extra_params": {"edge": {"control_weight": 2}, "blur": true, "max_frames": 9, "resolution": 480}}`)
	f.Add(uint8(2), false, part("prompt", "a")+part("input_reference; filename=a", picture.String())+part("size", "32x32")+
		part("extra_params", `{"action_mode": "forward_dynamics", "domain_name": "pusht", "action": [[0, 1]], "action_chunk_size": 4}`)+"--b--\r\n")
	f.Setenv("PATH", "") // Package video has a target for what ffmpeg reads.
	defaults := settings.Layer{{Key: "model", Values: []string{"cosmos3-nano"}}}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, contentType uint8, images bool, body string) {
		r := httptest.NewRequest(http.MethodPost, "/", io.NopCloser(strings.NewReader(body)))
		r.Header.Set("Content-Type", types[int(contentType)%len(types)])
		req := request{Kind: map[bool]string{true: Images, false: Videos}[images], Fields: map[string]string{}}
		err := req.readBody(httptest.NewRecorder(), r, dir)
		if err == nil && req.has("prompt") {
			if _, err = req.prepareFiles(t.Context(), dir); err == nil {
				_, err = new(Server).resolve(req, dir, defaults)
			}
		}
		if p, isProblem := errors.AsType[*problem](err); err != nil && !usage.Is(err) && (!isProblem || p.status >= 500) {
			t.Error(err)
		}
	})
}
