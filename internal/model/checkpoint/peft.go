package checkpoint

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// A peftConfig is what the merge needs of PEFT's LoraConfig. PEFT keeps alpha
// there and not among the tensors.
type peftConfig struct {
	Alpha          float64            `json:"lora_alpha"`
	AlphaPattern   map[string]float64 `json:"alpha_pattern"`
	RankStabilised bool               `json:"use_rslora"`

	patterns []alphaPattern
}

type alphaPattern struct {
	layer *regexp.Regexp
	alpha float64
}

// peftConfig reads the config that diffusers puts in a file's metadata, or PEFT
// beside the file. It is zero if there is none.
func (f *file) peftConfig() (config peftConfig, err error) {
	// A pipeline saves each field under its component's name.
	text := []byte(strings.NewReplacer(
		`"transformer.lora_alpha"`, `"lora_alpha"`, `"transformer.alpha_pattern"`, `"alpha_pattern"`, `"transformer.use_rslora"`, `"use_rslora"`,
	).Replace(f.archive.Metadata["lora_adapter_metadata"]))
	if len(text) == 0 {
		if text, err = f.beside("adapter_config.json"); text == nil {
			return config, err
		}
	}
	if err = json.Unmarshal(text, &config); err == nil {
		err = config.compile()
	}
	if err != nil {
		return config, usage.Errorf("the adapter config of %s cannot be read (%w); export the LoRA again", f.Path, err)
	}
	return config, nil
}

// compile follows get_pattern_key in PEFT, which saves its patterns sorted.
func (c *peftConfig) compile() error {
	for _, pattern := range slices.Sorted(maps.Keys(c.AlphaPattern)) {
		layer, err := regexp.Compile(`^(.*\.)?(` + pattern + `)$`)
		if err != nil {
			return err
		}
		c.patterns = append(c.patterns, alphaPattern{layer, c.AlphaPattern[pattern]})
	}
	return nil
}

// alpha returns a layer's alpha, or 0 if the config has none.
func (c *peftConfig) alpha(layer string) float64 {
	layer = strings.TrimPrefix(strings.TrimPrefix(layer, "base_model.model."), "transformer.")
	for _, p := range c.patterns {
		if p.layer.MatchString(layer) {
			return p.alpha
		}
	}
	return c.Alpha
}
