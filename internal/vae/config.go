package vae

import (
	"encoding/json"
	"fmt"
	"slices"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// Stride is the number of frames that a latent frame stands for. The first stands for just one.
const Stride = 4

// LatentFrames returns the number of latent frames for 4k+1 frames.
func LatentFrames(frames int) int { return (frames-1)/Stride + 1 }

// Config is the config.json of an AutoencoderKLWan or an AutoencoderKLQwenImage.
type Config struct {
	BaseDim        int       `json:"base_dim"`
	DecoderBaseDim int       `json:"decoder_base_dim"`
	Channels       int       `json:"z_dim"`
	DimMult        []int     `json:"dim_mult"`
	Blocks         int       `json:"num_res_blocks"`
	HalvesTime     []bool    `json:"temperal_downsample"` //nolint:misspell // the checkpoint's spelling
	Mean           []float32 `json:"latents_mean"`
	Deviation      []float32 `json:"latents_std"`
	Residual       bool      `json:"is_residual,omitempty"` // Wan 2.2's shortcuts
	PatchSize      int       `json:"patch_size,omitempty"`  // 0 for no patches
}

// Scale returns the side of the square of pixels that a latent pixel stands for.
func (c Config) Scale() int { return 8 * c.patch() }

func (c Config) patch() int { return max(c.PatchSize, 1) }

// ParseConfig reads a config.json. Absent keys take diffusers' defaults, which are Wan 2.1's.
func ParseConfig(data []byte) (Config, error) {
	file := struct {
		Config
		AttentionScales []float64 `json:"attn_scales"`
	}{Config: Config{
		BaseDim: 96, Channels: 16, DimMult: []int{1, 2, 4, 4}, Blocks: 2, HalvesTime: []bool{false, true, true},
		Mean: []float32{
			-0.7571, -0.7089, -0.9113, 0.1075, -0.1745, 0.9653, -0.1517, 1.5508,
			0.4134, -0.0715, 0.5517, -0.3632, -0.1922, -0.9497, 0.2503, -0.2921,
		},
		Deviation: []float32{
			2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743,
			3.2687, 2.1526, 2.8652, 1.5579, 1.6382, 1.1253, 2.8251, 1.9160,
		},
	}}
	err := json.Unmarshal(data, &file)
	c := file.Config
	if c.DecoderBaseDim == 0 {
		c.DecoderBaseDim = c.BaseDim
	}
	switch {
	case err != nil:
		return c, err
	case len(file.AttentionScales) > 0:
		return c, fmt.Errorf("attn_scales is %v, but is empty in Wan's VAEs", file.AttentionScales)
	}
	return c, c.check()
}

func (c Config) check() error {
	factor := 1
	for _, halves := range c.HalvesTime {
		if halves {
			factor *= 2
		}
	}
	switch {
	case len(c.DimMult) != 4 || len(c.HalvesTime) != 3 || factor != Stride:
		return fmt.Errorf("dim_mult %v and its downsampling %v do not compress by 8 in space and %d in time", c.DimMult, c.HalvesTime, Stride)
	case c.Residual && (!slices.Equal(c.DimMult, []int{1, 2, 4, 4}) || c.HalvesTime[0]):
		return fmt.Errorf("dim_mult %v and its downsampling %v must be Wan 2.2's, [1 2 4 4] and [false true true], if is_residual is set", c.DimMult, c.HalvesTime)
	case c.PatchSize < 0 || c.PatchSize > 2:
		return fmt.Errorf("patch_size is %d, but must be 2 as in Wan 2.2, or absent", c.PatchSize)
	case c.Channels < 4:
		return fmt.Errorf("z_dim is %d, but must be at least 4", c.Channels)
	case len(c.Mean) != c.Channels || len(c.Deviation) != c.Channels || slices.Min(c.Deviation) <= 0:
		return fmt.Errorf("latents_mean and latents_std need %d values each, the latter positive", c.Channels)
	}
	return nn.CheckBounds(
		nn.Count("base_dim", c.BaseDim), nn.Count("decoder_base_dim", c.DecoderBaseDim), nn.Count("num_res_blocks", c.Blocks),
		nn.Count("dim_mult", slices.Min(c.DimMult)), nn.Count("dim_mult", slices.Max(c.DimMult)),
	)
}

// Layout lists the tensors of both directions.
func (c Config) Layout() nn.Layout {
	layout := nn.Layout{}
	layout.Add("", c.encoder(tensor.F32, later, c.Scale(), c.Scale()).Graph)
	layout.Add("", c.decoder(tensor.F32, later, 1, 1).Graph)
	return layout
}
