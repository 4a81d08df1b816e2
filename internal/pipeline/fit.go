package pipeline

import (
	"context"
	"fmt"
	"math"

	"cosmos/internal/backend"
	"cosmos/internal/nn"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
	"cosmos/internal/usage"
)

// A footprint is all of a job that decides its memory.
type footprint struct{ width, height, frames, context, texts, tokens int }

func footprintOf(s settings.Settings) footprint {
	f := footprint{s.Width, s.Height, s.Window(), s.InputFrames(), 1, s.MaxTokens}
	if s.Guided() {
		f.texts = 2
	}
	if s.Chunks() > 1 {
		f.context = s.CondFrames
	}
	return f
}

// A stageNeed is the memory that a stage takes on a card.
type stageNeed struct {
	nn.Need
	stage    Stage
	room     *nn.Room
	streamed int // layers
}

func (t stageNeed) excess() int64 { return t.Bytes(t.streamed) - t.room.Capacity }

// Fit refuses a job that its devices cannot run, such as one too large for a card, and decides
// how many of the transformer's blocks must be streamed. It reads no weight.
func (p *Pipeline) Fit(ctx context.Context, s settings.Settings) error {
	if err := p.checkInt8(s); err != nil {
		return err
	}
	f := footprintOf(s)
	if _, ok := p.streamed[f]; ok {
		return nil
	}
	needs, err := p.needs(ctx, s)
	if err != nil {
		return err
	}
	var denoiser stageNeed
	for _, t := range needs {
		if t.excess() > 0 {
			return p.refusal(f, t, needs)
		} else if t.stage == DenoiseStage {
			denoiser = t
		}
	}
	p.streamed[f] = denoiser.streamed
	if denoiser.streamed > 0 && p.placement.TransformerKept == nil {
		p.monitor.Warn(fmt.Sprintf("denoising %dx%d needs %s, but %s has %s to spare, so %d of the %d blocks are uploaded at every pass",
			f.width, f.height, gb(denoiser.Bytes(0)), denoiser.room.Name(), gb(denoiser.room.Capacity), denoiser.streamed, denoiser.Layers))
	}
	return nil
}

func (p *Pipeline) checkInt8(s settings.Settings) error {
	device := p.denoiseDevice.Device
	switch q, ok := device.(backend.Quantizer); {
	case s.Quantize != settings.Int8:
	case !ok || !q.HasInt8():
		return s.Errorf("quantize", "int8 needs a CPU with AVX2, and the transformer is on %s; leave it out", device.Name())
	case q.SlowInt8():
		p.slowInt8.Do(func() {
			p.monitor.Warn("--quantize int8 is slower than the exact mode on this processor, which has AVX-512 but no VNNI; leave it out")
		})
	}
	return nil
}

// applyFit puts what Fit decides into effect.
func (p *Pipeline) applyFit(ctx context.Context, s settings.Settings) error {
	if err := p.Fit(ctx, s); err != nil {
		return err
	}
	return p.transformer.Stream(p.streamed[footprintOf(s)])
}

// needs returns those of a job's stages that run on a card.
func (p *Pipeline) needs(ctx context.Context, s settings.Settings) (list []stageNeed, err error) {
	f, chunk := footprintOf(s), p.chunk(s)
	add := func(stage Stage, room *nn.Room, need nn.Need, streamed int) {
		list = append(list, stageNeed{need, stage, room, streamed})
	}
	if room, ok := p.textDevice.Device.(*nn.Room); ok {
		need, err := p.encoder.Need(ctx, chunk)
		if err != nil {
			return nil, err
		}
		add(TextStage, room, need, need.Layers-share(p.placement.T5Kept, need.Layers))
	}
	if room, ok := p.denoiseDevice.Device.(*nn.Room); ok {
		need, err := p.transformer.Need(ctx, chunk)
		if err != nil {
			return nil, err
		}
		streamed := need.Layers - share(p.placement.TransformerKept, need.Layers)
		if p.placement.TransformerKept == nil {
			for streamed = 0; streamed < need.Layers && need.Bytes(streamed) > room.Capacity; {
				streamed++
			}
		}
		add(DenoiseStage, room, need, streamed)
	}
	if room, ok := p.vae.Weights.Device.(*nn.Room); ok {
		need, err := p.vae.DecodeNeed(ctx, f.frames, f.height, f.width)
		add(DecodeStage, room, need, 0)
		if err == nil && f.context > 0 {
			need, err = p.vae.EncodeNeed(ctx, f.context, f.height, f.width)
			add(EncodeStage, room, need, 0)
		}
		return list, err
	}
	return list, nil
}

// refusal says what the stage t needs, and what would fit.
func (p *Pipeline) refusal(f footprint, t stageNeed, all []stageNeed) error {
	what, remedy := fmt.Sprintf("decoding %dx%d", f.width, f.height), "--vae-device cpu"
	switch t.stage {
	case TextStage:
		what, remedy = "reading the prompt", "--t5-device cpu"
	case EncodeStage:
		what = fmt.Sprintf("encoding %dx%d", f.width, f.height)
	case DenoiseStage:
		what, remedy = fmt.Sprintf("denoising %dx%d", f.width, f.height), "--transformer-device cpu"
		if f.frames > 1 {
			remedy = "shorter chunks (--chunk-frames), or " + remedy
		}
	}
	if t.streamed < t.Layers && t.Bytes(t.Layers) <= t.room.Capacity {
		remedy = fmt.Sprintf("--%s-ws-percentage %d, or %s", t.stage, 100*((t.room.Capacity-t.Bytes(t.Layers))/t.Layer)/int64(t.Layers), remedy)
	}
	if width, height := largest(f, all); min(width, height) > 0 {
		remedy = fmt.Sprintf("a size of %dx%d, or %s", width, height, remedy)
	}
	if p.vae.Weights.Precision == tensor.F32 {
		remedy = "--precision bf16, or " + remedy
	}
	return usage.Errorf("%s needs %s, but %s has %s to spare; try %s", what, gb(t.Bytes(t.streamed)), t.room.Name(), gb(t.room.Capacity), remedy)
}

// largest estimates the size, in the job's proportions, at which all its stages would fit. It is 0 if there is none.
func largest(f footprint, needs []stageNeed) (width, height int) {
	pixels := 1.0
	for _, t := range needs {
		if t.excess() > 0 {
			pixels = min(pixels, 0.95*(1-float64(t.excess())/float64(t.Sized))) // not all of Sized shrinks
		}
	}
	side := func(n int) int {
		return int(float64(n)*math.Sqrt(max(pixels, 0))) / settings.SideUnit * settings.SideUnit
	}
	return side(f.width), side(f.height)
}

func gb(bytes int64) string { return fmt.Sprintf("%.3g GB", float64(bytes)/1e9) }
