package pipeline

import (
	"context"
	"errors"
	"slices"

	"cosmos/internal/model/family"
)

// encodeInit returns the latents that a chunk's noise is added to, or nil if the job starts from noise alone
// (SDEdit, Meng et al. 2022). Past the clip's end, its last frame stands still.
func (p *Pipeline) encodeInit(ctx context.Context, s family.Spec, chunk int, init Video) ([]float32, error) {
	if !s.HasInit {
		return nil, nil
	} else if init == nil {
		return nil, errors.New("pipeline: the job has an init, but was not given its frames")
	}
	from, n := span(s, chunk)
	frames, err := init(ctx, from, n)
	if err != nil {
		return nil, err
	}
	return p.encodeClean(ctx, s, append(frames, slices.Repeat(frames[n-1:], s.Window-n)...), nil)
}
