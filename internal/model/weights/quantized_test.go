package weights

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
)

// wantValues compares a quantized file with what its own package makes of it. A matrix must stay in the file.
func wantValues(t *testing.T, name, values string, tolerance float64) {
	t.Helper()
	src, want := mustOpen(t, "testdata/"+name).(*Archive), mustOpen(t, "testdata/"+values)
	for _, key := range want.Names() {
		w, _ := want.Tensor(key)
		got, err := src.Tensor(key)
		if err != nil {
			t.Fatal(err)
		}
		tensortest.Close(t, key, got, w, tolerance)
		if inPlace := &got.Data[0] == &src.Bytes(key)[0]; inPlace == (key == "reshaped") {
			t.Errorf("%s is a view of the file: %v", key, inPlace)
		}
	}
}

func TestGGUF(t *testing.T) {
	wantValues(t, "blocks.gguf", "blocks-values.safetensors", 0)
	_, err := mustOpen(t, "testdata/blocks.gguf").Info("Q3_K")
	wantUsage(t, err, "blocks.gguf", "as Q3_K", "Q4_0 to Q8_0")
}

func TestComfyUIsInt8(t *testing.T) {
	wantValues(t, "int8.safetensors", "int8-values.safetensors", 1e-6) // comfy-kitchen rotates by a matrix product
	if names := mustOpen(t, "testdata/int8.safetensors").Names(); len(names) != 3 {
		t.Errorf("the file has %q", names)
	}
}

func TestInt8Descriptions(t *testing.T) {
	for description, want := range map[string]any{
		`{"convrot": true, "convrot_groupsize": 16, "per_row": true}`: 16,
		`{"params": {"convrot": true, "convrot_groupsize": 4}}`:       4,
		`{"convrot": false, "convrot_groupsize": 4}`:                  0,
		`"int8_tensorwise"`:                         0,
		`{"convrot": true}`:                         "groups of 256",
		`{"convrot": true, "convrot_groupsize": 8}`: "groups of 8",
		`{"format": "convrot_w4a4"}`:                `"convrot_w4a4", which cosmos does not read`,
		`{"convrot": tr`:                            "unreadable",
	} {
		header := fmt.Sprintf(`{"q.weight":{"dtype":"I8","shape":[1,16],"data_offsets":[0,16]},"q.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[16,20]},`+
			`"q.comfy_quant":{"dtype":"U8","shape":[%d],"data_offsets":[20,%d]}}`, len(description), 20+len(description))
		got, err := mustOpen(t, file(t, withHeader(header, string(zeros[:20])+description))).Tensor("q.weight")
		if refusal, ok := want.(string); ok {
			wantUsage(t, err, "q.weight", refusal)
		} else if err != nil || got.Group != want {
			t.Errorf("%s gives groups of %d, %v", description, got.Group, err)
		}
	}
}

func TestARotationIsNeverOverlooked(t *testing.T) {
	for _, c := range []struct{ element, layer, description, refusal string }{
		{"I8", "q", `{"convrot":true,"convrot_groupsize":4}`, ""},
		{"I8", "model.net.q", `{"convrot":true,"convrot_groupsize":4}`, "does not list that layer"},
		{"F8_E4M3", "q", `{"format":"float8_e4m3fn","convrot":true}`, "rotated fp8"},
		{"F8_E4M3", "q", `{"format":"float8_e4m3fn"}`, ""},
		{"F8_E4M3", "k", `{"format":"float8_e4m3fn"}`, ""},
	} {
		header := fmt.Sprintf(`{"__metadata__":{"_quantization_metadata":%q},"net.q.weight":{"dtype":%q,"shape":[1,16],"data_offsets":[0,16]},`+
			`"net.q.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[16,20]}}`, fmt.Sprintf(`{"layers":{%q:%s}}`, c.layer, c.description), c.element)
		got, err := mustOpen(t, file(t, withHeader(header, string(zeros[:20])))).Tensor("net.q.weight")
		if c.refusal != "" {
			wantUsage(t, err, "net.q.weight", c.refusal)
		} else if err != nil || (got.Group == 4) != (c.element == "I8") {
			t.Errorf("%v gives groups of %d, %v", c, got.Group, err)
		}
	}
}

func TestACutGGUFIsNamed(t *testing.T) {
	data := fixture(t, "blocks.gguf")
	for size := 4; size < len(data)-256; size += 7 { // the last tensor is of a type that is not read
		if _, err := parse(data[:size]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("%d bytes: %v", size, err)
		}
	}
}

func TestLlamaCppsNames(t *testing.T) {
	var byArchitecture map[string]map[string]string
	if err := json.Unmarshal(fixture(t, "llama-cpp-names.json"), &byArchitecture); err != nil || len(byArchitecture) == 0 {
		t.Fatal(err)
	}
	text := func(b []byte, s string) []byte {
		return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
	}
	for architecture, names := range byArchitecture {
		b := binary.LittleEndian.AppendUint64([]byte("GGUF\x03\x00\x00\x00"), uint64(len(names)))
		b = text(append(text(binary.LittleEndian.AppendUint64(b, 1), "general.architecture"), ggufString, 0, 0, 0), architecture)
		for name := range names {
			b = append(text(b, name), zeros[:4+4+8]...) // no axes, float32, at the start of the data
		}
		got, want := mustOpen(t, file(t, string(b)+string(zeros[:64]))).Names(), slices.Sorted(maps.Values(names))
		if !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", architecture, got, want)
		}
	}
}

func TestALoRAIsAddedToTheValuesOfAQuantizedWeight(t *testing.T) {
	base, ones := mustOpen(t, "testdata/int8.safetensors"), slices.Repeat([]float32{1}, 512)
	lora := Memory{"up": tensor.Of([]float32{1, 2, 3}, 3, 1), "down": tensor.Of(ones, 1, 512)}
	src, err := Merge(base, lora, map[string]Update{"net.tensor.weight": {Factor: Factor{Up: "up", Down: "down"}, Scale: 1}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	before, _ := base.Tensor("net.tensor.weight")
	want := before.To(tensor.F32)
	for i := range want.Floats() {
		want.Floats()[i] += float32(1 + i/512)
	}
	got, _ := src.Tensor("net.tensor.weight")
	tensortest.Close(t, "the sum", got, want, 1e-7)
}

func FuzzGGUF(f *testing.F) {
	f.Add(fixture(f, "blocks.gguf"))
	f.Fuzz(func(t *testing.T, data []byte) { survive(t, data, parse) })
}
