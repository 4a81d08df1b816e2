//go:build cgo

package ggml

import (
	"errors"
	"slices"
	"testing"

	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/settings"
)

// BenchmarkAnima is for profiles of the lowering: a block, and the decoder by each method.
func BenchmarkAnima(b *testing.B) {
	d := open(b)
	for _, c := range []struct {
		graph, side string
		method      safety.Method
	}{
		{"dit.block", "512", flash}, {"dit.block", "512", tiled}, {"vae.decoder.only", "128", direct3D}, {"vae.decoder.only", "128", gathered},
	} {
		b.Run(c.graph+"/"+c.method.String(), func(b *testing.B) {
			graphs, _ := planJob(b, d, settings.Txt2Img, "{prompt: A robot., model: anima, width: "+c.side+", height: "+c.side+"}")
			g := graphs[slices.IndexFunc(graphs, func(g *graph.Graph) bool { return g.Name == c.graph })]
			program, bench := must(withMethod{d, c.method}.Compile(b.Context(), g)), safety.Bench{Device: d}
			defer bench.Close()
			err := bench.Prepare(g, safety.Operands(g))
			for b.Loop() {
				err = errors.Join(err, bench.Run(b.Context(), program))
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
