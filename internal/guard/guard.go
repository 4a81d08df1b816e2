// Package guard asks a vision model or a program whether a job may go ahead, and
// whether its result may be published. Only a clear yes is a pass.
package guard

import (
	"context"
	"errors"
	"fmt"
	"image"
	"strings"

	"cosmos/internal/sys/chat"
)

// LicenceNote is the line for a run of NVIDIA's weights with no guard.
const LicenceNote = "no content guard is set (--guard-model, --guard-cmd); NVIDIA's licence forbids bypassing the model's guardrails " +
	"without a similar one in their place: https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/"

// A Guard judges content. It is safe for concurrent use.
type Guard interface {
	// Check returns nil for a pass, a [*Blocked] for a refusal, and any other error if there
	// is no verdict. After a refusal nothing of the job may be kept, its latents included.
	Check(context.Context, Request) error
	// Name is the guard's identity in an output's provenance. It spells no secret, address or folder.
	Name() string
}

// A Local is a guard whose model runs inside cosmos. It gives no verdict until it has been put on a device.
type Local interface {
	Guard
	// Reasoner returns the name, the folder or the hub id of its model.
	Reasoner() string
	// With returns the guard that asks that model.
	With(chat.Model) Guard
}

// Digest tells two guards of one name apart: programs by their arguments and scripts, and models by their
// address or their files. It is too short to give away a secret among those. g may be nil.
func Digest(g Guard) string {
	if g, ok := g.(interface{ Digest() string }); ok {
		return g.Digest()
	}
	return ""
}

// ID returns a guard's name with its digest, or "" if g is nil.
func ID(g Guard) string {
	if g == nil {
		return ""
	}
	return strings.TrimSpace(g.Name() + " " + Digest(g))
}

// A Stage is the point of a job at which it is checked.
type Stage string

// The stages.
const (
	Input  Stage = "input"  // before any work: the prompts, and the frames to be continued, if any
	Output Stage = "output" // before publishing: a [Sample] of the frames that were made
)

// A Request is what a guard is shown.
type Request struct {
	Stage   Stage
	Prompts []string // without the negative ones, which name what is not wanted
	Frames  []*image.NRGBA
}

// Blocked is a guard's refusal.
type Blocked struct {
	Stage  Stage
	Reason string // one printable line; may be empty
}

func (b *Blocked) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the guard blocked the %s: %s", b.Stage, b.Reason), ": ")
}

// IsBlocked reports whether err is, or wraps, a refusal.
func IsBlocked(err error) bool {
	return errors.As(err, new(*Blocked))
}

var errNoFrames = errors.New("there are no frames")

// conclude turns the outcome of a check into what Check returns.
func conclude(ctx context.Context, g Guard, stage Stage, err error) error {
	switch {
	case err == nil || IsBlocked(err):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("the guard (%s) could not check the %s: %w", g.Name(), stage, err)
}
