package checkpoint

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// A peftConfig is what the merge needs of PEFT's LoraConfig, LoHaConfig or LoKrConfig.
// PEFT keeps alpha there and not among the tensors.
type peftConfig struct {
	LoRAAlpha      float64  `json:"lora_alpha"`
	Alpha          float64  `json:"alpha"` // of LoHa and LoKr
	AlphaPattern   patterns `json:"alpha_pattern"`
	Rank           float64  `json:"r"`
	RankPattern    patterns `json:"rank_pattern"`
	RankStabilised bool     `json:"use_rslora"`
}

func (c *peftConfig) alpha(layer string) float64 {
	return cmp.Or(c.AlphaPattern.find(layer), c.LoRAAlpha, c.Alpha)
}

func (c *peftConfig) rank(layer string) float64 { return cmp.Or(c.RankPattern.find(layer), c.Rank) }

// componentPrefix matches what a pipeline puts before each field of the config.
var componentPrefix = regexp.MustCompile(`"transformer\.((lora_)?alpha|(alpha|rank)_pattern|r|use_rslora)"`)

// peftConfig reads the config that diffusers puts in a file's metadata, or PEFT
// beside the file. It is zero if there is none.
func (f *file) peftConfig() (config peftConfig, err error) {
	text := []byte(componentPrefix.ReplaceAllString(f.archive.Metadata["lora_adapter_metadata"], `"$1"`))
	if len(text) == 0 {
		if text, err = f.beside("adapter_config.json"); text == nil {
			return config, err
		}
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return config, usage.Errorf("the adapter config of %s cannot be read (%w); export the LoRA again", f.Path, err)
	}
	return config, nil
}

// patterns give some layers a value of their own.
type patterns []pattern

type pattern struct {
	layer *regexp.Regexp
	value float64
}

// UnmarshalJSON follows get_pattern_key in PEFT, which saves its patterns sorted.
func (p *patterns) UnmarshalJSON(text []byte) error {
	var values map[string]float64
	if err := json.Unmarshal(text, &values); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		layer, err := regexp.Compile(`^(.*\.)?(` + key + `)$`)
		if err != nil {
			return err
		}
		*p = append(*p, pattern{layer, values[key]})
	}
	return nil
}

// find returns a layer's value, or 0.
func (p patterns) find(layer string) float64 {
	layer = strings.TrimPrefix(strings.TrimPrefix(layer, "base_model.model."), "transformer.")
	for _, pattern := range p {
		if pattern.layer.MatchString(layer) {
			return pattern.value
		}
	}
	return 0
}
