package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/tensor"
)

// WanMark is the [Format.Mark] of both versions of Wan's VAE.
var WanMark = regexp.MustCompile(`^(.*\.)?(en|de)coder\.(middle\.\d\.residual\.\d|mid_block\.resnets\.\d\.norm\d)\.gamma$`)

// Wan21 is the VAE of Wan 2.1, and that of Qwen-Image, which has the same names, shapes and statistics.
var Wan21 = &Format{
	Kind: VAE, Folder: "vae",
	Name: "the Wan 2.1 or Qwen-Image VAE", Family: "Cosmos-Predict2", Model: "2b",
	Wanted: "the Wan 2.1 VAE (NVIDIA's tokenizer/tokenizer.pth, or ComfyUI's wan_2.1_vae), or for Anima qwen_image_vae",
	Mark:   WanMark, Namer: newWan21Namer,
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
	vaeUpsample = regexp.MustCompile(`^decoder\.upsamples\.(\d{1,4})\.(.+)$`)
	vaeTensor   = regexp.MustCompile(`^(encoder|decoder|quant_conv|post_quant_conv)\.`)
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
		return WanName(name)
	}
}

// WanName renames what the two versions share.
func WanName(name string) string {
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
