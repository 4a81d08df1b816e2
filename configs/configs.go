// Package configs holds the YAML files that are built into the binary.
package configs

import "embed"

// Generation has the defaults, the sizes, the recipes and the model presets.
//
//go:embed defaults.yaml sizes.yaml recipes models
var Generation embed.FS
