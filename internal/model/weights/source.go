// Package weights reads checkpoints. Every format becomes a [Source] of named,
// memory-mapped tensors. What the names mean is for package checkpoint to know.
package weights

import "cosmos/internal/ml/tensor"

// Info is what a checkpoint's header says about a tensor.
type Info struct {
	DType tensor.DType
	Shape tensor.Shape
	// Computed marks a float32 tensor that is made on each call, and is no view of a file.
	Computed bool
}

// A Source is an open checkpoint. Renaming and merging wrap one Source in another.
type Source interface {
	// Names lists the tensors in sorted order.
	Names() []string
	// Info describes a tensor without reading its data. The error is
	// [ErrMissing] if there is none of that name.
	Info(name string) (Info, error)
	// Tensor returns a read-only tensor that is valid until Close. A matrix may be quantized.
	Tensor(name string) (tensor.Tensor, error)
	// Check returns an error if a file has been overwritten since it was opened.
	// Whatever was computed from its tensors is then wrong.
	Check() error
	Close() error
}
