//go:build cuda

package nvidia

// #include <cudnn_graph.h>
import "C"

import (
	"fmt"

	"cosmos/internal/sys/cache"
)

// A plan for attention takes cuDNN about a second to compile, which is as long as a picture takes.
// So it is kept in a folder, in cuDNN's own JSON. A convolution's kernels come compiled.

// cacheKey returns the key of an operation's plan in the folder, if it is one to keep.
func (d *DNN) cacheKey(of planKey) (key cache.Key, kept bool) {
	if _, attention := of.operation.(Attention); !attention || d.folder.Path == "" {
		return key, false
	}
	gpu := d.context.GPU
	return cache.NewKey("cuDNN plan 1", int(C.cudnnGetVersion()), int(C.cudnnGetCudartVersion()), CompilerVersion(), Driver().Version,
		gpu.Name, gpu.Capability, gpu.Multiprocessors, d.description, fmt.Sprintf("%+v", of)), true
}

// restore returns the stored plan of an operation, or nil if there is none that cuDNN accepts.
func (d *DNN) restore(of planKey) *Plan {
	key, kept := d.cacheKey(of)
	if !kept {
		return nil
	}
	text := d.folder.Get(key)
	if len(text) == 0 {
		return nil
	}
	b := &builder{}
	d.context.onClose(b.destroy)
	p := d.newPlan(b, attr(C.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, C.CUDNN_TYPE_CHAR, text...))
	if b.err != nil {
		return nil
	}
	return p
}

// store keeps a plan. A failure only costs time.
func (d *DNN) store(of planKey, p *Plan) {
	key, kept := d.cacheKey(of)
	if !kept {
		return
	}
	b := &builder{}
	text := make([]byte, b.get(p.plan, attr[byte](C.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, C.CUDNN_TYPE_CHAR)))
	length := b.get(p.plan, attr(C.CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, C.CUDNN_TYPE_CHAR, text...))
	if b.err == nil && length <= len(text) && d.folder.Put(key, text[:length]) == nil {
		d.folder.Trim()
	}
}
