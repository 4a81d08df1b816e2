//go:build cuda

package cuda

import (
	"fmt"
	"path/filepath"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/sys/cache"
)

// The kernels that do an operator's arithmetic, as the user is told of them.
const (
	cuDNNConvolution = "cuDNN's convolution"
	cuDNNAttention   = "cuDNN's attention"
	cuBLASLt         = "cuBLASLt's product"
	cuBLASLtInt8     = "cuBLASLt's integer product"
	own              = "cosmos's own kernel"
)

// A method is one way to compute an operator. With cuBLASLt or our own kernel,
// a convolution is the product of its unfolded input, and an attention is tiled.
type method struct {
	kernel string
	engine int  // which of cuDNN's, from 0
	paged  bool // a sparse attention pages its keys, and does not gather them
	singly bool // a stack's products are not one batch
}

// methodsOf lists a node's methods, the fastest first.
func methodsOf(node *graph.Value) (list []method) {
	switch op := node.Op.(type) {
	case graph.Linear:
		if len(node.Args[1].Stack) > 1 {
			return []method{{kernel: cuBLASLt}, {kernel: cuBLASLt, singly: true}, {kernel: own}}
		}
	case graph.LinearInt8:
		if suitsIntegerCores(node.Args[1]) {
			list = []method{{kernel: cuBLASLtInt8}}
		}
		return append(list, method{kernel: own})
	case graph.Conv3D:
		list = []method{{kernel: cuDNNConvolution}, {kernel: cuDNNConvolution, engine: 1}}
	case graph.Attention:
		if newAttention(op, node).fusable() {
			list = []method{{kernel: cuDNNAttention}, {kernel: cuDNNAttention, engine: 1}}
		}
	case graph.NeighborhoodAttention:
		n := newNeighborhood(op, node)
		paged, inPages := n.inPages()
		if !(attention{Attention: paged, q: whole(n.q)}).fusableHeads() {
			break
		}
		if inPages {
			list = []method{{kernel: cuDNNAttention, paged: true}, {kernel: cuDNNAttention, paged: true, engine: 1}}
		}
		list = append(list, method{kernel: cuDNNAttention}, method{kernel: cuDNNAttention, engine: 1})
	default:
		return []method{{kernel: own}}
	}
	return append(list, method{kernel: cuBLASLt}, method{kernel: own})
}

// Methods implements [safety.Device].
func (*Device) Methods(node *graph.Value) (list []safety.Method) {
	for _, m := range methodsOf(node) {
		variant := ""
		switch {
		case m.singly:
			variant = "one at a time"
		case m.paged:
			variant = fmt.Sprint("paged, engine ", m.engine+1)
		case m.kernel == cuDNNConvolution || m.kernel == cuDNNAttention:
			variant = fmt.Sprint("engine ", m.engine+1)
		}
		list = append(list, safety.Method{Kernel: m.kernel, Variant: variant})
	}
	return list
}

// revision must change when a method makes other calls of a library than before, so that it is checked again.
const revision = 1

// Identity implements [safety.Queue].
func (d *Device) Identity() string {
	// The driver reports only which CUDA it supports. Its own version ends its file's name.
	driver, _ := filepath.EvalSymlinks(nvidia.Driver().Path)
	parts := []any{d.gpu.Name, d.gpu.Capability, d.gpu.Multiprocessors, filepath.Base(driver), nvidia.Driver().Version, revision, cache.NewKey(source)}
	for _, l := range nvidia.Libraries() {
		parts = append(parts, l.Version)
	}
	return fmt.Sprint(parts)
}

// Wait implements [safety.Queue].
func (d *Device) Wait() error { return d.gpu.Do(d.gpu.Wait) }

// Abandon implements [safety.Queue].
func (d *Device) Abandon(cause error) { d.gpu.Abandon(cause) }
