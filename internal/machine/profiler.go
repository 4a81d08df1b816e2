package machine

import (
	"cosmos/internal/job"
	"cosmos/internal/pipeline"
)

// A profiler is an observer that also puts each stage on the timeline of NVIDIA's profilers.
type profiler struct {
	job.Observer
	mark    func(label string) (end func())
	capture func(on bool) error

	end func()
}

func (p *profiler) Begin(phase pipeline.Phase) {
	p.Observer.Begin(phase)
	p.end = p.mark(phase.String())
}

func (p *profiler) End() {
	p.end()
	p.Observer.End()
}

// Profile starts a profiler's capture, if the observer is that of a machine that was opened for one.
func Profile(observer job.Observer) (stop func()) {
	capture := func(on bool) {
		if p, ok := observer.(*profiler); ok {
			if err := p.capture(on); err != nil {
				p.Warn("--nvtx-profile: " + err.Error())
			}
		}
	}
	capture(true)
	return func() { capture(false) }
}
