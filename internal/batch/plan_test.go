package batch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// flags makes the layer of a command line from "key=value" words.
func flags(words ...string) (layer settings.Layer) {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		layer = append(layer, settings.Entry{Key: key, Values: []string{value}})
	}
	return layer
}

// plan returns what show makes of each job.
func plan(t *testing.T, name, list string, opt Options, show func(Job) string) (shown []string) {
	t.Helper()
	p, err := Load(name, strings.NewReader(list), opt)
	if err == nil {
		err = p.Each(func(j Job) error {
			shown = append(shown, show(j))
			return nil
		})
	}
	if err != nil || p.Jobs != len(shown) {
		t.Fatalf("%.200q: %d jobs (%v)", list, len(shown), err)
	}
	return shown
}

func everything(j Job) string {
	record, err := j.Record(settings.Provenance{Output: j.Output})
	return fmt.Sprint(j.ID, "\n", string(record), err)
}

func id(j Job) string { return j.ID }

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	const clean = `{"prompt": "A café, \"open\"", "output": "a.png", "seed": 7, "guidance-scale": 2.5}
{"prompt": "Rain", "image": "in.jpg", "num-frames": 9}
`
	want := plan(t, "a.jsonl", clean, Options{}, everything)
	const table = "prompt,output,seed,guidance-scale,image,num-frames\n\"A café, \"\"open\"\"\",a.png,7,2.5,,\nRain,,,,in.jpg,9\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(table, "\n", "\r\n"))
	for _, c := range [][2]string{
		{"a.JSONL", "\ufeff\r\n" + strings.ReplaceAll(clean, "\n", "\r\n\r\n")},
		{"a.json", `[{"Prompt": "A caf\u00e9, \"open\"", "output_image": "a.png", "seed": "7", "guidance_scale": 25e-1, "image": null},
			{"num_frames": 9, "input_video": "in.jpg", "prompt": "Rain", "id": ""}]`},
		{"a.yaml", "# Jobs\n- prompt: 'A café, \"open\"'\n  output: a.png\n  seed: 7\n  guidance_scale: 2.5\n  image:\n-\n- {prompt: Rain, image: in.jpg, num-frames: 9}\n"},
		{"a.yml", "---\n{prompt: 'A café, \"open\"', output: a.png, seed: 7, guidance-scale: 2.5}\n---\nprompt: Rain\n<<: {image: in.jpg, num-frames: 9, prompt: Sun}\n---\n"},
		{"a.csv", table},
		{"a.csv", utf16},
		{"a.csv", ",prompt,output,seed,guidance-scale,image,num-frames,# Remarks\n0,\"A café, \"\"open\"\"\",a.png,7.0,2.5,,,good\n1,Rain,,,,in.jpg,9.0,wet\n"},
		{"a.csv", strings.ReplaceAll(table, "\n", "\r")},
		{"a.csv", table[:51] + table},
		{"a.csv", "\ufeffsep=;\r\nMy \"prompt\" list;;\r\n;;\r\nPrompt;Output;Seed;Guidance Scale;Image;Num_Frames;\r\n" +
			"\"A café, \"\"open\"\"\";a.png;7.0;2,5;;;\r\n;;;;;;\r\n Rain ;;;;in.jpg;9\r\n"},
		{"a.tsv", "image\tnum-frames\tprompt\toutput\tseed\tguidance-scale\n\t\tA café, \"open\"\ta.png\t7\t2.5\nin.jpg\t9\tRain\n"},
	} {
		for _, name := range []string{c[0], "stdin"} {
			if got := plan(t, name, c[1], Options{}, everything); !slices.Equal(got, want) {
				t.Errorf("%s %q gives\n%s", name, c[1], got)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	if os.Mkdir("real", 0o700) != nil || os.Symlink("real", "link") != nil {
		t.Fatal("cannot make a link")
	}
	const ok = `{"prompt": "p", "output": "a.png"}` + "\n"
	for list, want := range map[string]string{
		ok + "\n" + `{"promt": "p"}`:                               `j:3: unknown key "promt"; did you mean "prompt"?`,
		"[\n{\"prompt\": \"p\",\n\"steps\": 0}]":                   "j:3: steps must be a whole number",
		"- prompt: p\n- prompt: q\n  widht: 64\n":                  `j:3: unknown key "widht"; did you mean "width"?`,
		"Title\nprompt,outpt\np,\n":                                `j:2: unknown key "outpt"; did you mean "output"?`,
		"prompt,width\n\"p\nq\",64\nr,70\n":                        "j:4: width 70 is not a multiple of 16",
		`{"prompt": "p", "guard_cmd": "true"}`:                     "a job cannot set the guard",
		"prompt,guard-url\np,\n":                                   "a job cannot set the guard",
		`{"prompt": "p", "output-dir": "x"}`:                       "give it as --output-dir",
		`{"prompt": "p", "hf_token": "x"}`:                         "give it as --hf-token",
		`{"prompt": "p", "seed": 1, "Seed": 2}`:                    "seed is given twice",
		`{"prompt": "p", "seed": []}`:                              "empty list",
		`{"prompt": "p", "seed": [1, 1]}`:                          "is an output of line 1 too",
		`{"prompt": "p\u0000"}`:                                    "NUL",
		`{"prompt": "p", "id": "../a"}`:                            "must stay inside --output-dir",
		`{"prompt": "p", "output": "a.png", "fps": 8}`:             "j:1: fps is for gen video2world",
		`{"prompt": "p", "windows": 2}`:                            "this job has none",
		`{"prompt": "p", "image": "i", "windows": 2}`:              "the input is an image",
		`{"prompt": "p", "video": "v", "windows": 0}`:              "windows must be a whole number",
		`{"prompt": "p", "video": "v", "brightness": "0,8"}`:       "written like 7.5",
		`{"prompt": "p", "video": "v", "output": "a.png"}`:         "holds one picture",
		`{"prompt": "p", "output": "a.avi"}`:                       "cannot tell the format",
		`{"prompt": ["p", "q"], "count": 1000000}`:                 "past the limit of 1000000 jobs",
		`{"output": "a.png"}`:                                      "j:1: the job has no prompt",
		`{"jobs": [` + ok + `]}`:                                   "the file is the list of jobs itself",
		ok + `{"prompt": "p", "output": "./x/../a.png"}`:           "j:2: ./x/../a.png is an output of line 1 too",
		ok + `{"prompt": "p", "save-latents": "a.png"}`:            "is an output of line 1 too",
		ok + `{"prompt": "p", "image": "a.png"}`:                   "j:2: the input a.png is an output of line 1",
		`{"prompt": "p", "image": "a.png"}` + "\n" + ok:            "j:2: a.png would overwrite an input of line 1",
		"prompt,output,image\np,a/\np,b/,a/000004.png":             "j:3: the input a/000004.png is an output of line 2",
		"prompt,output\np,real/a.png\np,link/a.png":                "j:3: link/a.png is an output of line 2 too",
		"prompt,id,output\np,x,a.png\np,x,b.png":                   `j:3: "x" is the id of line 2 too`,
		"prompt\np\np":                                             "is an output of line 2 too",
		",output\nA car,a.png":                                     "j:2: column 1 has \"A car\" but no key",
		"prompt\nA car, red":                                       "j:2: column 2 has \"red\" but no key",
		"prompt\n\"A car\nA bus\n":                                 "j:2: extraneous or missing",
		"id,prompt\n1\",\"A car\n2,A bus\n":                        "j:2: bare",
		"prompt\nA car\nA caf\xe9\n":                               "j:3: this is not UTF-8",
		"A car\nA bus\n":                                           "no header",
		ok + `{"prompt": "p"` + "\n" + ok:                          "in the job that begins on line 2",
		ok + ok[:20]:                                               "j:2: the JSON is cut short",
		ok + "\n\n]":                                               "j:4: this is not JSON",
		"[" + ok:                                                   "cut short",
		"- prompt: p\n- prompt: a sign: stop\n":                    "j:2: mapping values are not allowed",
		"- &a {<<: *a}":                                            "j:1:",
		"- A car":                                                  `j:1: a job is lines of "key: value"`,
		" \n":                                                      "has no jobs",
		"prompt,steps,width\np,0,\nq,,\nr,,9\n":                    "not \"0\"\nj:4: width 9",
		"prompt,steps\n" + strings.Repeat("p,none\n", 2*maxFaults): "j:21: steps must be a whole number from 1 to 10000, not \"none\"\nand there may be more",
	} {
		if _, err := Load("j", strings.NewReader(list), Options{}); !usage.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100q: got %v, want %q", list, err, want)
		}
	}
	_, err := Load("j", strings.NewReader("prompt\np\nq\n"), Options{Flags: flags("steps=0")})
	if err == nil || strings.Count(err.Error(), "--steps") != 1 {
		t.Errorf("a bad flag gives %v", err)
	}
}

func TestTasksAndDefaults(t *testing.T) {
	const list = "prompt,output,video,image,fps,steps\np,a.JPG\np,b.gif\np,c/\np,d.gif,v.mp4,,,3\np,e.gif,,i.png\nq,,,,8\nr\n"
	opt := Options{Config: flags("steps=5", "num-frames=13"), Flags: flags("num-frames=9", "output-dir=out", "image-width=64")}
	expect(t, plan(t, "j", list, opt, func(j Job) string {
		return fmt.Sprintf("%s %s %d %d", strings.Replace(j.Output, j.ID, "ID", 1), j.Task, j.Frames, j.Steps)
	}), "out/ID txt2img 1 5", "out/ID.png txt2img 1 5", // one model's jobs come together
		"out/ID text2world 9 5", "out/ID text2world 9 5", "out/ID video2world 9 3", "out/ID video2world 9 5", "out/ID.gif text2world 9 5")
	expect(t, plan(t, "j", "id,prompt\na,p", Options{Extension: "/"}, func(j Job) string { return j.Output + string(j.Task) }), "a/text2world")
}

func TestSeedsComeFromIdentity(t *testing.T) {
	seed := func(j Job) string { return fmt.Sprint(j.ID, " ", j.Seed) }
	rows := []string{"p,abc,x.png,", "p,,abc.png,", "q,,,", "r,,,", "p,own,,0"}
	seeds := plan(t, "j", "prompt,id,output,seed\n"+strings.Join(rows, "\n"), Options{}, seed)
	// SHA-256 of "abc" begins ba7816bf. These are promises: a rerun must find the same names and seeds.
	expect(t, seeds, fmt.Sprint("abc ", 0xba7816bf>>1), "abc.png 1440269102", "q-dd3720517793 2077319569", "r-c91673ca758e 419355472", "own 0")

	slices.Reverse(rows)
	slices.Reverse(seeds)
	expect(t, plan(t, "j", "prompt,id,output,seed\n"+strings.Join(rows, "\n"), Options{Flags: flags("output-dir=elsewhere")}, seed), seeds...)
	expect(t, plan(t, "j", "prompt,guidance-scale\np,7.00", Options{}, seed), plan(t, "j", "{\"guidance_scale\": 7, \"prompt\": \"p\"}", Options{}, seed)...)
	expect(t, plan(t, "j", "prompt,id,seed\np,a\np,b,2", Options{Flags: flags("seed=9")}, seed), "a 9", "b 2")
}

func TestExpansion(t *testing.T) {
	show := func(j Job) string {
		return fmt.Sprint(j.ID, " ", j.Output, " ", j.Seed, " ", j.TimeWindow, " ", j.Brightness)
	}
	expect(t, plan(t, "j", `{"id": "a", "prompt": "p", "video": "v", "seed": 3, "windows": 2, "brightness": [0.5, 1.0]}`, Options{}, show),
		"a-w0-b0.5 a-w0-b0.5.gif 3 0/2 0.5", "a-w0-b1 a-w0-b1.gif 3 0/2 1", "a-w1-b0.5 a-w1-b0.5.gif 3 1/2 0.5", "a-w1-b1 a-w1-b1.gif 3 1/2 1")
	expect(t, plan(t, "j", "prompt,output,seeds,count\np,a.png,\"[4, 9]\"\np,b/,5,2", Options{}, show),
		"a-s4.png a-s4.png 4 0/0 0", "a-s9.png a-s9.png 9 0/0 0", "b-0/ b-0/ 5 0/0 0", "b-1/ b-1/ 6 0/0 0")

	// A flag expands the jobs for which it has a meaning, unless they have their own.
	const list = "id,prompt,image,video,time-window,brightness\nt,p\ni,p,i.png\nv,p,,v,,2\nw,p,,v,1/3,2"
	expect(t, plan(t, "j", list, Options{Flags: flags("windows=2", "brightness=1,3")}, id), "t", "i-b1", "i-b3", "v-w0", "v-w1", "w")
}

func TestShardsPartTheList(t *testing.T) {
	const list = "id,prompt,count\na,p\nb,p,4\nc,p\nd,p"
	for i, want := range [][]string{{"a", "b-2", "d"}, {"b-0", "b-3"}, {"b-1", "c"}} {
		expect(t, plan(t, "j", list, Options{Shard: settings.Part{Index: i, Count: 3}}, id), want...)
	}
	expect(t, plan(t, "j", list, Options{Shard: settings.Part{Index: 8, Count: 9}}, id))
}

func TestLongYAMLIsReadInPieces(t *testing.T) {
	const jobs = 600
	for _, ending := range []string{"{id: last, prompt: p}", "{id: last, prompt: *first}"} {
		for _, indent := range []string{"", "  "} {
			list := fmt.Appendf(nil, "# Jobs\n%s- {id: first, prompt: &first p}\n", indent)
			want := []string{"first 2"}
			for i := range jobs {
				list = fmt.Appendf(list, "%s- id: j%d\n%[1]s  prompt: |\n%[1]s    - %[3]s\n", indent, i, strings.Repeat("word ", 100))
				want = append(want, fmt.Sprint("j", i, " ", 3+3*i))
			}
			got := plan(t, "j", string(list)+indent+"- "+ending, Options{}, func(j Job) string { return fmt.Sprint(j.ID, " ", j.Line) })
			expect(t, got, append(want, fmt.Sprint("last ", 3+3*jobs))...)
			_, err := Load("j", strings.NewReader(string(list)+indent+"- prompt: a sign: stop"), Options{})
			if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("j:%d: mapping", 3+3*jobs)) {
				t.Errorf("a fault in the last piece gives %v", err)
			}
		}
	}
}
