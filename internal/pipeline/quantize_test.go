package pipeline_test

import (
	"slices"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/pipeline"
	"cosmos/internal/sys/cache"
)

// The jobs have one prompt, so a text or a weight that was kept from another arithmetic would show.
func TestJobsOfEachArithmeticShareAPipeline(t *testing.T) {
	var specs []family.Spec
	var alone [][]float32
	for _, config := range []string{"quantize: int8", "quantize: none", "{quantize: int8, rotate-int8: false}", "quantize: int8"} {
		r := generate(t, config)
		specs, alone = append(specs, model.SpecOf(r.settings)), append(alone, r.latents[0].Floats())
	}
	if slices.Equal(alone[0], alone[1]) || slices.Equal(alone[0], alone[2]) || slices.Equal(alone[1], alone[2]) {
		t.Fatal("two kinds of arithmetic give the same latents")
	}

	r := newRun(t, "quantize: none")
	p := pipeline.New(r.model, must(cpu.New(cpu.Options{})), tensor.F32, &pipeline.Monitor{Observer: r})
	defer p.Close()
	p.CacheInt8(cache.Folder{Path: t.TempDir(), Limit: 1 << 30}, "text encoder", "transformer")
	must(0, p.Prepare(t.Context(), specs...))
	for i, spec := range specs {
		if must(0, p.Generate(t.Context(), spec, nil, r)); !slices.Equal(r.latents[i].Floats(), alone[i]) {
			t.Errorf("job %d differs from the same job alone", i)
		}
	}
}
