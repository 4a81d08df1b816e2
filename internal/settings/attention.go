package settings

import (
	"cmp"
	"slices"

	"cosmos/internal/sys/usage"
)

// Sparse and dense checkpoints have the same tensors, and either gives a wrong clip with the other's attention.
// So the attention follows the weights' name, unless the user gives it or a record replays with its own weights.

// Sparse reports whether the model was trained with sparse attention.
func (p Preset) Sparse() bool { return p.Value("attention") == Natten }

// chooseAttention is given what the weights' name says, if anything, and the preset that applies.
// Its error is for a request that leaves the attention in doubt.
func (s *Settings) chooseAttention(named string, preset Preset) error {
	switch {
	case s.Task == Txt2Img || !slices.Contains(s.Family.Keys, "attention"):
		s.Attention = ""
	case s.chosen("attention"), s.Origin("attention").Recorded && !s.replacesRecordedWeights():
	case named == Dense && preset.Sparse():
		return usage.Errorf("%s is sparse, but the weights in %s are dense by their name; use --model %[1]s alone, or give --attention dense or natten",
			preset.Name, cmp.Or(s.Transformer, s.Model))
	case named == Natten || preset.Sparse():
		s.Attention = Natten
	case named == Dense:
		s.Attention = ""
	case s.Attention == Natten:
		return s.Errorf("attention", "is natten for the weights that made that output; for others, give --attention dense or natten")
	}
	return nil
}

// replacesRecordedWeights reports whether the job's transformer is not where its record says.
func (s Settings) replacesRecordedWeights() bool {
	key, value := "model", s.Model
	if s.Transformer != "" {
		key, value = "transformer", s.Transformer
	}
	return s.chosen(key) && !slices.ContainsFunc(s.layers, func(layer Layer) bool {
		e, _ := layer.Find(key)
		return e.Origin.Recorded && slices.Equal(e.Values, []string{AbbreviateHome(value)})
	})
}
