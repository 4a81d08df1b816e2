package action

import (
	"bytes"
	"slices"
	"testing"
)

// Whatever is read has a shape, and is read the same once it has been written.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"[[1, 2], [3, 4.5]]", `{"action": {"data": [[1]]}}`, `{"action_chunks": [[[1]], [[2]]]}`, "Title\n,x,y\n0,1.5,2\n1,3,4\n", "# x y\n1;2,5\r3;4\r",
		npyMagic + "\x01\x00v\x00{'descr': '<f4', 'fortran_order': False, 'shape': (1, 1), } \n\x00\x00\x80?",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		actions, err := parse(data)
		if err != nil {
			return
		}
		var file bytes.Buffer
		if err := Write(&file, "a.json", actions); err != nil {
			t.Fatal(err)
		}
		again, err := parse(file.Bytes())
		if err != nil || actions.Shape.Len() == 0 || !slices.Equal(again.Shape, actions.Shape) || !slices.Equal(again.Floats(), actions.Floats()) {
			t.Errorf("%v became %v (%v)", actions.Shape, again.Shape, err)
		}
	})
}

func FuzzStats(f *testing.F) {
	f.Add([]byte(`{"q01": [0, 1], "q99": [2, 3]}`))
	f.Add([]byte(`{"global": {"q01": [0, 1, 2, 3], "q99": [4, 5, 6, 7]}, "action": null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := parseStats(data, 2, 4); err == nil && (len(s.Low) != 2 || len(s.High) != 2 || s.Low[1] > s.High[1]) {
			t.Errorf("got %v", s)
		}
	})
}
