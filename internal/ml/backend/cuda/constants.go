//go:build cuda

package cuda

import (
	"encoding/binary"
	"errors"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/tensor"
)

// integers returns lists of int32, each aligned to 16 bytes. They stay on the GPU with the
// program, and a step copies them to a temporary, so that other steps take them as any operand.
func (c *compiler) integers(lists ...[]int) []view {
	var data []byte
	all, views := temporary(tensor.F32), make([]view, len(lists))
	for i, list := range lists {
		views[i] = view{all, len(data) / 4}
		for _, n := range list {
			data = binary.LittleEndian.AppendUint32(data, uint32(n))
		}
		data = append(data, make([]byte, -len(data)&15)...)
	}
	all.Shape = tensor.Shape{len(data) / 4}

	gpu := c.gpu
	kept, err := gpu.Alloc(all.Bytes())
	if err == nil {
		c.constants = append(c.constants, kept)
		err = gpu.Write(kept, data)
	}
	c.fail(err)
	c.step("cuMemcpyDtoDAsync", func(at []nvidia.Address) error { return gpu.Copy(at[0], kept, all.Bytes()) }, whole(all))
	return views
}

func (c *compiler) freeConstants() (err error) {
	for _, at := range c.constants {
		err = errors.Join(err, c.gpu.Free(at))
	}
	c.constants = nil
	return err
}

type withConstants struct {
	backend.Program
	compiler *compiler
}

func (p withConstants) Close() error {
	return errors.Join(p.Program.Close(), p.compiler.freeConstants())
}
