package cosmos3_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

// readFloats returns a file's tensors in float32.
func readFloats(t *testing.T, path string) map[string]tensor.Tensor {
	src, err := weights.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer src.Close()
	all := map[string]tensor.Tensor{}
	for _, name := range src.Names() {
		value, err := src.Tensor(name)
		if err != nil {
			t.Fatal(err)
		}
		all[name] = tensor.Of(slices.Clone(value.Floats()), value.Shape...)
	}
	return all
}

// writeTensors returns the path of a new safetensors file. A tensor with a byte for each value is in fp8.
func writeTensors(t *testing.T, tensors map[string]tensor.Tensor) string {
	header, data := map[string]any{}, []byte{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		value, dtype := tensors[name], "F32"
		if len(value.Data) == value.Shape.Len() {
			dtype = "F8_E4M3"
		}
		header[name] = map[string]any{"dtype": dtype, "shape": []int(value.Shape), "data_offsets": []int{len(data), len(data) + len(value.Data)}}
		data = append(data, value.Data...)
	}
	text, err := json.Marshal(header)
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...)
	path := filepath.Join(t.TempDir(), "weights.safetensors")
	if err := errors.Join(err, os.WriteFile(path, slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data), 0o666)); err != nil {
		t.Fatal(err)
	}
	return path
}

// latentsWith returns the latents of a case, with one more setting.
func latentsWith(t *testing.T, c testCase, key, value string) tensor.Tensor {
	c = maps.Clone(c)
	c[key] = value
	s, err := c.resolve(t)
	if err != nil {
		t.Fatal(err)
	}
	result, err := run(t.Context(), s, newCPU(t), new(observer))
	if err != nil {
		t.Fatal(err)
	}
	return readFloats(t, result.Latents)["latents"]
}

// checkSame compares a case that has a setting with the same case on weights that were worked out here.
func checkSame(t *testing.T, c testCase, key, value string, byHand map[string]tensor.Tensor) {
	got := latentsWith(t, c, key, value)
	tensortest.Close(t, key, got, latentsWith(t, c, "transformer", writeTensors(t, byHand)), tolerance)
	plain, most := latentsWith(t, c, "prompt", c["prompt"].(string)).Floats(), 0.0
	for i, x := range got.Floats() {
		most = max(most, math.Abs(float64(x-plain[i])))
	}
	if most < 100*tolerance {
		t.Errorf("%s changes the latents by only %g", key, most)
	}
}

func transformerOf(t *testing.T, c testCase) map[string]tensor.Tensor {
	return readFloats(t, "cosmos3/"+c["model"].(string)+"/transformer/diffusion_pytorch_model.safetensors")
}

// e4m3 returns the nearest code among fp8's normal numbers, and its value.
func e4m3(x float32) (code byte, value float32) {
	fraction, exponent := math.Frexp(min(max(math.Abs(float64(x)), 1.0/64), 448))
	sixteenths := int(math.Round(fraction * 16))
	code, value = byte((exponent+6)*8+sixteenths-8), float32(math.Ldexp(float64(sixteenths), exponent-4))
	if x < 0 {
		return code | 0x80, -value
	}
	return code, value
}

func TestATransformerInFP8(t *testing.T) {
	cases := readCases(t)
	for _, c := range []testCase{cases["nvidia-text"], cases["diffusers-image"]} {
		stored, rounded := transformerOf(t, c), transformerOf(t, c)
		for name, weight := range rounded {
			if !strings.HasPrefix(name, "layers.") || len(weight.Shape) != 2 {
				continue
			}
			values := weight.Floats()
			codes, scale := make([]byte, len(values)), max(slices.Max(values), -slices.Min(values))/448
			for i, x := range values {
				codes[i], x = e4m3(x / scale)
				values[i] = x * scale
			}
			stored[name], stored[name+"_scale"] = tensor.Tensor{Shape: weight.Shape, Data: codes}, tensor.Of([]float32{scale}, 1)
		}
		checkSame(t, c, "transformer", writeTensors(t, stored), rounded)
	}
}

func TestALoRAOnBothTowers(t *testing.T) {
	c := readCases(t)["nvidia-text"]
	for naming, layers := range map[string]map[string]string{
		"diffusers": {
			"layers.0.self_attn.to_v":       "transformer.layers.0.self_attn.to_v",
			"layers.1.self_attn.add_q_proj": "transformer.layers.1.self_attn.add_q_proj",
			"layers.1.mlp_moe_gen.up_proj":  "transformer.layers.1.mlp_moe_gen.up_proj",
		},
		"nvidia": {
			"layers.0.self_attn.to_v":       "language_model.model.layers.0.self_attn.v_proj",
			"layers.1.self_attn.to_add_out": "language_model.model.layers.1.self_attn.o_proj_moe_gen",
		},
	} {
		t.Run(naming, func(t *testing.T) {
			const rank = 2
			merged, lora, rng := transformerOf(t, c), map[string]tensor.Tensor{}, rand.New(rand.NewPCG(1, 2))
			for _, layer := range slices.Sorted(maps.Keys(layers)) {
				weight := merged[layer+".weight"]
				rows, columns := weight.Shape[0], weight.Shape[1]
				up, down := tensortest.Random(rng, 0.3, tensor.F32, rows, rank), tensortest.Random(rng, 0.3, tensor.F32, rank, columns)
				lora[layers[layer]+".lora_B.weight"], lora[layers[layer]+".lora_A.weight"] = up, down
				for i := range rows * columns {
					for r := range rank {
						weight.Floats()[i] += up.Floats()[i/columns*rank+r] * down.Floats()[r*columns+i%columns]
					}
				}
			}
			checkSame(t, c, "lora", writeTensors(t, lora), merged)
		})
	}
}
