package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/tensor"
)

var wanMark = regexp.MustCompile(`^(.*\.)?(en|de)coder\.(middle\.\d\.residual\.\d|mid_block\.resnets\.\d\.norm\d)\.gamma$`)

// Wan21 is the VAE of Wan 2.1, and that of Qwen-Image, which has the same names, shapes and statistics.
var Wan21 = &Format{
	Kind: VAE, Folder: "vae",
	Name: "the Wan 2.1 or Qwen-Image VAE", Family: "Cosmos-Predict2", Model: "2b",
	Wanted: "the Wan 2.1 VAE (NVIDIA's tokenizer/tokenizer.pth, or ComfyUI's wan_2.1_vae), or for Anima qwen_image_vae",
	Mark:   wanMark, Namer: newWan21Namer,
	Releases: []Release{{
		Name: "Wan 2.1",
		Shapes: map[string]tensor.Shape{
			"encoder.conv_in.weight":                            {96, 3, 3, 3, 3},
			"decoder.conv_in.weight":                            {384, 16, 3, 3, 3},
			"decoder.up_blocks.1.upsamplers.0.time_conv.weight": {768, 384, 3, 1, 1},
			"decoder.up_blocks.3.resnets.2.conv2.weight":        {96, 96, 3, 3, 3},
			"decoder.up_blocks.3.resnets.3.conv2.weight":        nil,
		},
		Config: Config{"_class_name": "AutoencoderKLWan"}, // whose defaults are Wan 2.1's
	}},
}

// Wan22 is the VAE of Wan 2.2 TI2V.
var Wan22 = &Format{
	Kind: VAE, Folder: "vae",
	Name: "the Wan 2.2 VAE, as in Cosmos 3", Family: "Cosmos 3", Model: "cosmos3-nano",
	Wanted: "the Wan 2.2 VAE (Wan2.2_VAE.pth, or ComfyUI's wan2.2_vae)",
	Mark:   wanMark, Tell: ByTensor(`\bdecoder\.(upsamples\.0\.upsamples|up_blocks\.0\.upsampler)\.`), Namer: newWan22Namer,
	Releases: []Release{{
		Name:   "Wan 2.2",
		Shapes: map[string]tensor.Shape{"encoder.conv_in.weight": {160, 12, 3, 3, 3}, "decoder.conv_in.weight": {1024, 48, 3, 3, 3}},
		Config: Config{
			"_class_name": "AutoencoderKLWan", "base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "is_residual": true, "patch_size": 2,
			"latents_mean": []float64{
				-0.2289, -0.0052, -0.1323, -0.2339, -0.2799, 0.0174, 0.1838, 0.1557, -0.1382, 0.0542, 0.2813, 0.0891,
				0.1570, -0.0098, 0.0375, -0.1825, -0.2246, -0.1207, -0.0698, 0.5109, 0.2665, -0.2108, -0.2158, 0.2502,
				-0.2055, -0.0322, 0.1109, 0.1567, -0.0729, 0.0899, -0.2799, -0.1230, -0.0313, -0.1649, 0.0117, 0.0723,
				-0.2839, -0.2083, -0.0520, 0.3748, 0.0152, 0.1957, 0.1433, -0.2944, 0.3573, -0.0548, -0.1681, -0.0667,
			},
			"latents_std": []float64{
				0.4765, 1.0364, 0.4514, 1.1677, 0.5313, 0.4990, 0.4818, 0.5013, 0.8158, 1.0344, 0.5894, 1.0901,
				0.6885, 0.6165, 0.8454, 0.4978, 0.5759, 0.3523, 0.7135, 0.6804, 0.5833, 1.4146, 0.8986, 0.5659,
				0.7069, 0.5338, 0.4889, 0.4917, 0.4069, 0.4999, 0.6866, 0.4093, 0.5709, 0.6065, 0.6415, 0.4944,
				0.5726, 1.2042, 0.5458, 1.6887, 0.3971, 1.0600, 0.3943, 0.5537, 0.5444, 0.4089, 0.7468, 0.7744,
			},
		},
	}},
}

// The VAE's layers, from Wan's names to diffusers'.
// Reference: VAE_ in cosmos-predict2 and AutoencoderKLWan in diffusers.
var (
	vaeOuter = strings.NewReplacer(
		"^conv1.", "quant_conv.", "^conv2.", "post_quant_conv.", "^", "",
		"coder.conv1.", "coder.conv_in.",
		".head.0.", ".norm_out.", ".head.2.", ".conv_out.",
		".middle.0", ".mid_block.resnets.0", ".middle.1", ".mid_block.attentions.0", ".middle.2", ".mid_block.resnets.1",
		".downsamples.", ".down_blocks.",
	)
	vaeResidual = strings.NewReplacer(
		".residual.0.", ".norm1.", ".residual.2.", ".conv1.", ".residual.3.", ".norm2.", ".residual.6.", ".conv2.",
		".shortcut.", ".conv_shortcut.",
	)
	vaeUpsample    = regexp.MustCompile(`^decoder\.upsamples\.(\d{1,4})\.(.+)$`)
	wan22Resampler = regexp.MustCompile(`(up|down)samples\.(\d+)\.\w+samples\.\d+\.(resample|time_conv)`)
	wan22Residual  = regexp.MustCompile(`(up|down)samples\.(\d+)\.\w+samples\.`)
	vaeTensor      = regexp.MustCompile(`^(encoder|decoder|quant_conv|post_quant_conv)\.`)
)

// newWan21Namer needs all the names, since Wan lists the decoder's layers in one
// sequence and diffusers starts a new block after each resampling layer.
func newWan21Namer(names []string) Namer {
	var resamplers []int
	for _, name := range names {
		if i, rest, ok := upsampleLayer(name); ok && strings.HasPrefix(rest, "resample.") {
			resamplers = append(resamplers, i)
		}
	}
	slices.Sort(resamplers)
	resamplers = slices.Compact(resamplers)

	return func(name string) string {
		if i, rest, ok := upsampleLayer(name); ok {
			block, isResampler := slices.BinarySearch(resamplers, i)
			if isResampler {
				return fmt.Sprintf("decoder.up_blocks.%d.upsamplers.0.%s", block, rest)
			}
			if block > 0 {
				i -= resamplers[block-1] + 1
			}
			name = fmt.Sprintf("decoder.up_blocks.%d.resnets.%d.%s", block, i, rest)
		}
		return vaeName(name)
	}
}

// newWan22Namer needs no other names, since Wan 2.2 nests its layers as diffusers does.
func newWan22Namer([]string) Namer {
	return func(name string) string {
		name = wan22Resampler.ReplaceAllString(name, "${1}_blocks.${2}.${1}sampler.${3}")
		return vaeName(wan22Residual.ReplaceAllString(name, "${1}_blocks.${2}.resnets."))
	}
}

// vaeName renames what the two versions share.
func vaeName(name string) string {
	// The caret ties a replacement to the start of the name.
	name = vaeResidual.Replace(vaeOuter.Replace("^" + name))
	if vaeTensor.MatchString(name) {
		return name
	}
	return ""
}

func upsampleLayer(name string) (index int, rest string, ok bool) {
	m := vaeUpsample.FindStringSubmatch(name)
	if m == nil {
		return 0, "", false
	}
	index, _ = strconv.Atoi(m[1]) // at most four digits
	return index, m[2], true
}
