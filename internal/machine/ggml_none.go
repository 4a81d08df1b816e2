//go:build !cgo

package machine

import (
	"context"

	"cosmos/internal/ml/nn"
	"cosmos/internal/sys/usage"
)

const withoutGGML = "this cosmos was built with no C compiler, so it cannot load ggml; `make` with one builds it whole"

func (*Machine) throughGGML(string) (*nn.SharedCard, error) { return nil, usage.Errorf(withoutGGML) }

func (*Machine) insteadOfCUDA(error) *nn.SharedCard { return nil }

func (s *Survey) examineGGML(context.Context, *Machine, bool) (next string) {
	s.Findings = append(s.Findings, Finding{"ggml", withoutGGML})
	return ""
}
