package dit

import (
	"context"
	"slices"

	"cosmos/internal/ml/nn"
)

// A sharedPrefix is the tokens after the first block's self-attention.
// The text enters only after that, so the two passes of guidance can share it.
type sharedPrefix struct {
	module   nn.Module
	tokens   []nn.Array
	computed bool // for the present input
}

// Share makes consecutive passes on one input share that prefix. It comes before Text. That takes a
// second array of tokens and two more programs, so a device with fixed shapes, which is short of both, declines.
func (p *Session) Share(ctx context.Context) {
	if p.folds {
		module := p.s.Compile(ctx, p.beforeText())
		p.shared = &sharedPrefix{module: module, tokens: p.s.Zeros(module.Graph.Outputs...)}
	}
}

// firstBlock leaves the tokens as they are after that block.
func (p *Session) firstBlock(ctx context.Context, text Text) {
	o := p.shared
	if o == nil {
		p.s.Run(ctx, p.embed, "", p.embedded, p.in...)
		p.runBlock(ctx, 0, text)
		return
	}
	if !o.computed {
		o.computed = true
		p.s.Run(ctx, p.embed, "", p.embedded, p.in...)
		p.s.Run(ctx, o.module, blockPrefix(0), o.tokens, slices.Concat([]nn.Array{p.embedded[0], p.modulation(0)}, p.rope)...)
	}
	p.s.Run(ctx, text.fromText, blockPrefix(0), p.embedded[:1], slices.Concat([]nn.Array{o.tokens[0], p.modulation(0)}, text.keysValues[0], text.bias)...)
}
