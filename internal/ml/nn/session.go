package nn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
)

// A Session runs a network's graphs for one job, and owns the programs and the memory
// that this takes. Like a [bufio.Writer], it remembers its first error, does nothing
// afterwards, and reports it from Download and Err.
type Session struct {
	weights *Weights
	owned   []io.Closer
	err     error

	scratch      backend.Buffer // shared by all the modules
	scratchBytes int64
	passing      []backend.Buffer // the weights of the last layer that was streamed
	passingLayer string
}

// An Array is a tensor on the device.
type Array struct {
	DType  tensor.DType
	Shape  tensor.Shape
	buffer backend.Buffer
}

// Rows returns a view of the indices [from, to) of a's first axis.
func (a Array) Rows(from, to int) Array {
	view := Array{DType: a.DType, Shape: append(tensor.Shape{to - from}, a.Shape[1:]...)}
	if row := int64(a.DType.Bytes(a.Shape[1:].Len())); a.buffer != nil { // which it lacks if its session has failed
		view.buffer = a.buffer.Slice(int64(from)*row, int64(to-from)*row)
	}
	return view
}

// A Module is a compiled graph.
type Module struct {
	Graph   *graph.Graph
	program backend.Program
}

// NewSession returns a session, which the caller must close.
func NewSession(w *Weights) *Session {
	s := &Session{weights: w}
	if w.loadedAs != w.Quantization || w.checkCache() != nil {
		w.loadedAs, s.err = w.Quantization, w.Release()
	}
	w.pin()
	return s
}

// Err returns the first error.
func (s *Session) Err() error { return s.err }

// Close frees all the session's arrays and modules.
func (s *Session) Close() error {
	err := errors.Join(s.dropScratch(), s.dropPassing(len(s.passing)))
	for _, c := range slices.Backward(s.owned) {
		err = errors.Join(err, c.Close())
	}
	s.owned, s.err = nil, errors.New("nn: the session is closed")
	s.weights.Cache.trim()
	return errors.Join(err, s.weights.unpin())
}

// Compile prepares g for Run, and quantizes it if the weights say so.
func (s *Session) Compile(ctx context.Context, g *graph.Graph) Module {
	g.Quantize(s.weights.loadedAs)
	m := Module{Graph: g}
	if s.err == nil {
		m.program, s.err = s.weights.Device.Compile(ctx, g)
		s.own(m.program)
	}
	return m
}

// Zeros returns an array for each of some of a graph's values.
func (s *Session) Zeros(like ...*graph.Value) []Array {
	arrays := make([]Array, len(like))
	for i, v := range like {
		arrays[i] = s.alloc(v.DType, v.Shape)
	}
	return arrays
}

// Upload returns a new array with t's contents.
func (s *Session) Upload(t tensor.Tensor) Array {
	a := s.alloc(t.DType, t.Shape)
	s.Write(a, t)
	return a
}

// Constant is Upload for a tensor that neither the caller nor a graph will change. The processor reads it where it lies.
func (s *Session) Constant(t tensor.Tensor) Array {
	a := Array{DType: t.DType, Shape: t.Shape}
	if s.err == nil {
		a.buffer, s.err = s.weights.Device.Load(t.DType, t)
		s.own(a.buffer)
	}
	return a
}

// UploadParts returns a new array of float32, which the host never holds whole. fill sets all of each part along the first axis.
func (s *Session) UploadParts(shape tensor.Shape, fill func(i int, part []float32)) Array {
	a, part := s.alloc(tensor.F32, shape), tensor.New(tensor.F32, shape[1:]...)
	size := int64(len(part.Data))
	for i := 0; s.err == nil && i < shape[0]; i++ {
		fill(i, part.Floats())
		s.err = a.buffer.Slice(int64(i)*size, size).Write(part.Data)
	}
	return a
}

// Write replaces a's contents with t's.
func (s *Session) Write(a Array, t tensor.Tensor) {
	if s.err == nil && a.Shape.Len() != t.Shape.Len() {
		s.err = fmt.Errorf("nn: writing a tensor %v to an array %v", t.Shape, a.Shape)
	}
	if s.err == nil {
		s.err = a.buffer.Write(t.To(a.DType).Data)
	}
}

// Read copies a to t, which has its shape and format. It fails if the checkpoint has been overwritten.
func (s *Session) Read(t tensor.Tensor, a Array) error {
	if s.err == nil {
		s.err = a.buffer.Read(t.Data)
	}
	if s.err == nil {
		s.err = s.weights.check()
	}
	return s.err
}

// Download returns a's contents in float32.
func (s *Session) Download(a Array) (tensor.Tensor, error) {
	if s.err != nil {
		return tensor.Tensor{}, s.err
	}
	t := tensor.New(a.DType, a.Shape...)
	err := s.Read(t, a)
	return t.To(tensor.F32), err
}

// Run runs m with the weights that the checkpoint holds under a prefix.
func (s *Session) Run(ctx context.Context, m Module, prefix string, out []Array, in ...Array) {
	if s.err == nil {
		s.err = s.run(ctx, m, prefix, out, in)
	}
}

// Call is Run with new arrays for the outputs.
func (s *Session) Call(ctx context.Context, m Module, prefix string, in ...Array) []Array {
	out := s.Zeros(m.Graph.Outputs...)
	s.Run(ctx, m, prefix, out, in...)
	return out
}

func (s *Session) run(ctx context.Context, m Module, prefix string, out, in []Array) (err error) {
	defer mapped.Guard(&err)()
	g := m.Graph
	inputs, inErr := buffers(in, g.Inputs)
	outputs, outErr := buffers(out, g.Outputs)
	if err := errors.Join(inErr, outErr); err != nil {
		return fmt.Errorf("graph %s: %w", g.Name, err)
	}
	params, err := s.params(prefix, g)
	if err != nil {
		return err
	}
	if err := s.growScratch(m.program.Scratch()); err != nil {
		return err
	}
	return m.program.Run(ctx, append(inputs, params...), outputs, s.scratch)
}

// params returns a graph's weights.
func (s *Session) params(prefix string, g *graph.Graph) (list []backend.Buffer, err error) {
	if slices.Contains(s.weights.streamed, prefix) {
		return s.stream(prefix, g)
	}
	list = make([]backend.Buffer, len(g.Params))
	for i := 0; err == nil && i < len(list); i++ {
		list[i], err = s.weights.buffer(prefix, g.Params[i])
	}
	return list, err
}

// stream loads a layer before it frees the last, since freeing waits for the work that the loading should overlap.
// A layer that runs several times in a row is loaded once.
func (s *Session) stream(prefix string, g *graph.Graph) ([]backend.Buffer, error) {
	layer, last := fmt.Sprint(prefix, g.Params), len(s.passing)
	if layer == s.passingLayer {
		return s.passing, nil
	}
	s.passingLayer = layer
	for _, param := range g.Params {
		b, err := s.weights.load(prefix, param)
		if err != nil {
			return nil, err
		}
		s.passing = append(s.passing, b)
	}
	err := s.dropPassing(last)
	return s.passing, err
}

func (s *Session) dropPassing(n int) (err error) {
	for _, b := range s.passing[:n] {
		err = errors.Join(err, b.Close())
	}
	s.passing = s.passing[n:]
	return err
}

// buffers checks arrays against the values that they stand for.
func buffers(arrays []Array, values []*graph.Value) ([]backend.Buffer, error) {
	if len(arrays) != len(values) {
		return nil, fmt.Errorf("%d arrays given for %v", len(arrays), values)
	}
	list := make([]backend.Buffer, len(arrays))
	for i, a := range arrays {
		if a.DType != values[i].DType || !slices.Equal(a.Shape, values[i].Shape) {
			return nil, fmt.Errorf("%v%v given for %v", a.DType, a.Shape, values[i])
		}
		list[i] = a.buffer
	}
	return list, nil
}

func (s *Session) alloc(dtype tensor.DType, shape tensor.Shape) Array {
	a := Array{DType: dtype, Shape: shape}
	if s.err == nil {
		a.buffer, s.err = s.weights.Device.Alloc(int64(shape.Len()) * int64(dtype.Size()))
		s.own(a.buffer)
	}
	return a
}

// own keeps what was just made, if making it succeeded.
func (s *Session) own(c io.Closer) {
	if s.err == nil {
		s.owned = append(s.owned, c)
	}
}

func (s *Session) growScratch(bytes int64) (err error) {
	if s.scratch != nil && bytes <= s.scratchBytes {
		return nil
	}
	if err := s.dropScratch(); err != nil {
		return err
	}
	s.scratchBytes = bytes
	s.scratch, err = s.weights.Device.Alloc(bytes)
	return err
}

func (s *Session) dropScratch() error {
	scratch := s.scratch
	s.scratch = nil
	if scratch == nil {
		return nil
	}
	return scratch.Close()
}
