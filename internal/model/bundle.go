package model

import (
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/settings"
)

// bundledParts gives the file of --transformer to --text-encoder and --vae too, if it holds those networks and the user named no others.
// A record has spelled that out already.
func bundledParts(s settings.Settings) (layer settings.Layer) {
	if s.Transformer == "" || isFolder(s.Transformer) || s.Origin("transformer").Recorded {
		return nil
	}
	for _, format := range familyOf(s.Family).Networks {
		if key, given := flagFor(s, format); key != "transformer" && given == "" && format.In(s.Transformer) {
			layer = append(layer, settings.Entry{Key: key, Values: []string{s.Transformer}, Origin: settings.Origin{BuiltIn: true}})
		}
	}
	return layer
}

// bundledKinds names the networks that [bundledParts] took from the transformer's file.
func bundledKinds(s settings.Settings) (kinds []string) {
	if s.TextEncoder != "" && !s.Given("text-encoder") {
		kinds = append(kinds, string(checkpoint.TextEncoder))
	}
	if s.VAE != "" && !s.Given("vae") {
		kinds = append(kinds, string(checkpoint.VAE))
	}
	return kinds
}
