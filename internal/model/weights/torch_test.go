package weights

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
)

// tools/fixtures_formats.py writes the files in testdata.

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// zipped packs pairs of a name and its content.
func zipped(t testing.TB, method uint16, pairs ...string) string {
	t.Helper()
	var b strings.Builder
	w := zip.NewWriter(&b)
	for pair := range slices.Chunk(pairs, 2) {
		f, err := w.CreateHeader(&zip.FileHeader{Name: "archive/" + pair[0], Method: method})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(f, pair[1]); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// pickledTensor is {"x": a float32 tensor in storage "0"}, given the opcodes of its offset, shape and strides.
func pickledTensor(geometry string) string {
	return "\x80\x02}U\x01xctorch._utils\n_rebuild_tensor_v2\n(" +
		"(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x02tQ" + geometry + "tRs."
}

func TestTorchFormats(t *testing.T) {
	want := mustOpen(t, "testdata/views.safetensors")
	for _, name := range []string{"views.pt", "views-protocol5.pt", "views-legacy.pt"} {
		t.Run(name, func(t *testing.T) {
			src := mustOpen(t, file(t, string(fixture(t, name))))
			if got := src.Names(); !slices.Equal(got, append(want.Names(), "other.expanded", "other.step")) {
				t.Fatalf("names %q", got)
			}
			readable := map[string]string{}
			for _, name := range want.Names() {
				readable[name] = name
			}
			wantTensors(t, Rename(src, readable), want)
			_, err := src.Tensor("other.expanded")
			wantUsage(t, err, "expanded view")
			_, err = src.Tensor("other.step")
			wantUsage(t, err, "as I64")
			if step, err := src.(*Archive).Number("other.step"); step != 7 || err != nil {
				t.Errorf("step is %v, %v", step, err)
			}
		})
	}
}

func TestTorchTensorsAreViews(t *testing.T) {
	src := mustOpen(t, "testdata/views.pt")
	if apart := address(t, src, "model.offset") - address(t, src, "model.plain"); apart != 4*20 {
		t.Errorf("cube[1] lies %d bytes after cube", apart)
	}
}

func TestCutTorchFiles(t *testing.T) {
	for _, name := range []string{"views.pt", "views-legacy.pt"} {
		data := fixture(t, name)
		for n := 16; n < len(data); n++ {
			if _, err := parse(data[:n]); err == nil || !strings.Contains(err.Error(), "cut short") {
				t.Fatalf("%s cut at %d: %v", name, n, err)
			}
		}
	}
}

func TestBadTorchFilesAreNamed(t *testing.T) {
	with := func(pickle string) string { return zipped(t, zip.Store, "data.pkl", pickle, "data/0", "12345678") }
	const (
		whole = "K\x00K\x02\x85K\x01\x85"
		huge  = "\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x40"
	)
	mustOpen(t, file(t, with(pickledTensor(whole))))
	for _, c := range []struct{ content, want string }{
		{zipped(t, zip.Store, "model.safetensors", ""), "unpack it"},
		{zipped(t, zip.Deflate, "data.pkl", pickledTensor(whole)), "compressed zip"},
		{zipped(t, zip.Store, "byteorder", "big"), "big-endian"},
		{zipped(t, zip.Store, "data.pkl", pickledTensor(whole)), "within its storage"},
		{with(pickledTensor("K\x01K\x02\x85K\x01\x85")), "within its storage"},
		{with(pickledTensor("K\x00K\x02\x85K\x02\x85")), "within its storage"},
		{with(pickledTensor("K\x00K\x05\x85" + huge + "\x85")), "within its storage"},
		{with(pickledTensor("K\x01K\x02\x85J\xff\xff\xff\xff\x85")), "within its storage"},
		{with(pickledTensor(huge + "))")), "within its storage"},
		{with("\x80\x02}q\x00U\x01ah\x00s."), "no named tensors"}, // a dict that holds itself
		{with("\x80\x02h\x07."), "has not made"},
		{with("\x80\x02\x8e" + huge[2:]), "unexpected EOF"},
		{with("\x80\x02ios\nsystem\n."), "opcode 0x69"},
		{with(strings.Repeat("\x80\x02", maxOpcodes+1)), "more than"},
		{"GGUF\x03\x00\x00\x00\x00\x00", "cut short"},
	} {
		_, err := Open(file(t, c.content))
		wantUsage(t, err, c.want)
	}
}

// holes writes a sparse file.
type holes struct{ *os.File }

var zeros = make([]byte, 1<<20)

func (h holes) Write(p []byte) (int, error) {
	if !bytes.HasPrefix(zeros, p) {
		return h.File.Write(p)
	}
	_, err := h.Seek(int64(len(p)), io.SeekCurrent)
	return len(p), err
}

func TestZip64(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "large.pt"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	// The tensor is the last element of a storage of 4 GiB and 4 bytes, and the pickle lies behind that.
	w := zip.NewWriter(holes{f})
	add := func(name string, content ...[]byte) {
		var size uint64
		for _, part := range content {
			size += uint64(len(part))
		}
		entry, err := w.CreateRaw(&zip.FileHeader{Name: name, CompressedSize64: size, UncompressedSize64: size})
		for i := 0; err == nil && i < len(content); i++ {
			_, err = entry.Write(content[i])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	x := tensor.Of([]float32{2.5}, 1)
	add("large/data/0", append(slices.Repeat([][]byte{zeros}, 4096), x.Data)...)
	add("large/data.pkl", []byte(pickledTensor("J\x00\x00\x00\x40K\x01\x85K\x01\x85")))
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	wantTensors(t, mustOpen(t, f.Name()), Memory{"x": x})
}

func TestFP8(t *testing.T) {
	want := mustOpen(t, "testdata/fp8-values.safetensors")
	for _, name := range []string{"fp8.safetensors", "fp8.pt"} {
		src := mustOpen(t, filepath.Join("testdata", name))
		if !slices.Equal(src.Names(), want.Names()) {
			t.Fatalf("%s has %q", name, src.Names())
		}
		for _, key := range want.Names() {
			w, _ := want.Tensor(key)
			g, err := src.Tensor(key)
			same := func(a, b float32) bool { return a == b || math.IsNaN(float64(a)) && math.IsNaN(float64(b)) }
			if err != nil || !g.DType.Quantized() || !slices.EqualFunc(g.Floats(), w.Floats(), same) {
				t.Errorf("%s in %s is wrong, or was widened to %v: %v", key, name, g.DType, err)
			}
		}
	}
}

func TestScalesAcrossChunks(t *testing.T) {
	const rows, cols = 3, 50_001
	weight, want := tensor.New(tensor.F32, rows, cols), tensor.New(tensor.F32, rows, cols)
	scales := []float32{2, 3, 5}
	for i := range rows * cols {
		weight.Floats()[i], want.Floats()[i] = float32(i%251), float32(i%251)*scales[i/cols]
	}
	open := func(scale tensor.Tensor) Source {
		return mustOpen(t, file(t, encode(t, Memory{"x.weight": weight.To(tensor.BF16), "x.weight_scale_inv": scale}, nil)))
	}
	wantTensors(t, open(tensor.Of(scales, rows)), Memory{"x.weight": want})
	for _, shape := range []tensor.Shape{{0}, {1, rows}, {rows, 2}} {
		_, err := open(tensor.New(tensor.F32, shape...)).Info("x.weight")
		wantUsage(t, err, fmt.Sprint("scales of shape ", shape))
	}
}

func TestUnwantedShardsMayBeAbsent(t *testing.T) {
	dir := folder(t, map[string]string{
		"pytorch_model.bin.index.json": `{"weight_map": {"model.plain": "here", "decoder.x": "absent"}}`,
		"here":                         string(fixture(t, "views.pt")),
	})
	a, err := OpenArchive(dir, Options{Unwanted: func(name string) bool { return name == "decoder.x" }})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	if !slices.Equal(a.Names(), []string{"model.plain"}) || a.Format != "pytorch" {
		t.Errorf("got %q in format %s", a.Names(), a.Format)
	}
}
