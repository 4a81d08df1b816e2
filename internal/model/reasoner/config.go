package reasoner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cosmos/internal/model/llm"
	"cosmos/internal/model/llm/vision"
)

// DefaultModel is the one that fits a card of 12 GB.
const DefaultModel = "cosmos3-edge"

// An architecture is what a config.json's model_type implies, with the defaults of its class in transformers.
type architecture struct {
	text   llm.Config
	tower  vision.Kind
	tokens int // the most in a conversation
}

var (
	sections = [3]int{24, 20, 20}
	qwen3VL  = architecture{llm.Config{Eps: 1e-6, Theta: 5e5, HeadDim: 128, Activation: "silu", QKNorm: true, Sections: sections}, vision.Qwen3, 128000}

	architectures = map[string]architecture{
		"cosmos3_edge": {llm.Config{Eps: 1e-5, Theta: 1e8, HeadDim: 128, KVHeads: 8, Activation: "relu2", Sections: sections}, vision.Edge, 131072},
		"cosmos3_omni": qwen3VL,
		"qwen3_vl":     qwen3VL,
		"idefics3":     {llm.Config{Eps: 1e-6, Theta: 1e4, Activation: "silu"}, vision.Idefics3, 2048},
	}
)

// A Config is all that a reasoner's small files say, apart from its tokenizer.
type Config struct {
	text           llm.Config
	tower          vision.SigLIPConfig
	picture, video processor
	tokens         int   // the most in a conversation
	stops          []int // the tokens that end an answer
	tiedEmbeddings bool
}

// tokenIDs are written as one number or as a list.
type tokenIDs []int

func (t *tokenIDs) UnmarshalJSON(data []byte) error {
	return json.Unmarshal([]byte("["+strings.Trim(string(data), "[]nul")+"]"), (*[]int)(t))
}

// parseConfig reads a config.json.
func parseConfig(data []byte) (c Config, err error) {
	var file struct {
		Type string `json:"model_type"`
		Tied bool   `json:"tie_word_embeddings"`
		Text struct {
			Tokens int      `json:"max_position_embeddings"`
			Stops  tokenIDs `json:"eos_token_id"`
			Tied   bool     `json:"tie_word_embeddings"`
		} `json:"text_config"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return c, err
	}
	a, known := architectures[file.Type]
	if !known {
		return c, fmt.Errorf("model_type is %.40q, but a reasoner's is one of %s", file.Type, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	c.tokens, c.stops, c.tiedEmbeddings = cmp.Or(file.Text.Tokens, a.tokens), file.Text.Stops, file.Tied || file.Text.Tied
	c.picture, c.video = newProcessor(256*256, 4096*4096), newProcessor(64*64, 24<<20)
	if c.text, err = a.text.With(data); err != nil {
		return c, err
	}
	c.tower, err = vision.ParseSigLIP(a.tower, data, c.text.Dim)
	if err == nil && len(c.tower.DeepStack) > c.text.Layers {
		err = fmt.Errorf("it has %d deepstack_visual_indexes for %d layers of text", len(c.tower.DeepStack), c.text.Layers)
	}
	return c, err
}

// released has the sizes of NVIDIA's reasoners, by the start of their repositories' names.
var released = map[string]struct {
	modelType                                 string
	vocabulary, dim, hiddenDim, layers, heads int
}{
	"nvidia/Cosmos3-Edge":  {"cosmos3_edge", 131072, 2048, 9216, 28, 16},
	"nvidia/Cosmos3-Nano":  {"cosmos3_omni", 151936, 4096, 12288, 36, 32},
	"nvidia/Cosmos3-Super": {"cosmos3_omni", 151936, 5120, 25600, 64, 64},
}

// Released returns a config with the sizes of the reasoner in one of NVIDIA's repositories. It serves for a forecast.
func Released(repo string) (c Config, ok bool) {
	for name, r := range released {
		if strings.HasPrefix(repo, name) {
			c, err := parseConfig(fmt.Appendf(nil, `{"model_type": %q, "vocab_size": %d, "hidden_size": %d, "intermediate_size": %d,
				"num_hidden_layers": %d, "num_attention_heads": %d, "num_key_value_heads": 8}`, r.modelType, r.vocabulary, r.dim, r.hiddenDim, r.layers, r.heads))
			return c, err == nil
		}
	}
	return c, false
}

// Bytes returns the sizes of the two networks in 16 bits.
func (c Config) Bytes() (text, tower int64) {
	return c.text.GenerateLayout().Bytes(), c.tower.Layout().Bytes()
}
