package settings

import "testing"

func TestAPublicRecordNamesNoFolder(t *testing.T) {
	const record = "format: 2\ntask: transfer\nprompt: see /a/b\n"
	for private, want := range map[string]string{
		"video: ~/in/frames/\nlora: [/w/a.pt, ../b.pt]\ncontrol: [edge, depth=/x/d.mp4]\nmodel: runs/mine\nprovenance: {output: /o/a.mp4, guard: model /m/g}": "video: frames\n" +
			"lora: [a.pt, b.pt]\ncontrol: [edge, depth=d.mp4]\nmodel: mine\nprovenance:\n  version: \"\"\n  device: \"\"\n  guard: model g\n",
		"model: nvidia/Cosmos\nprovenance: {commit: abc}": "model: nvidia/Cosmos\nprovenance:\n  version: \"\"\n  device: \"\"\n  guard: \"\"\n  commit: abc\n",
	} {
		if got, err := PublicRecord([]byte(record + private)); err != nil || string(got) != record+want {
			t.Errorf("got\n%s(%v), want\n%s", got, err, record+want)
		}
	}
}
