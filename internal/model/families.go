package model

import (
	"slices"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/anima"
	"cosmos/internal/model/family/cosmos3"
	"cosmos/internal/model/family/predict2"
	"cosmos/internal/model/family/predict25"
	"cosmos/internal/settings"
)

// families is the one table of them.
var families = []*family.Family{
	predict2.Family,
	predict25.Family,
	anima.Family,
	cosmos3.Family,
}

// Formats has the checkpoints of all the families.
var Formats = func() checkpoint.Catalog {
	var all []*checkpoint.Format
	for _, f := range families {
		all = append(all, f.Networks...)
	}
	return checkpoint.NewCatalog(all...)
}()

// familyOf returns the row for a family's settings.
func familyOf(of *settings.Family) *family.Family {
	return families[slices.IndexFunc(families, func(f *family.Family) bool { return f.Name == of.Name })]
}
