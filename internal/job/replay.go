package job

import (
	"cmp"
	"context"
	"slices"

	"cosmos/internal/settings"
)

// CheckReplay refuses an input that a record names, if it is no longer the one that the record was made from.
// s is the record under the user's flags, and input is what it reads.
func CheckReplay(ctx context.Context, record settings.File, s settings.Settings, input Input) error {
	inputs := slices.DeleteFunc(Job{Settings: s}.Inputs(), func(f File) bool { return !slices.Contains(settings.InputKeys, f.Key) })
	chosen := slices.ContainsFunc(inputs, func(f File) bool { return !s.Origin(f.Key).Recorded })
	if want := record.Provenance.Input; want == "" || len(inputs) == 0 || chosen || digest(input) == want {
		return nil
	}
	// The flags may have chosen other frames of the same file, or another size.
	identify := func(settings.Settings) (settings.Identity, error) { return settings.Identity{Family: s.Family}, nil }
	recorded, err := settings.Request{Task: s.Task, Layers: []settings.Layer{record.Layer}, Identify: identify}.Resolve()
	if err == nil {
		input, err = ReadInput(ctx, recorded)
	}
	if err == nil && digest(input) == record.Provenance.Input {
		return nil
	}
	key := inputs[0].Key
	if s.Task.Steered() || len(inputs) > 1 {
		return cmp.Or(ctx.Err(), s.Errorf(key, "%s or another of this record's inputs is not what it was made from; "+
			"to use them as they are now, give --%s again", inputs[0].Path, key))
	}
	return cmp.Or(ctx.Err(), s.Errorf(key, "%s does not give the frames that this record was made from, so the file or the record has changed; "+
		"to use it as it is now, add --%s %[1]s", inputs[0].Path, key))
}
