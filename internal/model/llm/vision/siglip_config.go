package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"cosmos/internal/ml/nn"
)

// A Kind is one of the towers that descend from SigLIP (Zhai et al. 2023).
type Kind int

const (
	// Edge is SigLIP2 with a projector. Reference: Cosmos3EdgeVisionModel in transformers.
	Edge Kind = iota
	// Qwen3 adds RoPE, patches of two frames, and features from earlier layers. Reference: Qwen3VLVisionModel.
	Qwen3
	// Idefics3 is SmolVLM's, with one size of picture, and one layer into the text. Reference: Idefics3VisionTransformer.
	Idefics3
)

// A SigLIPConfig is the vision_config of such a model.
type SigLIPConfig struct {
	Kind       Kind    `json:"-"`
	Layers     int     `json:"num_hidden_layers"`
	Dim        int     `json:"hidden_size"`
	HiddenDim  int     `json:"intermediate_size"`
	Heads      int     `json:"num_attention_heads"`
	Activation string  `json:"hidden_act"`
	Eps        float32 `json:"layer_norm_eps"`

	Patch       int `json:"patch_size"`          // in pixels
	PatchFrames int `json:"temporal_patch_size"` // the frames in a patch
	Merge       int `json:"spatial_merge_size"`  // a cell of Merge x Merge patches gives one feature
	Positions   int `json:"num_patches"`         // in the square grid that was learnt
	// DeepStack lists the layers whose tokens give features too.
	DeepStack []int `json:"deepstack_visual_indexes"`

	MergerDim, OutDim int     `json:"-"`
	Theta             float64 `json:"-"`
}

// ParseSigLIP reads the config.json of a whole model, whose text has some width. Absent keys take transformers' defaults.
func ParseSigLIP(kind Kind, data []byte, textDim int) (SigLIPConfig, error) {
	var file struct {
		MergerDim int `json:"projector_hidden_size"`
		Shuffle   int `json:"scale_factor"`
		Vision    struct {
			SigLIPConfig
			Side     int `json:"image_size"`
			Depth    int `json:"depth"`
			NumHeads int `json:"num_heads"`
			Embedded int `json:"num_position_embeddings"`
			RoPE     struct {
				Theta float64 `json:"rope_theta"`
			} `json:"rope_parameters"`
		} `json:"vision_config"`
	}
	v := &file.Vision
	v.SigLIPConfig = SigLIPConfig{
		Kind: kind, Layers: 27, Dim: 1152, HiddenDim: 4304, Heads: 16, Activation: geluTanh, Eps: normEps,
		Patch: 16, PatchFrames: 1, Merge: 2, Positions: 256, OutDim: textDim,
	}
	switch kind {
	case Qwen3:
		v.PatchFrames, v.Positions, v.DeepStack = 2, 2304, []int{8, 16, 24}
	case Idefics3:
		v.Layers, v.HiddenDim, v.Patch, v.Side = 12, 3072, 32, 224
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return SigLIPConfig{}, err
	}

	c := v.SigLIPConfig
	switch kind {
	case Edge:
		c.MergerDim = cmp.Or(file.MergerDim, 11520)
	case Qwen3:
		c.Layers, c.Heads, c.Positions = cmp.Or(v.Depth, c.Layers), cmp.Or(v.NumHeads, c.Heads), cmp.Or(v.Embedded, c.Positions)
		c.MergerDim, c.Theta = c.cellDim(), cmp.Or(v.RoPE.Theta, 10000)
	case Idefics3:
		side := v.Side / max(c.Patch, 1)
		c.Merge, c.Positions, c.MergerDim = cmp.Or(file.Shuffle, 2), side*side, textDim
	}
	if err := c.check(); err != nil {
		return c, fmt.Errorf("vision_config: %w", err)
	}
	return c, nil
}

const geluTanh = "gelu_pytorch_tanh"

func (c SigLIPConfig) check() error {
	err := nn.CheckBounds(
		nn.Count("the number of layers", c.Layers), nn.Width("hidden_size", c.Dim), nn.Width("intermediate_size", c.HiddenDim),
		nn.Count("the number of heads", c.Heads), nn.Count("patch_size", c.Patch), nn.Count("temporal_patch_size", c.PatchFrames),
		nn.Count("spatial_merge_size", c.Merge), nn.Width("the number of positions", c.Positions), nn.Width("the merger's width", c.MergerDim),
	)
	switch {
	case err != nil:
		return err
	case c.Dim%c.Heads != 0 || c.Kind == Qwen3 && c.headDim()%4 != 0:
		return fmt.Errorf("hidden_size is %d, which does not suit %d heads", c.Dim, c.Heads)
	case c.gridSide()*c.gridSide() != c.Positions:
		return fmt.Errorf("the number of positions is %d, but must be a square", c.Positions)
	case c.Activation != geluTanh && c.Activation != "gelu":
		return fmt.Errorf("hidden_act is %q, but must be %s or gelu", c.Activation, geluTanh)
	case c.Kind != Qwen3 && (c.PatchFrames != 1 || c.DeepStack != nil):
		return errors.New("only Qwen3-VL's tower has a temporal_patch_size above 1, or deepstack_visual_indexes")
	case slices.ContainsFunc(c.DeepStack, func(layer int) bool { return layer < 0 || layer >= c.Layers }):
		return fmt.Errorf("deepstack_visual_indexes are %v, but there are %d layers", c.DeepStack, c.Layers)
	}
	return nil
}

// Cell is the side, in pixels, of the square that gives one feature.
func (c SigLIPConfig) Cell() int { return c.Patch * c.Merge }

// Side is that, in pixels, of the picture whose positions were learnt.
func (c SigLIPConfig) Side() int { return c.Patch * c.gridSide() }

func (c SigLIPConfig) gridSide() int { return int(math.Sqrt(float64(c.Positions))) }

func (c SigLIPConfig) headDim() int { return c.Dim / c.Heads }

func (c SigLIPConfig) patchDim() int { return 3 * c.PatchFrames * c.Patch * c.Patch }

func (c SigLIPConfig) cellDim() int { return c.Merge * c.Merge * c.Dim }

// names are a checkpoint's, with no "model.", "visual." or "vision_model." before them.
type names struct{ patches, positions, blocks, norm1, norm2, out, up, down string }

func (c SigLIPConfig) names() names {
	if c.Kind == Qwen3 {
		return names{"patch_embed.proj", "pos_embed.weight", "blocks", "norm1", "norm2", "attn.proj", "mlp.linear_fc1", "mlp.linear_fc2"}
	}
	return names{
		"embeddings.patch_embedding", "embeddings.position_embedding.weight", "encoder.layers",
		"layer_norm1", "layer_norm2", "self_attn.out_proj", "mlp.fc1", "mlp.fc2",
	}
}

func (c SigLIPConfig) blockPrefix(i int) string { return fmt.Sprintf("%s.%d.", c.names().blocks, i) }

func deepPrefix(i int) string { return fmt.Sprintf("deepstack_merger_list.%d.", i) }
