//go:build cuda

package cuda

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
)

// Queued takes a program whose Run only queues work on the context's stream. It returns one that
// runs and closes it within the context, with the marks and the replay that the options ask for.
func (d *Device) Queued(name string, inner backend.Program) backend.Program {
	p := &program{Program: inner, device: d, name: name}
	if d.Recordings() > 0 {
		p.recordings = map[string]*nvidia.Recording{}
	}
	return p
}

// Recordings returns for how many sets of buffers, the first that it is given, a program's run may be recorded.
func (d *Device) Recordings() int {
	if d.options.Replay && d.options.Trace == nil {
		return mostRecordings
	}
	return 0
}

type program struct {
	backend.Program
	device *Device
	name   string

	// recordings is keyed by the addresses of a run's buffers, which are all that a recording depends on.
	// It holds nil for those that have run once: a first run may load kernels, and need not be repeated.
	recordings map[string]*nvidia.Recording
}

// mostRecordings is far above the blocks of a model times its texts. Streamed weights could go on to any number.
const mostRecordings = 1024

func (p *program) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	if p.device.options.Mark {
		defer nvidia.Mark(p.name)()
	}
	in, widen, err := p.device.widened(in)
	if err != nil {
		return fmt.Errorf("graph %s: %w", p.name, err)
	}
	gpu, queue := p.device.gpu, func() error { return p.Program.Run(ctx, in, out, scratch) }
	return gpu.Do(func() error {
		return gpu.Pace(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := widen(); err != nil {
				return err
			}
			if p.recordings == nil {
				return queue()
			}
			return p.replay(addresses(append(slices.Concat(in, out), scratch)), queue)
		})
	})
}

func addresses(buffers []backend.Buffer) string {
	var text []byte
	for _, b := range buffers {
		text = fmt.Appendf(text, "%x ", uint64(AddressOf(b)))
	}
	return string(text)
}

func (p *program) replay(key string, queue func() error) (err error) {
	recording, seen := p.recordings[key]
	if !seen {
		if len(p.recordings) < mostRecordings {
			p.recordings[key] = nil
		}
		return queue()
	}
	if recording == nil {
		if recording, err = p.device.gpu.Record(queue); err != nil {
			return fmt.Errorf("recording %s for --use-cuda-graph: %w", p.name, err)
		}
		p.recordings[key] = recording
	}
	return recording.Replay()
}

func (p *program) Close() error {
	return p.device.gpu.Release(func() (err error) {
		for _, recording := range p.recordings {
			if recording != nil {
				err = errors.Join(err, recording.Close())
			}
		}
		clear(p.recordings)
		return errors.Join(err, p.Program.Close())
	})
}
