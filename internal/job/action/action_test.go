package action_test

import (
	"bytes"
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
		"json":             "\ufeff " + rows + "\r\n",
		"batch":            "[" + rows + "]",
		"NVIDIA's output":  `{"action": ` + rows + `}`,
		"the API's output": `{"action": {"data": ` + rows + `, "shape": [2, 3]}}`,
		"csv":              "0.5,-1,2\n3,0.25,1e-5",
		"title and header": "Episode 7 of the arm\r\n\r\nx,y,z\r\n0.5, -1, 2,\r\n,,\r\n\"3\",0.25,1E-05\r\n",
		"decimal commas":   "x;y;z\r0,5;-1;2\r3;0,25;1e-5\r",
		"savetxt":          "# x y z\n5.0e-01 -1.0e+00 2.0e+00\n3  0.25 1e-5\n",
		"pandas":           ",0,1,2\n0,0.5,-1,2\n1,3,0.25,1e-5\n",
		"pandas, named":    "\tx\ty\tz\n0\t0.5\t-1\t2\n1\t3\t0.25\t1e-5\n",
		"pandas, no index": "0,1,2\n0.5,-1,2\n3,0.25,1e-5\n",
		"utf-16":           "\xff\xfe" + strings.Join(strings.Split("0.5\t-1\t2\n3\t0.25\t1e-5\n", ""), "\x00") + "\x00",
		"fortran":          npy("'descr': '<f4', 'fortran_order': True, 'shape': (2, 3)", 0.5, 3, -1, 0.25, 2, 1e-5),
		"npy batch":        npy("'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, 3)", want.Floats()...),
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
		`{"poses": [[1]]}`:  "list of rows",
		"[[1, 2], [3]]":     "1 values in action 2",
		"[[1, null]]":       "value 2 of action 1",
		"1,2\n3,nan":        "value 2 of action 2",
		"1,2,3\n4,,6":       "line 2",
		"1,x,3\n4,5,6":      "line 1",
		"1,2\ntotal,3":      "line 2",
		"PK\x03\x04\x00":    "not JSON, CSV or .npy",
		"\x93NUMPY\x01\x00": "not an array",
		npy("'descr': '<f4', 'fortran_order': False, 'shape': (999999999, 999999999)", 1): "too few bytes",
	} {
		if _, err := action.Read(save(t, text)); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%q: got %v, want %q", text, err, fault)
		}
	}
}

func TestStats(t *testing.T) {
	path := save(t, `{"global": {"q01": [0, 0], "q99": [1, 1]}, "global_raw": {"q01": [0, -4], "q99": [1, 4]}}`)
	stats, err := action.ReadStats(path, 2)
	raw := tensor.Of([]float32{0, 2, 1, -4}, 2, 2)
	if got := stats.Normalize(raw); err != nil || !slices.Equal(got.Floats(), []float32{-1, 0.5, 1, -1}) || !slices.Equal(stats.Denormalize(got).Floats(), raw.Floats()) {
		t.Errorf("got %v (%v)", got.Floats(), err)
	}
	if _, err := action.ReadStats(path, 10); err == nil || !strings.Contains(err.Error(), "an action has 10") {
		t.Errorf("got %v for another width", err)
	}
}
