package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/usage"
)

// tools/fixtures_formats.py writes the files in testdata.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// load returns a checkpoint's tensors under the file's own names.
func load(t *testing.T, path string) weights.Memory {
	t.Helper()
	src := must(weights.Open(path))
	t.Cleanup(func() { src.Close() })
	all := weights.Memory{}
	for _, name := range src.Names() {
		if x, err := src.Tensor(name); err == nil {
			all[name] = x
		}
	}
	return all
}

func write(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func saveAs(t *testing.T, path string, tensors weights.Memory) string {
	t.Helper()
	var b strings.Builder
	if err := weights.WriteSafetensors(&b, tensors, nil); err != nil {
		t.Fatal(err)
	}
	return write(t, path, []byte(b.String()))
}

func save(t *testing.T, tensors weights.Memory) string {
	t.Helper()
	return saveAs(t, filepath.Join(t.TempDir(), "file"), tensors)
}

// hollow writes a sparse file of bf16 zeros.
func hollow(t *testing.T, shapes map[string]tensor.Shape) string {
	t.Helper()
	header, size := map[string]any{}, 0
	for name, shape := range shapes {
		header[name] = map[string]any{"dtype": "BF16", "shape": shape, "data_offsets": []int{size, size + 2*shape.Len()}}
		size += 2 * shape.Len()
	}
	text := must(json.Marshal(header))
	content := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	path := write(t, filepath.Join(t.TempDir(), "file"), content)
	if err := os.Truncate(path, int64(len(content)+size)); err != nil {
		t.Fatal(err)
	}
	return path
}

// numbered returns tensors that each hold their place in names.
func numbered(names ...string) weights.Memory {
	all := weights.Memory{}
	for i, name := range names {
		all[name] = tensor.Of([]float32{float32(i)}, 1)
	}
	return all
}

func with(sets ...weights.Memory) weights.Memory {
	all := weights.Memory{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// moved returns the tensors whose names start with from, with to in its place.
func moved(tensors weights.Memory, from, to string) weights.Memory {
	all := weights.Memory{}
	for name, x := range tensors {
		if rest, ok := strings.CutPrefix(name, from); ok {
			all[to+rest] = x
		}
	}
	return all
}

func mustOpen(t *testing.T, path string, format *Format, opt Options) *Part {
	t.Helper()
	part, err := Known.Open(path, format, opt)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := part.Weights.Close(); err != nil {
			t.Error(err)
		}
	})
	return part
}

// rounding allows for float32 sums, in another order, of a few terms under 8.
const rounding = 2e-6

func wantWeights(t *testing.T, got weights.Source, want weights.Memory, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Names(), want.Names()) {
		t.Fatalf("names %q, want %q", got.Names(), want.Names())
	}
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance }
	for name, w := range want {
		if g := must(got.Tensor(name)); !slices.Equal(g.Shape, w.Shape) || !slices.EqualFunc(g.Floats(), w.Floats(), near) {
			t.Fatalf("%s is %v, want %v", name, g.Floats(), w.Floats())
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

func plainModel(t *testing.T) weights.Memory { return load(t, "testdata/transformer") }
func nativeModel(t *testing.T) weights.Memory {
	return moved(load(t, "testdata/native.pt"), "net_ema.", "")
}

var tinyT5 = numbered("shared.weight", "encoder.block.0.layer.0.SelfAttention.q.weight", "encoder.final_layer_norm.weight")

// wanVAE returns the VAE's original names, diffusers' names in the same order, and the released shapes.
func wanVAE() (original, ours []string, shapes map[string]tensor.Shape) {
	shapes = map[string]tensor.Shape{}
	for line := range strings.Lines(string(must(os.ReadFile("testdata/wan-names.txt")))) {
		fields := strings.Fields(line)
		original, ours = append(original, fields[0]), append(ours, fields[1])
		for _, extent := range fields[2:] {
			shapes[fields[0]] = append(shapes[fields[0]], must(strconv.Atoi(extent)))
		}
	}
	return original, ours, shapes
}

func TestFoldersBringTheirConfig(t *testing.T) {
	config := must(os.ReadFile("testdata/transformer/config.json"))
	for _, path := range []string{"testdata", "testdata/transformer", "testdata/transformer/diffusion_pytorch_model.safetensors"} {
		part := mustOpen(t, path, Predict2, Options{})
		wantWeights(t, part.Weights, plainModel(t), 0)
		if string(part.Config) != string(config) {
			t.Errorf("%s has the config %q", path, part.Config)
		}
	}
	stranger := saveAs(t, filepath.Join(t.TempDir(), "tuned.safetensors"), plainModel(t))
	write(t, filepath.Join(filepath.Dir(stranger), "config.json"), config)
	if part := mustOpen(t, stranger, Predict2, Options{}); part.Config != nil || part.Release != "" {
		t.Errorf("a single file got the config %q and the release %q", part.Config, part.Release)
	}
}

func TestTransformerPrefixes(t *testing.T) {
	native := with(nativeModel(t), numbered("accum_train_in_hours", "pos_embedder.seq", "blocks.0.self_attn.attn_op._extra_state"))
	for _, prefix := range []string{"", "net.", "net_ema.", "model.diffusion_model.", "model.module.net._orig_mod."} {
		part := mustOpen(t, save(t, moved(native, "", prefix)), Predict2, Options{})
		wantWeights(t, part.Weights, plainModel(t), 0)
		if part.Unused != nil || part.LoRALayers != 0 {
			t.Errorf("%q: unused %q, %d adapted layers", prefix, part.Unused, part.LoRALayers)
		}
	}
	extra := []string{"blocks.0.camera.weight", "final_layer.linear.bias"}
	if part := mustOpen(t, save(t, with(native, numbered(extra...))), Predict2, Options{}); !slices.Equal(part.Unused, extra) {
		t.Errorf("unused %q", part.Unused)
	}
}

func TestTrainingCheckpoint(t *testing.T) {
	const path = "testdata/native.pt"
	plain := plainModel(t)
	merged := with(plain, load(t, "testdata/native-merged.safetensors")) // at rank 2 and alpha 6
	for _, opt := range []Options{{LoRAAlpha: 6}, {LoRAScale: new(3.0)}} {
		part := mustOpen(t, path, Predict2, opt)
		wantWeights(t, part.Weights, merged, rounding)
		if part.LoRALayers != 10 || part.Unused != nil {
			t.Errorf("%d adapted layers, unused %q", part.LoRALayers, part.Unused)
		}
	}
	wantWeights(t, mustOpen(t, path, Predict2, Options{LoRAScale: new(0.0)}).Weights, plain, 0)
	wantWeights(t, mustOpen(t, path, Predict2, Options{EMA: true}).Weights, plain, 0)
	_, err := Known.Open("testdata/transformer", Predict2, Options{EMA: true})
	wantUsage(t, err, "no EMA weights")
}

func TestTextEncoderNames(t *testing.T) {
	encoder := moved(tinyT5, "encoder.", "encoder.")
	decoder := numbered("lm_head.weight", "decoder.block.0.layer.0.SelfAttention.q.weight", "decoder.final_layer_norm.weight")
	for _, tensors := range []weights.Memory{
		tinyT5,
		with(tinyT5, decoder, numbered("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")),
		with(encoder, numbered("encoder.embed_tokens.weight")),
		with(encoder, decoder, numbered("decoder.embed_tokens.weight")),
		with(moved(tinyT5, "", "text_encoders.t5xxl.transformer."), moved(nativeModel(t), "", "model.diffusion_model.")),
	} {
		part := mustOpen(t, save(t, tensors), T5, Options{EMA: true})
		wantWeights(t, part.Weights, tinyT5, 0)
		if part.Unused != nil || part.Config != nil {
			t.Errorf("unused %q, config %q", part.Unused, part.Config)
		}
	}
}

func TestVAENames(t *testing.T) {
	original, ours, _ := wanVAE()
	for _, names := range [][]string{original, ours} {
		part := mustOpen(t, save(t, numbered(names...)), Wan21, Options{})
		wantWeights(t, part.Weights, numbered(ours...), 0)
		if part.Config != nil {
			t.Errorf("config %q", part.Config)
		}
	}
}

func transformerShapes(width, patch, headDim, layers int) map[string]tensor.Shape {
	shapes := map[string]tensor.Shape{"net.x_embedder.proj.1.weight": {width, patch}}
	for i := range layers {
		shapes[fmt.Sprintf("net.blocks.%d.adaln_modulation_mlp.1.weight", i)] = tensor.Shape{256, width}
		shapes[fmt.Sprintf("net.blocks.%d.self_attn.q_norm.weight", i)] = tensor.Shape{headDim}
		shapes[fmt.Sprintf("net.blocks.%d.cross_attn.k_proj.weight", i)] = tensor.Shape{width, 1024}
	}
	return shapes
}

func t5Shapes(inner, hidden int) map[string]tensor.Shape {
	return map[string]tensor.Shape{
		"shared.weight": {32128, 1024},
		"encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight": {32, inner / 128},
		"encoder.block.23.layer.0.SelfAttention.q.weight":                      {inner, 1024},
		"encoder.block.23.layer.1.DenseReluDense.wi.weight":                    {hidden, 1024},
	}
}

func TestReleasesAreToldByShape(t *testing.T) {
	_, _, wan := wanVAE()
	for _, c := range []struct {
		format          *Format
		shapes          map[string]tensor.Shape
		release, config string
	}{
		{Predict2, transformerShapes(1280, 68, 64, 20), "0.6B Text2Image", `{"num_attention_heads": 20, "rope_scale": [1, 4, 4]}`},
		{Predict2, transformerShapes(2048, 68, 128, 28), "2B Text2Image", `{"in_channels": 16, "rope_scale": [1, 4, 4]}`},
		{Predict2, transformerShapes(2048, 72, 128, 28), "2B Video2World", `{"in_channels": 17, "rope_scale": [1, 3, 3]}`},
		{Predict2, transformerShapes(5120, 68, 128, 36), "14B Text2Image", `{"num_layers": 36, "rope_scale": [1, 4, 4]}`},
		{Predict2, transformerShapes(5120, 72, 128, 36), "14B Video2World", `{"rope_scale": [0.8333333333333334, 2, 2]}`},
		{Predict2, transformerShapes(2048, 72, 128, 27), "", ""},
		{Predict2, transformerShapes(2048, 72, 128, 29), "", ""},
		{Predict2, transformerShapes(2048, 72, 64, 28), "", ""},
		{T5, t5Shapes(16384, 65536), "T5-11B", `{"d_ff": 65536, "num_heads": 128}`},
		{T5, t5Shapes(4096, 16384), "", ""}, // T5-3B
		{Wan21, wan, "Wan 2.1", `{"_class_name": "AutoencoderKLWan"}`},
	} {
		part := mustOpen(t, hollow(t, c.shapes), c.format, Options{})
		if part.Release != c.release || (part.Config == nil) != (c.config == "") {
			t.Fatalf("got %q with config %q, want %q", part.Release, part.Config, c.release)
		}
		if c.config == "" {
			continue
		}
		var got, want map[string]any
		if err := errors.Join(json.Unmarshal(part.Config, &got), json.Unmarshal([]byte(c.config), &want)); err != nil {
			t.Fatal(err)
		}
		for key := range want {
			if !reflect.DeepEqual(got[key], want[key]) {
				t.Errorf("%s has %s %v, want %v", c.release, key, got[key], want[key])
			}
		}
	}
}

func TestOtherModelsAreNamed(t *testing.T) {
	native := moved(nativeModel(t), "", "net.")
	original, _, _ := wanVAE()
	named := func(name string) string { return saveAs(t, filepath.Join(t.TempDir(), name), native) }
	for _, c := range []struct {
		format     *Format
		path, want string
	}{
		{Predict2, save(t, tinyT5), "is a text encoder, not a transformer; give it to --text-encoder"},
		{Predict2, "testdata/peft", "is a LoRA, not a transformer; give it to --lora"},
		{T5, save(t, numbered(original...)), "is a VAE, not a text encoder"},
		{Wan21, "testdata/native.pt", "is a transformer, not a VAE"},
		{Wan21, save(t, numbered("latents")), "holds no VAE that cosmos knows (its tensors are latents)"},
		{Predict2, named("model-00001-of-00002.safetensors"), "one shard"},
		{Predict2, named("model-720p-16fps-natten.pt"), "sparse-attention"},
		{Predict2, named("model_fast_tokenizer.pt"), "fast tokenizer"},
		{Predict2, save(t, with(native, numbered("net.llm_adapter.blocks.0.cross_attn.q_proj.weight"))), "is an Anima transformer; use --model anima"},
		{Predict2, save(t, with(native, numbered("net.crossattn_proj.0.weight"))), "is a Cosmos-Predict2.5 transformer; use --model 2.5-2b"},
		{Predict2, save(t, with(native, numbered("net.view_embeddings.weight"))), "Multiview"},
		{Predict2, save(t, with(native, numbered("net.action_embedder_B_D.fc1.weight"))), "action-conditioned"},
		{Predict2, save(t, numbered("net.blocks.block1.blocks.0.block.attn.to_q.0.weight")), "Cosmos 1.0"},
		{T5, save(t, with(tinyT5, numbered("encoder.block.0.layer.1.DenseReluDense.wi_0.weight"))), "T5 v1.1 XXL"},
		{T5, save(t, numbered("model.layers.0.self_attn.q_proj.weight", "model.layers.0.self_attn.q_proj.bias")), "Qwen2.5-VL"},
		{Wan21, save(t, numbered(append(original, "decoder.upsamples.0.upsamples.0.residual.2.weight")...)), "Wan 2.2"},
		{Wan21, save(t, numbered("decoder.unpatcher3d.wavelets")), "Cosmos 1.0 tokenizer"},
	} {
		_, err := Known.Open(c.path, c.format, Options{})
		wantUsage(t, err, c.path, c.want)
	}
}

func TestDescribe(t *testing.T) {
	model := t.TempDir()
	saveAs(t, filepath.Join(model, "transformer", "diffusion_pytorch_model.safetensors"), plainModel(t))
	saveAs(t, filepath.Join(model, "text_encoder", "model.safetensors"), with(tinyT5, numbered("lm_head.weight")))
	var parameters int64
	for _, x := range plainModel(t) {
		parameters += int64(x.Shape.Len())
	}
	_, _, wan := wanVAE()
	for path, want := range map[string]Description{
		"testdata/native.pt": {Kind: "transformer", Family: "Cosmos-Predict2", Format: "pytorch", Parameters: parameters, DType: "fp32", EMA: true, LoRALayers: 10, LoRARank: 2},
		"testdata/peft":      {Kind: "LoRA", Format: "safetensors", Parameters: 387, DType: "fp32", LoRALayers: 7, LoRARank: 3},
		hollow(t, wan):       {Kind: "VAE", Format: "safetensors", Release: "Wan 2.1", Parameters: 126_892_531, DType: "bf16"},
		model:                {Kind: "model", Family: "Cosmos-Predict2", Format: "diffusers", Parameters: parameters + 3},
	} {
		got := must(Known.Describe(path))
		want.Path, want.Bytes, want.Memory, want.Parts = path, got.Bytes, got.Memory, got.Parts
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}

	path := hollow(t, wan)
	vae := must(Known.Describe(path))
	if vae.Bytes != must(os.Stat(path)).Size() || vae.Memory["bf16"] != "254 MB" || vae.Memory["fp32"] != "508 MB" {
		t.Errorf("%d bytes, memory %v", vae.Bytes, vae.Memory)
	}
	if parts := must(Known.Describe(model)).Parts; len(parts) != 2 || parts[0].DType != "bf16" || parts[1].Kind != "text encoder" {
		t.Errorf("parts %+v", parts)
	}
	for want, tensors := range map[string]weights.Memory{
		"it is Cosmos-Transfer": with(nativeModel(t), numbered("control_blocks.0.weight")),
		"it is no part":         numbered("latents"),
	} {
		if d := must(Known.Describe(save(t, tensors))); !strings.HasPrefix(d.Unsupported, want) || d.Memory != nil {
			t.Errorf("got %+v, want %q", d, want)
		}
	}
}
