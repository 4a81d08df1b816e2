// Package configs holds the YAML files that are built into the binary.
package configs

import "embed"

// Generation has the defaults, and each family's sizes, recipes, named models, domains and controls.
//
//go:embed defaults.yaml families steering
var Generation embed.FS
