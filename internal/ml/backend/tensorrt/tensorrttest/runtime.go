// Package tensorrttest puts ONNX Runtime, on the processor, in TensorRT's place.
package tensorrttest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
)

// Worker is the command that starts tools/onnx_worker.py, if there is one.
var Worker = os.Getenv("COSMOS_ONNX_WORKER")

// A Card is a device in main memory that, as a GPU does, holds weights in their parameters' format.
type Card struct{ backend.Device }

// Available implements [backend.Card].
func (Card) Available() (int64, error) { return 1 << 32, nil }

// Load implements [backend.Device].
func (c Card) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	return c.Device.Load(as, tensortest.Stack(as, weights))
}

// Host is the part of a [tensorrt.Library] that is the same for all that work on a Card.
type Host struct{}

// Card implements [tensorrt.Library].
func (Host) Card() string { return "the processor" }

// Time implements [tensorrt.Library]. It runs nothing and finds all programs equally fast, so engines are kept.
func (Host) Time(func() error) (time.Duration, error) { return time.Second, nil }

// Queued implements [tensorrt.Library].
func (Host) Queued(_ string, program backend.Program) backend.Program { return program }

// Copy implements [tensorrt.Library].
func (Host) Copy(dst, src backend.Buffer, bytes int64) error {
	data := make([]byte, bytes)
	return errors.Join(src.Read(data), dst.Write(data))
}

// A Runtime is a [tensorrt.Library] whose plans are the models themselves, once ONNX's full checker has passed them.
type Runtime struct {
	Host
	requests io.WriteCloser
	replies  io.Reader
	process  *exec.Cmd
}

// Start starts the worker, which ends with Close or with this process.
func Start() (*Runtime, error) {
	r := &Runtime{process: exec.Command("sh", "-c", Worker)}
	r.process.Stderr = os.Stderr
	requests, inErr := r.process.StdinPipe()
	replies, outErr := r.process.StdoutPipe()
	r.requests, r.replies = requests, bufio.NewReader(replies)
	return r, errors.Join(inErr, outErr, r.process.Start())
}

// Close waits for the worker to end.
func (r *Runtime) Close() error { return errors.Join(r.requests.Close(), r.process.Wait()) }

// Ask speaks the protocol that the worker describes.
func (r *Runtime) Ask(request ...[]byte) (reply [][]byte, err error) {
	message := binary.LittleEndian.AppendUint64(nil, uint64(len(request)))
	for _, part := range request {
		message = append(binary.LittleEndian.AppendUint64(message, uint64(len(part))), part...)
	}
	_, err = r.requests.Write(message)
	number := func() (n uint64) {
		err = errors.Join(err, binary.Read(r.replies, binary.LittleEndian, &n))
		return n
	}
	for range number() {
		part := make([]byte, number())
		_, readErr := io.ReadFull(r.replies, part)
		reply, err = append(reply, part), errors.Join(err, readErr)
	}
	if err != nil {
		return nil, err
	} else if len(reply[0]) > 0 {
		return nil, errors.New(string(reply[0]))
	}
	return reply[1:], nil
}

// Identity implements [tensorrt.Library].
func (*Runtime) Identity() string { return "ONNX Runtime" }

// Build implements [tensorrt.Library].
func (r *Runtime) Build(_ context.Context, model []byte, _ tensorrt.BuildOptions, timings []byte) (plan, learnt []byte, err error) {
	_, err = r.Ask([]byte("check"), model)
	return model, timings, err
}

// Load implements [tensorrt.Library].
func (r *Runtime) Load(plan, _ []byte, model onnx.Model) (tensorrt.Engine, error) {
	return engine{r, plan, model}, nil
}

type engine struct {
	runtime *Runtime
	plan    []byte
	model   onnx.Model
}

func (engine) Scratch() int64 { return 0 }

func (engine) Kernels() ([]byte, error) { return nil, nil }

func (engine) Close() error { return nil }

func (e engine) Runner() tensorrt.Runner { return e }

func (e engine) Run(ports []backend.Buffer, _ backend.Buffer) error {
	request := [][]byte{[]byte("run"), e.plan}
	for i, in := range e.model.Inputs {
		data := make([]byte, in.Value.Bytes())
		if err := ports[i].Read(data); err != nil {
			return err
		}
		request = append(request, data)
	}
	outputs, err := e.runtime.Ask(request...)
	for i, data := range outputs {
		err = errors.Join(err, ports[len(e.model.Inputs)+i].Write(data))
	}
	return err
}
