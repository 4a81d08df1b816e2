package weights

import (
	"archive/zip"
	"runtime/metrics"
	"strings"
	"testing"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// survive parses data and loads all its tensors. No step may allocate out of proportion to data.
func survive(t *testing.T, data []byte, parse func([]byte) (*Archive, error)) {
	// The runtime counts small objects late, and the fuzzer allocates too.
	limit := 16<<20 + 512*uint64(len(data))
	before := allocated()
	a, err := parse(data)
	if used := allocated() - before; used > limit {
		t.Fatalf("parsing %d bytes allocated %d", len(data), used)
	}
	if err != nil {
		return
	}
	a.attachScales()
	for _, name := range a.Names() {
		_, _ = a.Number(name)
		x, err := a.Tensor(name)
		if err == nil && (len(x.Data) != x.DType.Bytes(x.Shape.Len()) || len(x.Floats()) > 2*len(data)) {
			t.Fatalf("%q of shape %v has %d bytes, from a file of %d", name, x.Shape, len(x.Data), len(data))
		}
	}
}

func FuzzSafetensors(f *testing.F) {
	for _, name := range []string{"views.safetensors", "fp8.safetensors", "int8.safetensors"} {
		data := fixture(f, name)
		header, _, _ := strings.Cut(string(data[safetensorsPrefix:]), "}}")
		f.Add(header+"}}", uint16(len(data)))
	}
	// Mutating the header apart from its length keeps most inputs past the first check.
	f.Fuzz(func(t *testing.T, header string, size uint16) {
		survive(t, []byte(withHeader(header, string(zeros[:size]))), parse)
	})
}

func FuzzTorch(f *testing.F) {
	f.Add([]byte(zipped(f, zip.Store, "data.pkl", pickledTensor("K\x00K\x02\x85K\x01\x85"), "data/0", "12345678")))
	for _, name := range []string{"views.pt", "views-protocol5.pt", "views-legacy.pt", "fp8.pt"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) { survive(t, data, parse) })
}

// parsePickle reads a pickle that is its own storage "0".
func parsePickle(data []byte) (*Archive, error) {
	root, err := newStateDict(data).load()
	if err != nil {
		return nil, err
	}
	return torchArchive(root, map[string][]byte{"0": data})
}

// FuzzPickle can change a pickle's length, which a zip around it would not survive.
func FuzzPickle(f *testing.F) {
	f.Add([]byte(pickledTensor("K\x01K\x02K\x03\x86K\x01K\x02\x86")))
	f.Add([]byte("\x80\x04\x8c\x01a\x94\x8c\x01b\x93)}\x92(h\x00]Nau\x8f(K\x01\x900}b."))
	f.Fuzz(func(t *testing.T, data []byte) { survive(t, data, parsePickle) })
}

func TestSharedValuesDoNotMultiply(t *testing.T) {
	key := "X\xc8\x00\x00\x00" + strings.Repeat("k", 200)
	for name, pickle := range map[string]string{
		"dicts that hold the last one twice": "}q\x00" + strings.Repeat("}(U\x01ah\x00U\x01bh\x00uq\x00", 100) + ".",
		"one key at every depth":             key + "q\x00" + strings.Repeat("}h\x00", 50_000) + "}" + strings.Repeat("s", 50_000) + ".",
		"a far place in the memo":            "Nr\xff\xff\xff\xff.",
	} {
		t.Run(name, func(t *testing.T) { survive(t, []byte(pickle), parsePickle) })
	}
}
