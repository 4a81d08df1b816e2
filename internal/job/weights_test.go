package job

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
)

// writeLoRA writes an adapter of rank 1 that adds value to the first row of one layer of a component of the image model.
func writeLoRA(path, component, layer string, value float32) {
	base := must(weights.Open("models/txt2img/" + component))
	defer base.Close()
	shape := must(base.Info(layer + ".weight")).Shape
	up := tensor.New(tensor.F32, shape[0], 1)
	up.Floats()[0] = value
	var file bytes.Buffer
	must(0, weights.WriteSafetensors(&file, weights.Memory{
		component + "." + layer + ".lora_A.weight": tensor.Of(slices.Repeat([]float32{1}, shape[1]), 1, shape[1]),
		component + "." + layer + ".lora_B.weight": up,
	}, nil))
	write(path, file.Bytes())
}

func TestCachedPromptsFollowTheTextEncodersLoRAs(t *testing.T) {
	b := newBench(t)
	b.env.Prompts = cache.Folder{Path: "cache", Limit: 1 << 20}
	writeLoRA("text.lora", "text_encoder", "encoder.block.0.layer.0.SelfAttention.v", 1)
	writeLoRA("dit.lora", "transformer", "proj_out", 1)
	for _, c := range []struct {
		config  string
		entries int
	}{
		{"output: a.png", 1},
		{"{output: b.png, lora: dit.lora}", 1},
		{"{output: c.png, lora: text.lora}", 2},
		{"{output: d.png, lora: text.lora, lora-scale: 0.5}", 3},
	} {
		b.mustRun(resolve(settings.Txt2Img, "guidance-scale: 0", c.config))
		if entries := len(must(os.ReadDir("cache"))); entries != c.entries {
			t.Errorf("after %s the cache has %d entries, want %d", c.config, entries, c.entries)
		}
	}
}

func TestALoRAMustOutlastTheDevicesPrecision(t *testing.T) {
	b := newBench(t)
	writeLoRA("weak.lora", "transformer", "proj_out", 1e-7)
	s := resolve(settings.Txt2Img, "{output: a.png, lora: weak.lora}")
	b.open(s)
	b.env.Precision = tensor.BF16
	if err := b.engine().Open(t.Context(), s); err == nil || !strings.Contains(err.Error(), "rounds away in bf16") {
		t.Errorf("got %v", err)
	}
	b.open(resolve(settings.Txt2Img, "{output: a.png, lora: weak.lora, strict-lora: false}"))
}

func TestNothingComesOfOverwrittenWeights(t *testing.T) {
	for _, file := range []string{"text_encoder/model-00002-of-00002", "transformer/diffusion_pytorch_model", "vae/diffusion_pytorch_model"} {
		t.Run(file, func(t *testing.T) {
			b := newBench(t)
			e, s := b.engine(), resolve(settings.Txt2Img, "output: a.png")
			must(0, e.Open(t.Context(), s))
			path := "models/txt2img/" + file + ".safetensors"
			must(0, os.Truncate(path, 0))
			if err := runOn(t.Context(), e, Request{Job: First(s)})[0].Err; err == nil || !strings.Contains(err.Error(), path+" was overwritten") || names("*.png") != "[]" {
				t.Errorf("got %v, and the files %s", err, names("*.png"))
			}
		})
	}
}

func TestTheDigestSeesOneSmallTensorInALargeFile(t *testing.T) {
	t.Chdir(t.TempDir())
	digestWith := func(gain float32) string {
		var file bytes.Buffer
		must(0, weights.WriteSafetensors(&file, weights.Memory{
			"a": tensor.New(tensor.F32, 1<<21+3500), "norm": tensor.Of([]float32{gain}, 1), "z": tensor.New(tensor.F32, 1<<21),
		}, nil))
		write("model.safetensors", file.Bytes())
		return digestFiles([]string{"model.safetensors"})
	}
	if before := digestWith(1); digestWith(1) != before || digestWith(2) == before {
		t.Error("the digest does not follow the norm's gain")
	}
}
