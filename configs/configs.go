// Package configs holds the YAML files that are built into the binary.
package configs

import "embed"

// Generation has the defaults, and each family's sizes, recipes and named models.
//
//go:embed defaults.yaml families
var Generation embed.FS
