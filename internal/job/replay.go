package job

import (
	"cmp"
	"context"

	"cosmos/internal/settings"
)

// CheckReplay refuses an input that a record names, if it is no longer the one that the record was made from.
// s is the record under the user's flags, and input is what it reads.
func CheckReplay(ctx context.Context, record settings.File, s settings.Settings, input Input) error {
	key := "video"
	if s.Image != "" {
		key = "image"
	}
	if want := record.Provenance.Input; want == "" || !s.Origin(key).Recorded || digest(input) == want {
		return nil
	}
	// The flags may have chosen other frames of the same file, or another size.
	recorded, err := settings.Request{Task: s.Task, Layers: []settings.Layer{record.Layer}}.Resolve()
	if err == nil {
		input, err = ReadInput(ctx, recorded)
	}
	if err == nil && digest(input) == record.Provenance.Input {
		return nil
	}
	return cmp.Or(ctx.Err(), s.Errorf(key, "%s does not give the frames that this record was made from, so the file or the record has changed; "+
		"to use it as it is now, add --%s %[1]s", cmp.Or(s.Image, s.Video), key))
}
