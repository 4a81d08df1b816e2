package internal_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the packages from the top down. A package may import those in lower rows.
var layers = [][]string{
	{"cli"},
	{"dataset/review"},
	{"dataset"},
	{"server", "batch", "dataset/caption"},
	{"batch/episode", "batch/list"},
	{"dataset/lerobot"},
	{"machine"},
	{"job", "dataset/prep"},
	{"job/input", "job/resume"},
	{"pipeline"},
	{"model"},
	{"model/reasoner", "model/family/anima", "model/family/cosmos3", "model/family/predict2", "model/family/predict25"},
	{"model/family"},
	{"dataset/report", "dataset/critic"},
	{"settings", "model/family/cosmos3/mot"},
	{"t5", "model/llm", "model/llm/vision", "model/dit", "job/action", "vae", "scheduler", "model/checkpoint", "video", "job/control", "video/output", "guard"},
	{"ml/nn", "job/ledger", "sys/program", "model/tokenizer", "model/hub", "sys/chat", "video/resize", "video/ffmpeg", "video/output/palette"},
	{"ml/backend/tensorrt/tensorrttest"},
	{"ml/backend/tensorrt"},
	{"ml/backend/cpu", "ml/backend/cuda", "ml/backend/ggml"},
	{"ml/backend/safety"},
	{"ml/backend/ref"},
	{"ml/backend/cuda/nvidia", "ml/backend/ggml/lib", "ml/backend/host", "ml/backend/probe"},
	{"ml/backend", "model/weights"},
	{"ml/onnx", "trt", "sys/atomicfile", "demo"},
	{"ml/graph"},
	{"video/mp4", "ml/tensor", "sys/usage", "sys/cache", "sys/wait", "sys/retry", "sys/mapped", "sys/cores", "sys/prefetch", "sys/lock", "sys/paths"},
	{"sys/panics"},
}

// onlyIn names the packages that may have each of some imports.
var onlyIn = map[string][]string{
	"C":                                   {"ml/backend/cpu", "ml/backend/cuda/nvidia", "ml/backend/ggml/lib", "sys/mapped", "trt"},
	"cosmos/internal/ml/backend/cpu":      {"machine"},
	"cosmos/internal/ml/backend/cuda":     {"machine", "ml/backend/tensorrt"},
	"cosmos/internal/ml/backend/ggml":     {"machine"},
	"cosmos/internal/ml/backend/ref":      {"ml/backend/safety"},
	"cosmos/internal/ml/backend/tensorrt": {"machine"},
	"github.com/spf13/cobra":              {"cli"},
	"gorgonia.org/cu":                     {"ml/backend/cuda/nvidia"},
}

// Only the table in package model may name a family, so that adding one changes nothing above it.
func TestOnlyTheTableNamesAFamily(t *testing.T) {
	folders, _ := filepath.Glob("model/family/*/*.go")
	if len(folders) == 0 {
		t.Fatal("no families")
	}
	names := []string{`t5\.`, `dit\.`, `llm\.`, `mot\.`}
	for _, file := range folders {
		names = append(names, filepath.Base(filepath.Dir(file)))
	}
	named := regexp.MustCompile(`(?i)\b(` + strings.Join(names, "|") + `)\b`)
	for _, pkg := range []string{"pipeline", "job", "batch", "cli", "server", "model", "settings"} {
		files, _ := filepath.Glob(pkg + "/*.go")
		for _, path := range files {
			if strings.HasSuffix(path, "_test.go") || path == "model/families.go" || path == "settings/upgrade.go" {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0) // without its comments
			if err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, func(node ast.Node) bool {
				var text string
				switch node := node.(type) {
				case *ast.ImportSpec:
					text = strings.TrimSuffix(node.Path.Value, `"`) + ".x"
				case *ast.Ident:
					text = node.Name
				case *ast.BasicLit:
					if !strings.Contains(node.Value, " ") { // a sentence may give one as an example
						text = node.Value
					}
				}
				if named.MatchString(text) {
					t.Errorf("%s names a family or its network: %s", path, text)
				}
				return true
			})
		}
	}
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, pkg) })
}

func TestImportsPointDown(t *testing.T) {
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		pkg := filepath.Dir(path)
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(pkg, "test") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		row := layerOf(pkg)
		for _, spec := range file.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			own, ours := strings.CutPrefix(name, "cosmos/internal/")
			if allowed, limited := onlyIn[name]; limited && !slices.Contains(allowed, pkg) || row < 0 || ours && layerOf(own) <= row {
				t.Errorf("%s may not import %s", path, name)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
