//go:build cuda

package cuda

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/dit"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
	"cosmos/internal/vae"
)

// A sheet is what differs among GPUs, by their data sheets and CUDA's table of compute capabilities.
type sheet struct {
	name                                  string
	capability, processors                int
	sharedKiB, blocks, threads            int // at most, on one processor
	cacheMiB, busBits, coreMHz, memoryMHz int
}

var sheets = []sheet{
	{"H100", 90, 132, 228, 32, 2048, 50, 5120, 1980, 2619},
	{"A100", 80, 108, 164, 32, 2048, 40, 5120, 1410, 1593},
	{"RTX 4090", 89, 128, 100, 24, 1536, 72, 384, 2520, 10501},
	{"RTX 3060", 86, 28, 100, 16, 1536, 3, 192, 1777, 7501},
	{"RTX 5070", 120, 48, 100, 24, 1536, 48, 192, 2512, 14001},
}

var t4 = sheet{"Tesla T4", 75, 40, 65, 16, 1024, 4, 256, 1590, 5001}

// description has the keys that cuDNN would write for the card.
func (s sheet) description() []byte {
	return must(json.Marshal(map[string]any{
		"deviceName": s.name, "deviceVer": 10 * s.capability, "multiProcessorCount": s.processors,
		"maxSharedMemoryPerBlockOptin": (s.sharedKiB - 1) << 10, "maxCtasPerSM": s.blocks, "maxThreadsPerSM": s.threads,
		"l2CacheSize": s.cacheMiB << 20, "memoryBusWidth": s.busBits, "smClockRateKHz": 1000 * s.coreMHz, "memClockRateKHz": 1000 * s.memoryMHz,

		"warpSize": 32, "maxThreadsPerBlock": 1024, "maxBlockSize": []int{1024, 1024, 64}, "maxGridSize": []int{1<<31 - 1, 65535, 65535},
		"maxSharedMemoryPerBlock": 48 << 10, "reservedSharedMemoryPerBlock": 1 << 10, "oversizedSharedMemoryPerBlock": 0,
		"maxRegistersPerSM": 64 << 10, "regsPerBlock": 64 << 10, "totalGlobalMem": 24 << 30, "supportCoopLaunch": 1,
		"smCountOrigin": 0, "pciDeviceId": 0, "cudaDeviceId": 0, "isTccDriver": 0, "driverVer": 13000,
	}))
}

func TestRealCuDNNRestoresAStoredPlan(t *testing.T) {
	needRealCuDNN(t)
	folder := cache.Folder{Path: t.TempDir(), Limit: 1 << 30}
	plan := func() (files []os.FileInfo) {
		d := open(t, Options{Plans: folder, described: sheets[0].description()})
		must(0, d.gpu.Do(func() error {
			_, err := d.dnn.Attention(nvidia.Attention{Batch: 1, Queries: 4080, Keys: 4080, Heads: 16, Groups: 16, Dim: 128, Scale: 0.1}, 0)
			return err
		}))
		for _, path := range must(filepath.Glob(folder.Path + "/*")) {
			files = append(files, must(os.Stat(path)))
		}
		return files
	}
	// A plan that cuDNN refused would be made and written again.
	if first, second := plan(), plan(); len(first) != 1 || !slices.EqualFunc(first, second, os.SameFile) {
		t.Errorf("the cache has %d files, and then %d that are not the same", len(first), len(second))
	}
}

func needRealCuDNN(t *testing.T) {
	needStandIn(t)
	if strings.Contains(nvidia.Libraries()[2].Path, "standin") {
		t.Skip("this needs NVIDIA's cuDNN beside the stand-in's driver; run make test-cuda")
	}
}

// cuDNN plans for a GPU from its description alone, so NVIDIA's own library can judge our descriptors.
func TestRealCuDNNPlansTheReleasedModels(t *testing.T) {
	needRealCuDNN(t)
	image, clip := dit.Clip{Frames: 1, Height: 96, Width: 170}, dit.Clip{Frames: 24, Height: 88, Width: 160}
	for _, card := range sheets {
		t.Run(card.name, func(t *testing.T) {
			if card.capability >= 100 && !strings.HasPrefix(nvidia.CompilerVersion(), "13.") {
				t.Skip("CUDA 12.6 is older than this card")
			}
			ctx, d := t.Context(), open(t, Options{described: card.description()})
			within := func(limit int64, stage string) func(nn.Need, error) {
				return func(need nn.Need, err error) {
					t.Logf("%s needs %.2f GB", stage, float64(need.Bytes(0))/1e9)
					if err != nil || need.Bytes(0) > limit {
						t.Errorf("%s: the limit is %d bytes (%v)", stage, limit, err)
					}
				}
			}
			const small, large = smallCard<<20 - reserve, 48e9
			on := func(precision tensor.DType) *nn.Weights { return &nn.Weights{Device: d, Precision: precision} }
			m := released(heads2B, 28)
			autoencoder, transformer := vae.Autoencoder{Config: m.VAE.Config, Weights: on(tensor.BF16)}, dit.Transformer{Config: m.Checkpoint(checkpoint.Transformer).Parsed.(dit.Config), Weights: on(tensor.BF16)}
			within(small, "encoding 5 frames")(autoencoder.EncodeNeed(ctx, 5, 704, 1280))
			within(small, "denoising the clip")(transformer.Need(ctx, clip, 2, 512))
			within(small, "decoding the clip")(autoencoder.DecodeNeed(ctx, 93, 704, 1280))
			within(small, "denoising the image")(transformer.Need(ctx, image, 2, 512))
			within(small, "decoding the image")(autoencoder.DecodeNeed(ctx, 1, 768, 1360))
			transformer.Config = must(transformer.Sparse())
			within(small, "denoising the clip with sparse attention")(transformer.Need(ctx, clip, 2, 512))
			transformer.Config, autoencoder.Weights = released(heads14B, 36).Checkpoint(checkpoint.Transformer).Parsed.(dit.Config), on(tensor.F32)
			within(large, "denoising the clip with 14B")(transformer.Need(ctx, clip, 2, 512))
			within(large, "decoding the clip in fp32")(autoencoder.DecodeNeed(ctx, 93, 704, 1280))

			for _, g := range optest.FullSize() {
				if _, err := d.Compile(ctx, g); err != nil {
					t.Error(err)
				}
			}
			for _, precision := range []tensor.DType{tensor.BF16, tensor.F32} {
				for _, p := range probe.All {
					g := graph.New(p.Name, precision)
					g.Output(p.Build(probe.Operands{Graph: g}))
					if _, err := d.Compile(ctx, g); err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
}

// The README promises its jobs on a card of 12 GB, the notebook an Edge picture on a T4, and the manual
// Nano in int8 on 16 GB and Super on 48. Nothing may be streamed.
func TestRealCuDNNFitsThePromisedJobs(t *testing.T) {
	needRealCuDNN(t)
	mibOf := func(gigabytes int) int { return smallCard + (gigabytes-12)*1e9>>20 }
	for _, c := range []struct {
		card sheet
		mib  int
		task settings.Task
		job  string
	}{
		{sheets[3], smallCard, settings.Video2World, "image: any, model: cosmos3-edge"},
		{sheets[3], smallCard, settings.Txt2Img, "seed: 1"},
		{sheets[3], smallCard, settings.Video2World, "image: any"},
		{sheets[3], smallCard, settings.Txt2Img, "model: anima"},
		{sheets[2], mibOf(16), settings.Video2World, "image: any, model: cosmos3-nano, quantize: int8"},
		{sheets[2], mibOf(48), settings.Video2World, "image: any, model: cosmos3-super, quantize: int8"},
		{t4, 15360 - 800, settings.Txt2Img, "model: cosmos3-edge"},
		{t4, 15360 - 800, settings.Txt2Img, "seed: 1"},
		{t4, 15360 - 800, settings.Video2World, "image: any, model: cosmos3-edge"},
	} {
		t.Run(fmt.Sprintf("%s/%s/%s", c.card.name, c.task, c.job), func(t *testing.T) {
			t.Setenv("STANDIN_MIB", fmt.Sprint(c.mib))
			t.Setenv("STANDIN_CAPABILITY", fmt.Sprint(c.card.capability))
			p, s := outlined(t, c.task, c.job, open(t, Options{described: c.card.description()}))
			if err := p.Fit(t.Context(), s); err != nil {
				t.Fatal(err)
			}
			t.Logf("it needs %.2f GB", float64(must(p.Memory(t.Context(), s)))/1e9)
		})
	}
}

// cuDNN must have a second engine to step down to, or say that it has none.
func TestRealCuDNNOffersAnotherEngine(t *testing.T) {
	needRealCuDNN(t)
	d := open(t, Options{described: sheets[0].description()})
	conv := nvidia.Convolution{DType: tensor.BF16, Out: [4]int{4, 704, 1280, 96}, In: [4]int{6, 704, 1280, 96},
		Kernel: [3]int{3, 3, 3}, Stride: [3]int{1, 1, 1}, Pad: [3]int{0, 1, 1}}
	must(0, d.gpu.Do(func() error {
		if _, err := d.dnn.Convolution(conv, 1); err != nil {
			t.Error(err)
		}
		if _, err := d.dnn.Convolution(conv, 100); err == nil {
			t.Error("one engine was counted more than once")
		}
		return nil
	}))
}
