package job

import (
	"cmp"
	"context"
	"slices"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
)

// checkReplay refuses an input that a record names, if it is no longer the one that the record was made from.
func (t *turn) checkReplay(ctx context.Context, in input.Input) error {
	record, s, inputs := t.spec.request.Replay, t.Settings, input.Files(t.Settings)
	if record == nil {
		return nil
	}
	chosen := slices.ContainsFunc(inputs, func(f settings.Path) bool { return !s.Origin(f.Key).Recorded })
	if want := record.Provenance.Input; want == "" || len(inputs) == 0 || chosen || in.Digest() == want {
		return nil
	}
	// The flags may have chosen other frames of the same file, or another size.
	identify := func(settings.Settings) (settings.Identity, error) { return settings.Identity{Family: s.Family}, nil }
	recorded, err := settings.Request{Task: s.Task, Layers: []settings.Layer{record.Layer}, Identify: identify}.Resolve()
	if err == nil {
		in, err = input.ReadOne(ctx, recorded)
	}
	if err == nil && in.Digest() == record.Provenance.Input {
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
