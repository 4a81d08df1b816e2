package cli_test

import (
	"math"
	"slices"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"

	"cosmos/internal/model/weights"
)

func init() { scriptCommands["sametensors"] = sameTensors }

// sametensors GOT WANT TOLERANCE [KEY] compares two safetensors files, element by element.
func sameTensors(ts *testscript.TestScript, negated bool, args []string) {
	tolerance, err := strconv.ParseFloat(args[2], 64)
	ts.Check(err)
	var files [2]weights.Source
	for i := range files {
		files[i], err = weights.Open(ts.MkAbs(args[i]))
		ts.Check(err)
		defer files[i].Close()
	}
	if only := args[3:]; len(only) > 0 {
		files[0] = weights.Rename(files[0], map[string]string{only[0]: only[0]})
	}
	if !slices.Equal(files[0].Names(), files[1].Names()) {
		ts.Fatalf("the keys are %v, want %v", files[0].Names(), files[1].Names())
	}
	var worst float64
	for _, name := range files[1].Names() {
		got, err := files[0].Tensor(name)
		ts.Check(err)
		want, err := files[1].Tensor(name)
		ts.Check(err)
		if !slices.Equal(got.Shape, want.Shape) {
			ts.Fatalf("%s is %v, want %v", name, got.Shape, want.Shape)
		}
		wanted := want.Floats()
		for i, value := range got.Floats() {
			worst = max(worst, math.Abs(float64(value-wanted[i])))
		}
	}
	ts.Logf("off by %g", worst)
	if (worst <= tolerance) == negated {
		ts.Fatalf("the tolerance is %g", tolerance)
	}
}
