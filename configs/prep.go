package configs

import "embed"

// Prep has the presets of cosmos prep, as prep/NAME.yaml.
//
//go:embed prep
var Prep embed.FS
