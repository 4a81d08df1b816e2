package pipeline

import (
	"context"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/model/family"
	"cosmos/internal/sys/cache"
)

// CacheInt8 keeps the weights that --quantize int8 rounds in a folder. The two names differ if any of the weights
// of the text encoder, or of the transformer, do.
func (p *Pipeline) CacheInt8(folder cache.Folder, textEncoder, transformer string) {
	for device, name := range map[*family.Device]string{p.textDevice: textEncoder, p.denoiseDevice: transformer, p.secondDevice: transformer} {
		for _, w := range device.Placed() {
			w.Cache = &nn.Int8Cache{Folder: folder, Network: name}
		}
	}
}

func (p *Pipeline) checkInt8(s family.Spec) error {
	if s.Quantization != graph.Unquantized && !backend.HasInt8(p.denoiseDevice.Device) {
		return s.Errorf("quantize", "int8 cannot be used on %s; leave it out, or choose another --device", p.denoiseDevice.Name())
	}
	return nil
}

// textQuantization leaves the text encoder alone without the rotation, since its outliers would not survive.
func (p *Pipeline) textQuantization(s family.Spec) graph.Quantization {
	if s.Quantization == graph.Int8 && backend.HasInt8(p.textDevice.Device) {
		return graph.Int8
	}
	return graph.Unquantized
}

func setQuantization(device *family.Device, q graph.Quantization) {
	for _, w := range device.Placed() {
		w.Quantization = q
	}
}

// needOf returns a network's memory with some arithmetic. It places the network anew, and so changes nothing for the job that runs.
func needOf[N family.Network](ctx context.Context, place func(*family.Device) N, on *family.Device, q graph.Quantization, chunk family.Chunk) (nn.Need, error) {
	device := &family.Device{Device: on.Device, Precision: on.Precision}
	network := place(device)
	setQuantization(device, q)
	need, err := network.Need(ctx, chunk)
	// A card widens the weights of a quantized file for one graph at a time.
	if _, isCard := on.Device.(*nn.SharedCard); isCard && slices.ContainsFunc(device.Placed(), (*nn.Weights).KeepsQuantized) {
		need.Fixed += nn.Widened(q, network.Graphs(chunk))
	}
	return need, err
}
