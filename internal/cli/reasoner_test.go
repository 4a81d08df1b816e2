package cli_test

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/tokenizer"
	"cosmos/internal/model/weights"
)

func init() {
	scriptCommands["parrot"] = func(ts *testscript.TestScript, _ bool, args []string) {
		parrot(ts.Check, ts.Getenv("TESTDATA"), ts.MkAbs(args[0]), args[1])
	}
}

// parrot makes a reasoner that begins every answer with a word. Its embeddings, which are
// its output head too, all point one way, and that of the word's first token is the longest.
func parrot(check func(error), testdata, folder, word string) {
	check(os.CopyFS(folder, os.DirFS(testdata+"/reasoner/qwen")))
	source, err := weights.Open(testdata + "/reasoner/qwen/model.safetensors")
	check(err)
	defer source.Close()
	words, err := tokenizer.OpenBPE(folder)
	check(err)
	tensors := map[string]tensor.Tensor{}
	for _, name := range source.Names() {
		tensors[name], err = source.Tensor(name)
		check(err)
	}
	const embeddings, norm = "model.language_model.embed_tokens.weight", "model.language_model.norm.weight"
	shape := tensors[embeddings].Shape
	values := slices.Repeat([]float32{100}, shape.Len())
	copy(values[words.Encode(word)[0]*shape[1]:], slices.Repeat([]float32{101}, shape[1]))
	tensors[embeddings], tensors[norm] = tensor.Of(values, shape...), tensor.Of(slices.Repeat([]float32{1}, shape[1]), shape[1])
	file, err := os.Create(folder + "/model.safetensors")
	check(err)
	defer file.Close()
	check(weights.WriteSafetensors(file, tensors, nil))
}

func TestAServerRefinesAndGuardsAsGenDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	t.Parallel()
	testdata, _ := filepath.Abs("../../testdata")
	judge, output := filepath.Join(t.TempDir(), "judge"), filepath.Join(t.TempDir(), "a.png")
	parrot(func(err error) { check(t, err) }, testdata, judge, "safe")
	flags := []string{"--model", testdata + "/reasoner/edge", "--steps=1", "--seed=3", "--threads=1", "--refine", "--guard-model", judge}
	s := serve(t, flags...)
	served := s.ask(".png", map[string]string{"prompt": "rain", "width": "32", "height": "32"})
	made := s.runBeside(output, nil, append([]string{"gen", "txt2img", "rain", "--width=32", "--height=32", "-o", output}, flags...))
	if served.verdict != "made" || !strings.Contains(made.said, "rewriting") || !reflect.DeepEqual(served.pixels, made.pixels) {
		t.Errorf("the server's picture was %s (%s), and is not gen's (%s)", served.verdict, served.said, made.said)
	}
}
