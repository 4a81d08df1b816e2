package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/vae"
)

// A footprint is all of a job that decides its memory.
type footprint struct {
	width, height, frames, context, texts, tokens int
	encoded                                       image.Point // the size of what the VAE encodes
	actions, controls, passes                     int
	sparse, previews                              bool
	quantization                                  graph.Quantization
}

func footprintOf(s family.Spec) footprint {
	f := footprint{
		width: s.Width, height: s.Height, frames: s.Window, context: s.InputFrames, texts: s.Passes(), tokens: s.MaxTokens, sparse: s.Sparse,
		encoded: image.Pt(cmp.Or(s.Canvas.X, s.Width), cmp.Or(s.Canvas.Y, s.Height)),
		actions: s.Horizon, controls: len(s.Controls), passes: passesInAStep(s), previews: s.Previews, quantization: s.Quantization,
	}
	if s.Chunks > 1 {
		f.context = max(f.context, s.CondFrames)
	}
	if f.controls > 0 || s.HasInit {
		f.context = f.frames
	}
	return f
}

// A fit is how a job fits its devices.
type fit struct {
	streamed  int   // of the transformer's layers
	spare     int64 // bytes, beside the transformer
	textSpare int64 // and beside the text encoder, if that is on a card
}

// A stageNeed is the memory that a stage takes on its device.
type stageNeed struct {
	nn.Need
	stage    Stage
	card     *nn.SharedCard // nil for the processor
	capacity int64
	streamed int   // layers
	mapped   int64 // the weights that the processor reads where they lie, which count towards no limit
}

func (t stageNeed) excess() int64 { return t.Bytes(t.streamed) - t.capacity }

// Fit refuses a job that its devices cannot run, such as one too large for their memory, and decides
// how many of the transformer's blocks must be streamed. It reads no weight.
func (p *Pipeline) Fit(ctx context.Context, s family.Spec) error {
	if err := p.checkInt8(s); err != nil {
		return err
	}
	f := footprintOf(s)
	if _, ok := p.fits[f]; ok {
		return nil
	}
	needs, err := p.needs(ctx, s)
	if err != nil {
		return err
	}
	var denoiser stageNeed
	var textSpare int64
	for _, t := range needs {
		switch {
		case t.excess() > 0:
			return p.refusal(f, t, needs)
		case t.stage == DenoiseStage:
			denoiser = t
		case t.stage == TextStage && t.card != nil:
			textSpare = -t.excess()
		}
	}
	p.fits[f] = fit{streamed: denoiser.streamed, spare: -denoiser.excess(), textSpare: textSpare}
	if denoiser.streamed > 0 && p.placement.TransformerKept == nil {
		p.monitor.Warn(fmt.Sprintf("denoising %dx%d needs %s, but %s has %s to spare, so %d of the %d blocks are uploaded at every pass",
			f.width, f.height, size(denoiser.Bytes(0)), denoiser.card.Name(), size(denoiser.capacity), denoiser.streamed, denoiser.Layers))
	}
	return nil
}

// applyFit puts what Fit decides into effect.
func (p *Pipeline) applyFit(ctx context.Context, s family.Spec) error {
	if err := p.Fit(ctx, s); err != nil {
		return err
	}
	setQuantization(p.denoiseDevice, s.Quantization)
	setQuantization(p.secondDevice, s.Quantization)
	streamed := p.fits[footprintOf(s)].streamed
	if p.second == nil {
		return p.transformer.Stream(streamed)
	}
	return errors.Join(p.transformer.Stream(streamed), p.second.Stream(streamed))
}

// needs returns those of a job's stages.
func (p *Pipeline) needs(ctx context.Context, s family.Spec) ([]stageNeed, error) {
	f, chunk := footprintOf(s), p.chunk(s)
	text, textErr := needOf(ctx, p.model.TextEncoder, p.textDevice, p.textQuantization(s), chunk)
	denoise, denoiseErr := needOf(ctx, p.model.Transformer, p.denoiseDevice, s.Quantization, chunk)
	decode, decodeErr := p.vae.DecodeNeed(ctx, f.frames, f.height, f.width)
	if err := cmp.Or(textErr, denoiseErr, decodeErr); err != nil {
		return nil, err
	}
	if f.previews && p.vaeDevice.Device == p.denoiseDevice.Device { // the decoder runs between the steps
		size, _ := p.previewSize(s)
		preview, err := p.vae.DecodeNeed(ctx, f.frames, size.Y, size.X)
		if err != nil {
			return nil, err
		}
		denoise.Fixed += preview.Bytes(0)
	}
	// Beside the networks' arrays, the sampler holds a dozen copies of the latents, and the VAE's frames are converted several times.
	latents, frame := int64(4*chunk.Latents.Len()), int64(4*3*f.width*f.height)
	needs := []stageNeed{
		p.onDevice(TextStage, p.textDevice, text, 0, text.Layers-share(p.placement.T5Kept, text.Layers)),
		p.onDevice(DenoiseStage, p.denoiseDevice, denoise, 12*latents, denoise.Layers-share(p.placement.TransformerKept, denoise.Layers)),
		p.onDevice(DecodeStage, p.vaeDevice, decode, 2*latents+3*int64(min(f.frames, vae.Stride))*frame, 0),
	}
	if second, ok := p.placement.Second.(*nn.SharedCard); ok && second.Capacity < needs[1].capacity {
		needs[1].card, needs[1].capacity = second, second.Capacity
	}
	if t := &needs[1]; p.placement.TransformerKept == nil {
		t.streamed = 0
		for t.streamed < t.Layers && t.excess() > 0 {
			t.streamed++
		}
	}
	if f.context == 0 {
		return needs, nil
	}
	encode, err := p.vae.EncodeNeed(ctx, f.context, f.encoded.Y, f.encoded.X)
	return append(needs, p.onDevice(EncodeStage, p.vaeDevice, encode, 2*int64(f.context)*frame, 0)), err
}

// onDevice returns a network's need on a card, or on the processor, where the host's own arrays add to it.
func (p *Pipeline) onDevice(stage Stage, device *family.Device, need nn.Need, host int64, streamed int) stageNeed {
	if card, ok := device.Device.(*nn.SharedCard); ok {
		return stageNeed{Need: need, stage: stage, card: card, capacity: card.Capacity, streamed: streamed}
	}
	t := stageNeed{Need: nn.Need{Sized: need.Sized + host}, stage: stage, capacity: cmp.Or(p.placement.HostMemory, math.MaxInt64)}
	if stage != TextStage { // whose weights are read once
		t.mapped = need.Fixed * 2 / int64(device.Precision.Size()) // released checkpoints have 16 bits
	}
	return t
}

// refusal says what the stage t needs, and what would fit.
func (p *Pipeline) refusal(f footprint, t stageNeed, all []stageNeed) error {
	what, flag := fmt.Sprintf("decoding %dx%d", f.width, f.height), "--vae-device"
	switch t.stage {
	case TextStage:
		what, flag = "reading the prompt", "--t5-device"
	case EncodeStage:
		what = fmt.Sprintf("encoding %dx%d", f.width, f.height)
	case DenoiseStage:
		what, flag = fmt.Sprintf("denoising %dx%d", f.width, f.height), "--transformer-device"
	}

	var remedies []string
	if p.vaeDevice.Precision == tensor.F32 && t.card != nil {
		remedies = append(remedies, "--precision bf16")
	}
	if width, height := largest(f, all); min(width, height) > 0 {
		remedies = append(remedies, fmt.Sprintf("a size of %dx%d", width, height))
	}
	if t.streamed < t.Layers && t.Bytes(t.Layers) <= t.capacity {
		remedies = append(remedies, fmt.Sprintf("--%s-ws-percentage %d", t.stage, 100*((t.capacity-t.Bytes(t.Layers))/t.Layer)/int64(t.Layers)))
	}
	if t.stage == DenoiseStage && f.frames > 1 && t.excess() < t.Sized {
		remedies = append(remedies, "shorter chunks (--chunk-frames)")
	}
	owner, last := "this process", "a higher memory limit"
	if t.card != nil {
		owner, last = t.card.Name(), flag+" cpu"
	}
	return usage.Errorf("%s needs %s, but %s has %s to spare; try %s",
		what, size(t.Bytes(t.streamed)), owner, size(t.capacity), strings.Join(append(remedies, last), ", or "))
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

func size(bytes int64) string { return humanize.SIWithDigits(float64(bytes), 2, "B") }
