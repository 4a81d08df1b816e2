package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/usage"
)

var sample = Memory{
	"a.bf16": tensor.Of([]float32{1, 2, 3}, 3).To(tensor.BF16),
	"b.fp32": tensor.Of([]float32{1, -2, 3, 0.1, 5, 6}, 2, 3),
	"c.fp16": tensor.Of([]float32{0.5}, 1, 1).To(tensor.F16),
}

func encode(t testing.TB, tensors Memory, metadata map[string]string) string {
	t.Helper()
	var b strings.Builder
	if err := WriteSafetensors(&b, tensors, metadata); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func withHeader(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

// folder makes a folder of files. A content of "-> target" makes a link.
func folder(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		var err error
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			err = os.Symlink(target, filepath.Join(dir, name))
		} else {
			err = os.WriteFile(filepath.Join(dir, name), []byte(content), 0o444)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func file(t testing.TB, content string) string {
	t.Helper()
	return filepath.Join(folder(t, map[string]string{"file": content}), "file")
}

func mustOpen(t testing.TB, path string) Source {
	t.Helper()
	src, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := src.Close(); err != nil {
			t.Error(err)
		}
	})
	return src
}

func wantTensors(t *testing.T, got, want Source) {
	t.Helper()
	if !slices.Equal(got.Names(), want.Names()) {
		t.Fatalf("names %q, want %q", got.Names(), want.Names())
	}
	for _, name := range want.Names() {
		w, _ := want.Tensor(name)
		g, err := got.Tensor(name)
		if err != nil || g.DType != w.DType || !slices.Equal(g.Shape, w.Shape) || !bytes.Equal(g.Data, w.Data) {
			t.Fatalf("%s is %v, %v; want %v", name, g, err, w)
		}
		if info, err := got.Info(name); err != nil || info.DType != g.DType || !reflect.DeepEqual(info.Shape, g.Shape) {
			t.Errorf("%s has info %v, %v", name, info, err)
		}
	}
}

func wantUsage(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !usage.Is(err) || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want a usage error with %q", err, word)
		}
	}
}

func address(t *testing.T, src Source, name string) uintptr {
	t.Helper()
	x, err := src.Tensor(name)
	if err != nil {
		t.Fatal(err)
	}
	return uintptr(unsafe.Pointer(unsafe.SliceData(x.Data)))
}

func TestSafetensorsRoundTrip(t *testing.T) {
	metadata := map[string]string{"prompt": "a \"fox\" <in> 雪\n"}
	path := file(t, encode(t, sample, metadata))
	src := mustOpen(t, path)
	wantTensors(t, src, sample)
	for name := range sample {
		if first, second := address(t, src, name), address(t, src, name); first != second {
			t.Errorf("%s was copied", name)
		}
	}
	if _, err := src.Tensor("other"); !errors.Is(err, ErrMissing) {
		t.Errorf("got %v for an absent name", err)
	}
	if got, err := Metadata(path); err != nil || !maps.Equal(got, metadata) {
		t.Errorf("metadata %v, %v", got, err)
	}
}

func TestMisalignedAndForeignTensors(t *testing.T) {
	src := mustOpen(t, file(t, withHeader(
		`{"ids":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"x":{"dtype":"F32","shape":[1],"data_offsets":[2,6]}} `,
		"\x07\x07\x00\x00\x80\x3f")))
	if x, err := src.Tensor("x"); err != nil || address(t, src, "x")%4 != 0 || x.Floats()[0] != 1 {
		t.Errorf("x is %v, %v", x, err)
	}
	_, err := src.Tensor("ids")
	wantUsage(t, err, "ids as U8")
}

func TestFolders(t *testing.T) {
	whole, other := encode(t, sample, nil), encode(t, Memory{"other": sample["a.bf16"]}, nil)
	first := encode(t, Memory{"a.bf16": sample["a.bf16"]}, nil)
	second := encode(t, Memory{"b.fp32": sample["b.fp32"], "c.fp16": sample["c.fp16"]}, nil)
	const index = `{"weight_map": {"a.bf16": "1", "b.fp32": "2", "c.fp16": "2"}}`
	for name, files := range map[string]map[string]string{
		"diffusers":       {"diffusion_pytorch_model.safetensors": whole},
		"hub cache":       {"model.safetensors": "-> " + file(t, whole)},
		"variant":         {"model.fp16.safetensors": whole, "pytorch_model.bin": other},
		"plain first":     {"model.fp16.safetensors": other, "model.safetensors": whole},
		"shards":          {"model.safetensors.index.json": "\ufeff" + index, "1": first, "2": second},
		"sharded variant": {"diffusion_pytorch_model.safetensors.index.bf16.json": index, "1": first, "2": second},
	} {
		t.Run(name, func(t *testing.T) { wantTensors(t, mustOpen(t, folder(t, files)), sample) })
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	whole := encode(t, sample, nil)
	entry := func(fields string) string { return withHeader(`{"x":{"dtype":"F32",`+fields+`}}`, "12345678") }
	for _, c := range []struct{ content, want string }{
		{"", "is empty"},
		{"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"},
		{"\n<!DOCTYPE html><html>", "HTML page"},
		{"-> ../../blobs/0123", "dangling link"},
		{"Access to this model is restricted.", "not a safetensors, GGUF or"},
		{withHeader(`{"x"`, ""), "not JSON"},
		{withHeader(`{"__metadata__":{"a":1}}`, ""), "map of strings"},
		{entry(`"shape":[3],"data_offsets":[0,8]`), "do not agree"},
		{entry(`"shape":[-1,-2],"data_offsets":[0,8]`), "do not agree"},
		{entry(`"shape":[4294967296,4294967296],"data_offsets":[0,0]`), "do not agree"},
		{entry(`"shape":[1],"data_offsets":[18446744073709551611,18446744073709551615]`), "do not agree"},
	} {
		path := file(t, c.content)
		_, err := Open(path)
		wantUsage(t, err, path, c.want)
	}
	for n := 1; n < len(whole); n++ {
		if _, err := parse([]byte(whole[:n])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("cut at %d: %v", n, err)
		}
	}
}

func TestBadFoldersAreNamed(t *testing.T) {
	const index = "model.safetensors.index.json"
	whole := encode(t, sample, nil)
	for want, files := range map[string]map[string]string{
		"has no model.safetensors": {"config.json": "{}"},
		"not their index.json":     {"model-00001-of-00002.safetensors": whole},
		"two is missing":           {index: `{"weight_map": {"a.bf16": "one", "b.fp32": "two"}}`, "one": whole},
		"one lacks z":              {index: `{"weight_map": {"z": "one"}}`, "one": whole},
		"not a whole JSON index":   {index: `{"weight_map": {"z"`},
		`"../one", which is out`:   {index: `{"weight_map": {"a.bf16": "../one"}}`},
		"outside its folder":       {index: `{"weight_map": {"a.bf16": "` + file(t, whole) + `"}}`},
	} {
		_, err := Open(folder(t, files))
		wantUsage(t, err, want)
	}
}
