//go:build cgo

package ggml

import (
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/reasoner/reasonertest"
)

func TestReasoner(t *testing.T) { reasonertest.Check(t, open(t), tensor.F32, "nano/video") }
