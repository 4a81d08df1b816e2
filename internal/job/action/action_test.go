package action_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/job/action"
	"cosmos/internal/ml/tensor"
)

var want = tensor.Of([]float32{0.5, -1, 2, 3, 0.25, 1e-5}, 2, 3)

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "actions")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func checkRead(t *testing.T, name, text string) {
	t.Helper()
	got, err := action.Read(save(t, text))
	if err != nil || !slices.Equal(got.Shape, want.Shape) || !slices.Equal(got.Floats(), want.Floats()) {
		t.Errorf("%s: got %v %v (%v)", name, got.Shape, got.Floats(), err)
	}
}

func npy(header string, values ...float32) string {
	return "\x93NUMPY\x01\x00v\x00{" + header + ", }   \n" + string(tensor.Bytes(values))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const rows = "[[0.5, -1, 2], [3, 0.25, 1e-5]]"
	for name, text := range map[string]string{
		"json":                    "\ufeff " + rows + "\r\n",
		"batch":                   "[" + rows + "]",
		"NVIDIA's output":         `{"action": ` + rows + `}`,
		"the API's output":        `{"action": {"data": ` + rows + `, "shape": [2, 3]}}`,
		"the card's chunks":       `{"prompt": "p", "action_chunks": [[[0.5, -1, 2]], [[3, 0.25, 1e-5]]]}`,
		"Python's csv on Windows": "0.5,-1,2\r\r\n3,0.25,1e-5\r\r\n",
		"a spreadsheet's title":   "Episode 7,,\n,,\nx,y,z\n\n0.5,-1,2\n3,0.25,1e-5",
		"a short title":           "Episode 7\n---\n0.5,-1,2\n# turn, then stop\n3,0.25,1e-5",
		"csv":                     "0.5,-1,2\n3,0.25,1e-5",
		"title and header":        "Episode 7 of the arm\r\n\r\nx,y,z\r\n0.5, -1, 2,\r\n\"3\",0.25,1E-05\r\n,,\r\n\r\n",
		"decimal commas":          "x;y;z\r0,5;-1;2\r3;0,25;1e-5\r",
		"savetxt":                 "# x y z\n5.0e-01 -1.0e+00 2.0e+00\n3  0.25 1e-5\n",
		"pandas":                  ",0,1,2\n0,0.5,-1,2\n1,3,0.25,1e-5\n",
		"pandas, named":           "\tx\ty\tz\n0\t0.5\t-1\t2\n1\t3\t0.25\t1e-5\n",
		"pandas, no index":        "0,1,2\n0.5,-1,2\n3,0.25,1e-5\n",
		"utf-16":                  "\xff\xfe" + strings.Join(strings.Split("0.5\t-1\t2\n3\t0.25\t1e-5\n", ""), "\x00") + "\x00",
		"fortran":                 npy("'descr': '<f4', 'fortran_order': True, 'shape': (2, 3)", 0.5, 3, -1, 0.25, 2, 1e-5),
		"npy batch":               npy("'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, 3)", want.Floats()...),
	} {
		checkRead(t, name, text)
	}
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	for _, extension := range action.Extensions {
		var file bytes.Buffer
		if err := action.Write(&file, "a"+strings.ToUpper(extension), want); err != nil {
			t.Fatal(err)
		}
		checkRead(t, extension, file.String())
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, fault := range map[string]string{
		"":                  "has no actions",
		"[]":                "has no actions",
		"[1, 2]":            "list of rows",
		"// plan\n[[1, 2]]": "line 1, above what may be JSON",
		`{"poses": [[1]]}`:  "list of rows",
		"[[1, 2], [3]]":     "1 values in action 2",
		"[[1, null]]":       "value 2 of action 1",
		"1,2\n3,nan":        "value 2 of action 2",
		"1,2,3\n4,,6":       "line 2",
		"1,x,3\n4,5,6":      "line 1",
		"1,2\ntotal,3":      "line 2",
		"PK\x03\x04\x00":    "not JSON, CSV or .npy",
		"\x93NUMPY\x01\x00": "not an array",
		npy("'descr': '<f4', 'fortran_order': False, 'shape': (999999999, 999999999)", 1): "past the limit",
		npy("'descr': '<f4', 'fortran_order': False, 'shape': (9, 9)", 1):                 "too few bytes",
		`{"action": [[1]], "data": [[2]]}`:                                                "exactly one of the keys",
		"[[[1]], [[2]]]":                                                                  "different clips",
		`{"action_chunks": [[[1]], null, [[2]]]}`:                                         "chunk 2",
		"[[], [1]]": "but 0 in the first",
		"[" + strings.Repeat("[0],", 1_000_000) + "[0]]": "past the limit",
		strings.Repeat("1 ", 8_000_001):                  "past the limit",
	} {
		if _, err := action.Read(save(t, text)); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%.80q: got %v, want %q", text, err, fault)
		}
	}
}

func TestARowIsNeverDroppedOrInvented(t *testing.T) {
	for _, separator := range []string{",", ";", "\t"} {
		for _, header := range []string{"", "x,y,z\n", "Title\n\nx,y,z\n"} {
			for _, damaged := range []string{",,", "#N/A,2.0,3.0", "#DIV/0!,#N/A,#REF!", "NA,NA,NA", "nan,nan,nan", "None,None,1", "-,-,-", "#N/A", "oops,oops,oops", "x,2.0,y"} {
				for at := range 2 {
					text := header + strings.Join(slices.Insert([]string{"1.5,2,3", "4,5,6"}, at, damaged), "\n")
					if got, err := action.Read(save(t, strings.ReplaceAll(text, ",", separator))); err == nil {
						t.Errorf("%q with %q gives %d actions", text, separator, got.Shape[0])
					}
				}
			}
		}
	}
	for text, rows := range map[string]int{ // 0 for a refusal
		"1,2\n\n3,4": 0, "0,1\n222.0,97.0": 0, "0,1,2\n3,4,5": 0, "1.5\n\"\"\n2.5": 0, ",x,y\n0,,\n1,2,3": 0,
		"0.0,1.0\n2.0,3.0": 2, "x,y\n0,1\n2,3": 2, "x,y,z\n0,1,2\n3.5,4,5": 2, ",0,1\n0,0,1\n1,2,3": 2,
	} {
		if got, err := action.Read(save(t, text)); (err != nil) != (rows == 0) || err == nil && got.Shape[0] != rows {
			t.Errorf("%q gives %v (%v), want %d actions", text, got.Shape, err, rows)
		}
	}
}

func TestStatsOfOtherTools(t *testing.T) {
	for text, want := range map[string]string{
		`{"q01": [0, 1, 2, 3], "q99": [4, 5, 6, 7]}`: "{[0 1] [4 5]}",
		`{"observation.state": {"q01": [9, 9], "q99": [9, 9]}, "action": {"q01": [0, 1], "q99": [4, 5], "count": [3]}}`: "{[0 1] [4 5]}",
		`{"q01": [0, 1, 2], "q99": [4, 5, 6]}`:       "an action has 2",
		`{"action": {"min": [0, 1], "max": [4, 5]}}`: "no q01 and q99 for action",
		`{"q01": [0, null], "q99": [4, 5]}`:          "for value 2",
		`{"q01": [5, 1], "q99": [4, 5]}`:             "the lower first",
	} {
		if got := fmt.Sprint(action.ReadStats(save(t, text), 2, 4)); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestPolicyDROIDIsRefused(t *testing.T) {
	renamed := t.TempDir()
	if err := os.WriteFile(filepath.Join(renamed, "checkpoint.json"), []byte(`{"policy": {"action_chunk_size": 32, "domain_name": "droid_lerobot"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for weights, refused := range map[string]bool{
		"nvidia/Cosmos3-Edge-Policy-DROID": true, "hub/models--nvidia--Cosmos3-Nano-Policy-DROID/snapshots/1f": true, renamed: true,
		"cosmos3-edge": false, "policy-droid/base": false, t.TempDir(): false,
	} {
		if err := action.CheckLayout(weights, "droid_lerobot"); (err != nil) != refused {
			t.Errorf("%s: %v", weights, err)
		}
	}
}

func TestStats(t *testing.T) {
	path := save(t, `{"global": {"q01": [0, 0], "q99": [1, 1]}, "global_raw": {"q01": [0, -4], "q99": [1, 4]}}`)
	stats, err := action.ReadStats(path, 2, 0)
	raw := tensor.Of([]float32{0, 2, 1, -4}, 2, 2)
	if got := stats.Normalize(raw); err != nil || !slices.Equal(got.Floats(), []float32{-1, 0.5, 1, -1}) || !slices.Equal(stats.Denormalize(got).Floats(), raw.Floats()) {
		t.Errorf("got %v (%v)", got.Floats(), err)
	}
	if _, err := action.ReadStats(path, 10, 0); err == nil || !strings.Contains(err.Error(), "an action has 10") {
		t.Errorf("got %v for another width", err)
	}
}
