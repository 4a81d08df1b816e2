//go:build cuda

package nvidia

// #include <cudnn_graph.h>
import "C"

import (
	"fmt"
	"slices"
	"unsafe"
)

// In cuDNN's backend API everything is a descriptor: it is created, given attributes and finalised.
type descriptor = C.cudnnBackendDescriptor_t

type attribute struct {
	name  C.cudnnBackendAttributeName_t
	kind  C.cudnnBackendAttributeType_t
	count int
	data  unsafe.Pointer
}

func attr[T any](name C.cudnnBackendAttributeName_t, kind C.cudnnBackendAttributeType_t, values ...T) attribute {
	return attribute{name, kind, len(values), unsafe.Pointer(unsafe.SliceData(values))}
}

// numbers relies on an int having 64 bits, as it does wherever CUDA runs.
func numbers(name C.cudnnBackendAttributeName_t, values ...int) attribute {
	return attr(name, C.CUDNN_TYPE_INT64, values...)
}

func refers(name C.cudnnBackendAttributeName_t, to ...descriptor) attribute {
	return attr(name, C.CUDNN_TYPE_BACKEND_DESCRIPTOR, to...)
}

// A builder makes descriptors, and owns them. It remembers its first error and does nothing afterwards.
type builder struct {
	made []descriptor
	err  error
}

// create returns a descriptor for cuDNN to fill.
func (b *builder) create(kind C.cudnnBackendDescriptorType_t) descriptor {
	var d descriptor
	if b.err == nil {
		b.err = dnnError("cudnnBackendCreateDescriptor", C.cudnnBackendCreateDescriptor(kind, &d))
	}
	if b.err == nil {
		b.made = append(b.made, d)
	}
	return d
}

// build returns a finalised descriptor. Errors call it what.
func (b *builder) build(what string, kind C.cudnnBackendDescriptorType_t, attributes ...attribute) descriptor {
	d := b.create(kind)
	for _, a := range attributes {
		if b.err != nil {
			return d
		}
		if status := C.cudnnBackendSetAttribute(d, a.name, a.kind, C.int64_t(a.count), a.data); status != C.CUDNN_STATUS_SUCCESS {
			b.err = dnnError(fmt.Sprintf("cudnnBackendSetAttribute %d of the %s", a.name, what), status)
		}
	}
	if b.err == nil {
		b.err = dnnError("cudnnBackendFinalize of the "+what, C.cudnnBackendFinalize(d))
	}
	return d
}

// get fills a's values, and returns how many there are.
func (b *builder) get(d descriptor, a attribute) int {
	var count C.int64_t
	if b.err == nil {
		status := C.cudnnBackendGetAttribute(d, a.name, a.kind, C.int64_t(a.count), &count, a.data)
		b.err = dnnError(fmt.Sprint("cudnnBackendGetAttribute ", a.name), status)
	}
	if b.err != nil {
		return 0
	}
	return int(count)
}

func (b *builder) destroy() (err error) {
	for _, d := range slices.Backward(b.made) {
		if status := C.cudnnBackendDestroyDescriptor(d); err == nil {
			err = dnnError("cudnnBackendDestroyDescriptor", status)
		}
	}
	b.made = nil
	return err
}

func dnnError(call string, status C.cudnnStatus_t) error {
	if status == C.CUDNN_STATUS_SUCCESS {
		return nil
	}
	reason := make([]C.char, 1024)
	C.cudnnGetLastErrorString(&reason[0], C.size_t(len(reason)-1))
	err := libraryError(call, C.GoString(C.cudnnGetErrorString(status)))
	if reason[0] != 0 {
		err = fmt.Errorf("%w (%s)", err, C.GoString(&reason[0]))
	}
	return err
}
