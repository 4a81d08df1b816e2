package nn

import (
	"context"
	"errors"
	"math"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// A Rate is how much of each kind of [Work] a device does in a second.
type Rate struct {
	FLOPs           graph.FLOPs
	Elements, Nodes float64
}

// Seconds returns the time that some work takes.
func (r Rate) Seconds(w Work) float64 {
	arithmetic := w.FLOPs.Linear/r.FLOPs.Linear + w.FLOPs.Attention/r.FLOPs.Attention + w.FLOPs.Conv/r.FLOPs.Conv
	return arithmetic + float64(w.Weights+w.Values)/r.Elements + float64(w.Nodes)/r.Nodes
}

// RateOf returns a card's rate from its data sheet, and measures that of any other device, for about so long.
func RateOf(ctx context.Context, device backend.Device, precision tensor.DType, effort time.Duration) (Rate, error) {
	// NVIDIA's own code reaches 60% of an H100's peak. A card moves an element in the time of some thousand operations.
	if flops := 0.6 * backend.FLOPS(device, precision); flops > 0 {
		return Rate{FLOPs: graph.FLOPs{Linear: flops, Attention: flops, Conv: flops}, Elements: flops / 1000, Nodes: 100_000}, nil
	}

	scale := sampleScale(ctx, device, precision)
	linear, attention, conv, sum := sampleProduct(precision, scale), graph.New("attention", precision), graph.New("conv", precision), graph.New("sum", precision)
	q := attention.Input("q", precision, 128*scale, 2, 128)
	attention.Output(q.Attention(q, q, nil, 1))
	conv.Output(conv.Input("x", precision, 3, 6*scale+2, 6*scale+2, 96).Conv3D(conv.Scope().Weight("w", 96, 96, 3, 3, 3), nil, graph.Conv3D{Stride: [3]int{1, 1, 1}}))
	x := sum.Input("x", tensor.F32, 256*scale, 1024)
	sum.Output(x.Add(x))

	var seconds [4]float64
	var errs [4]error
	for i, g := range []*graph.Graph{linear, attention, conv, sum} {
		seconds[i], errs[i] = timeGraph(ctx, device, g, effort/4)
	}
	flops := graph.FLOPs{Linear: linear.FLOPs().Linear / seconds[0], Attention: attention.FLOPs().Attention / seconds[1], Conv: conv.FLOPs().Conv / seconds[2]}
	return Rate{FLOPs: flops, Elements: float64(x.Shape.Len()) / seconds[3], Nodes: 100_000}, errors.Join(errs[:]...)
}

func sampleProduct(precision tensor.DType, scale int) *graph.Graph {
	g := graph.New("linear", precision)
	g.Output(g.Input("x", precision, 96*scale, 1024).Linear(g.Scope().Weight("w", 128*scale, 1024), nil))
	return g
}

// sampleScale sizes the graphs that are timed. Cards differ widely, and a fast one ends a small graph in the time that it takes to start it.
func sampleScale(ctx context.Context, device backend.Device, precision tensor.DType) (scale int) {
	if _, isCard := device.(backend.Card); !isCard {
		return 4
	}
	for scale = 1; scale < 64; scale *= 4 {
		if seconds, err := timeGraph(ctx, device, sampleProduct(precision, scale), 0); err != nil || seconds > 0.004 {
			break
		}
	}
	return scale
}

// timeGraph returns the shortest of a few runs on zeros. The first also pays for the memory's pages.
func timeGraph(ctx context.Context, device backend.Device, g *graph.Graph, enough time.Duration) (float64, error) {
	zeros := weights.Memory{}
	for _, param := range g.Params {
		zeros[param.Name] = tensor.New(tensor.BF16, param.Shape...)
	}
	w := &Weights{Source: zeros, Device: device, Precision: g.Precision}
	s := NewSession(w)
	m, in, out := s.Compile(ctx, g), s.Zeros(g.Inputs...), s.Zeros(g.Outputs...)
	least := math.Inf(1)
	for runs, began := 0, time.Now(); s.Err() == nil && (runs < 2 || time.Since(began) < enough); runs++ {
		start := time.Now()
		s.Run(ctx, m, "", out, in...)
		least = min(least, time.Since(start).Seconds())
	}
	return least, errors.Join(s.Err(), s.Close(), w.Release())
}
