package pipeline

import "cosmos/internal/ml/backend"

// A Placement is a device for [New] that gives each network a device of its own.
type Placement struct {
	backend.Device // the transformer's
	T5, VAE        backend.Device
	// Second, if set, is another card of the same kind, which takes the negative prompt's pass at the same time.
	Second backend.Device

	// These are the percentages of their layers that stay on a card. The rest are streamed.
	// Given nil, none of T5's stay, and as many of the transformer's as there is room for.
	T5Kept, TransformerKept *int
	// HostMemory is the bytes that the stages on the processor may allocate. 0 means no limit.
	HostMemory int64
}

func placementOf(device backend.Device) Placement {
	if p, ok := device.(Placement); ok {
		return p
	}
	return Placement{Device: device, T5: device, VAE: device}
}

// Name implements [backend.Device].
func (p Placement) Name() string {
	name := p.Device.Name()
	if p.Second != nil {
		name += " and " + p.Second.Name()
	}
	if p.T5 != p.Device {
		name += ", T5 on " + p.T5.Name()
	}
	if p.VAE != p.Device {
		name += ", the VAE on " + p.VAE.Name()
	}
	return name
}

// share returns a percentage of some layers, rounded down. nil is none.
func share(percent *int, layers int) int {
	if percent == nil {
		return 0
	}
	return *percent * layers / 100
}
