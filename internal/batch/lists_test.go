package batch

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"cosmos/internal/sys/usage"
)

func TestNoRowIsLostOrInvented(t *testing.T) {
	const first = "prompt,id\np,a\n"
	for list, want := range map[string]string{
		first + "prompt,id,seed\nq,b,5\n":                       "a=p b=q",
		"prompt,id,seed\np,a,5\n\nID,Prompt\nb,q\n":             "a=p b=q",
		"\ufeff" + first + "\ufeff\"id\";\"prompt\"\nb;q, r\n":  "a=p b=q, r",
		first + "sep=;\n#scene;id;prompt\nx;b;q\n":              "a=p b=q",
		"My jobs\n" + first + "My jobs\nprompt,id\nq,b":         "a=p b=q",
		"Video\nMade on:,Monday\n" + first:                      "a=p",
		"prompt,id,#kind,#of\nvideo,model,task,seed\np,a\n":     "model=video a=p",
		"prompt,id,#kind\nRain,a,prompt\nA car,prompt\nvideo,b": "a=Rain prompt=A car b=video",

		"# Jobs, by prompt\n" + first + "#q,b\n  # r,c\n\"# s, t\",d\n": "a=p",
		first + "#prompt,id\nq,b\n# more steps, seed\nr,c":              "a=p b=q c=r",
		first + "#\"q\n#r\",b\n# 5\" wheels\ns,c":                       "a=p c=s",
		first + "\"#1 bus\",b\nBus #2,c\n\"q\n#r\",d":                   "a=p b=#1 bus c=Bus #2 d=q\n#r",
		"id\tprompt\t#of\n#a\tp\nb\tq\t#1":                              "b=q",
		"| prompt | id |\n|---|:---:|\n| p | a |\n":                     "a=p",

		"# Jobs\n{\"id\": \"a\", \"prompt\": \"p\", \"#by\": {\"x\": 1}}\n # {\"id\": \"b\"}\n\ufeff{\"id\": \"c\", \"prompt\": \"#r\"}": "a=p c=#r",
		"- {id: a, prompt: 'Bus #42'} #1\n#- id: b\n- id: c\n  prompt: r # a comment":                                                    "a=Bus #42 c=r",
	} {
		got := plan(t, "j", list, Options{}, func(j Job) string { return j.ID + "=" + j.Prompts[0] })
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}

func TestMessagesNameTheCause(t *testing.T) {
	const first = "prompt,output\np,a.png\n"
	for list, want := range map[string]string{
		"q,b.png\n" + first:                                  "j:1: this looks like a row",
		"text,file\nq,b.png\n" + first:                       "j:1: this looks like a row",
		"prompt,outpt\nq,b.png\n" + first:                    `j:1: unknown key "outpt"`,
		first + "prompt,outpt\nq,b.png\n":                    `j:3: unknown key "outpt"`,
		first + "image,id\nq,b\n":                            "j:3: each cell here is a key",
		"prompt\nA carprompt\nA bus":                         "j:2: this row runs into the header",
		"Day 1\n" + first + "Day 2\nprompt,output\n":         "j:4: this may be a job, or the title",
		first + "#\"q\nr\",b.png\n":                          "j:3: this comment opens a quote",
		"prompt,Scene Name\np,x":                             `call it "#Scene Name"`,
		`{"prompt": "p", "remarks": "x"}`:                    `call it "#remarks"`,
		"prompt,seed\np,1.23457E+11":                         "a spreadsheet may have rounded",
		"PK\x03\x04\x14\x00\xff":                             "workbook",
		"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1":                   "workbook",
		"Here it is:\n```csv\n" + first + "```\n":            "j:2: this is a Markdown fence",
		"```json\n[{\"prompt\": \"p\"}]\n```":                "j:1: this is a Markdown fence",
		"prompt\n\"p\"\n```\n":                               "j:3: this is a Markdown fence",
		"- id: a\n  prompt: Bus #42 turns left":              `j:2: prompt would lose "#42 turns left"`,
		"- &a {prompt: p, <<: *a}":                           "j:1: this job merges (<<) or holds itself",
		"- {prompt: p, <<: text}":                            "j:1: << merges an anchor",
		"prompt\n" + strings.Repeat("a", 1<<20+1):            "j:2: prompt is past the limit of 1 MiB",
		`{"front_wide": {"video_path": "v"}}`:                "multiview",
		`{"samples": {"a": {"prompt": "p"}}}`:                "inference_type of a Cosmos-Predict2.5 list",
		`{"inference_type": "image2world", "prompt": "p"}`:   "needs an input_path",
		`{"model_mode": "reasoner", "prompt": "p"}`:          `lacks cosmos-framework's model_mode "reasoner"`,
		`{"model_mode": "text2video", "enable_sound": true}`: "has sound",
		`{"vision_path": "https://example.invalid/a.png"}`:   "is a URL",
	} {
		if _, err := Load("j", strings.NewReader(list), Options{}); !usage.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100q: got %.300v, want %q", list, err, want)
		}
	}
}

func TestExponentsChangeNoJob(t *testing.T) {
	want := plan(t, "j", "prompt,seed\np,1000", Options{}, everything)
	for _, list := range []string{"prompt,seed\np,1E+3", "prompt;seed\np;1,00E+03", `{"prompt": "p", "seed": 1e3}`} {
		expect(t, plan(t, "j", list, Options{}, everything), want...)
	}
}

// Without a memory of each anchor this would take 2^5000 steps.
func TestChainsOfMerges(t *testing.T) {
	list := []byte("- &j0 {prompt: p, id: j0, steps: 3}\n")
	for i := 1; i <= 5000; i++ {
		list = fmt.Appendf(list, "- &j%d {<<: [*j%d, *j%[2]d], id: j%[1]d}\n", i, i-1)
	}
	list = append(list, "- {<<: [{steps: 4}, *j5000], id: last}\n"...)
	got := plan(t, "j", string(list), Options{}, func(j Job) string { return fmt.Sprint(j.ID, j.Prompts, j.Steps) })
	expect(t, got[5000:], "j5000[p] 3", "last[p] 4")
}

func TestListsOfNVIDIA(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := cmp.Or(os.Mkdir("in", 0o700), os.WriteFile("in/p.txt", []byte("Rain\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for theirs, ours := range map[string]string{
		`{"inference_type": "image2world", "samples": {"a": {"prompt_path": "p.txt", "input_path": "a.jpg"}, "b": {"prompt": "Sun", "input_path": "/b.mp4"}},
			"seed": 0, "guidance": 3, "num_output_frames": 9, "resolution": "432,768", "negative_prompt": ""}`: `
- &a {id: a, prompt: Rain, image: in/a.jpg, seed: 0, guidance-scale: 3, num-frames: 9, width: 768, height: 432, negative-prompt: ""}
- {<<: *a, id: b, prompt: Sun, image: , video: /b.mp4, cond-frames: 1}`,
		"inference_type: text2world\nresolution: none\nsamples:\n  a: {prompt: Sun}":             "- {id: a, prompt: Sun, task: text2world}",
		`{"inference_type": "video2world", "name": "a", "prompt": "Sun", "input_path": "v.mp4"}`: "- {id: a, prompt: Sun, video: in/v.mp4}",

		`{"model_mode": "text2image", "name": "a", "prompt_path": "p.txt", "aspect_ratio": "1,1", "num_steps": 4, "extra": {"x": [{}, null]}}`: "- {id: a, prompt: Rain, aspect: '1:1', steps: 4}",
		`{"name": "a", "prompt": "Sun", "vision_path": "v.mp4", "guidance": 6, "enable_sound": false}`:                                         "- {id: a, prompt: Sun, video: in/v.mp4, context-first: true, guidance-scale: 6}",
	} {
		expect(t, plan(t, "in/list", theirs, Options{}, everything), plan(t, "j.yaml", ours, Options{}, everything)...)
	}
}
