package graph

// An Op is one of the operators below: all that a device has to implement.
// Each comment lists the operands in order; "?" marks an optional one.
type Op interface{ op() }

type (
	// Linear is x·wᵀ + bias, for x [..., in], w [out, in] and bias? [out]. With a stack of weights
	// [n, out, in] it is n products at once: x is [1 or n, rows, in], and there is no bias.
	Linear struct{}

	// LinearInt8 is Linear in 8 bits, for x, levels [out, in] in int8, scales [out] and bias?, or for stacks of levels and scales.
	// Each row of x goes through [tensor.Rotate] and [tensor.QuantizeRow], as the weight's rows have. The levels' products add up
	// exactly, and the result is sum · x's scale · the weight's scale + bias. It is the one operator that a device may lack.
	LinearInt8 struct{ Group int }

	// Conv3D convolves x [t, h, w, in] with w [out, in, kt, kh, kw] and adds bias? [out].
	// Pad counts the zeros before and after each axis.
	Conv3D struct {
		Stride [3]int
		Pad    [3][2]int
	}

	// Attention is softmax(Scale·q·kᵀ + bias)·v for each head, with q [queries, heads, dim],
	// k and v [keys, groups, dim] and a finite bias? [heads or 1, queries or 1, keys].
	// Each group of consecutive heads shares its keys and values. With a Mask there is no bias.
	// A device must not hold the whole score matrix.
	Attention struct {
		Scale float32
		Mask  Mask
	}

	// NeighborhoodAttention is Attention among the tokens of a clip, with q, k and v [frames·rows·columns, heads, dim].
	// A query sees the keys of every frame that lie in its window on both axes (Hassani et al. 2025, as in NATTEN).
	// A device must hold no mask: see [NeighborhoodAttention.Tiling].
	NeighborhoodAttention struct {
		Scale         float32
		Rows, Columns Window
	}

	// LayerNormModulate is layernorm(x)·(1 + scale) + shift, for x [frames, patches, dim],
	// shift [frames, dim] and scale [frames, dim].
	LayerNormModulate struct{ Eps float32 }

	// RMSNorm is x / sqrt(mean(x²) + Eps) · gain, for x [..., dim] and gain [dim].
	RMSNorm struct{ Eps float32 }

	// RoPE turns the pairs (i, i + dim/2) of x [tokens, heads, dim] by the angles
	// whose cos and sin [tokens, dim/2] follow.
	RoPE struct{}

	// Activation applies a function to each element of x.
	Activation uint8

	// Add is x + y, for operands of one shape. If y's first extent is 1, it is repeated along that axis.
	Add struct{}

	// Mul is x·y, element by element, for operands of one shape.
	Mul struct{}

	// AddGated is x + gate·y, for x [frames, patches, dim], gate [frames, dim] and y like x.
	AddGated struct{}

	// Cast copies x in the result's format.
	Cast struct{}

	// Reshape is x under another shape. It shares x's memory, so no kernel runs for it.
	Reshape struct{}

	// Part is x at an index of its first axis. Like Reshape, it shares x's memory.
	Part struct{ Index int }

	// Slice copies x from index From of an axis, as far as the result reaches.
	Slice struct{ Axis, From int }

	// Concat joins its operands along the first axis.
	Concat struct{}

	// Transpose swaps an axis of x with the next one.
	Transpose struct{ Axis int }

	// Upsample2x repeats each pixel of x [t, h, w, c] in a 2x2 square.
	Upsample2x struct{}
)

// The activation functions.
const (
	ReLU Activation = iota
	SiLU
	GELU     // the erf form
	ReLU2    // the square of ReLU
	GELUTanh // x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2
)

// A Mask hides some keys from the queries of an [Attention]. Hidden keys and values must still be finite.
type Mask uint8

const (
	// Unmasked hides nothing.
	Unmasked Mask = iota
	// Causal hides the keys that follow a query's own. The queries belong to the last keys, so any others are a prefix.
	Causal
	// Padded hides all but the first keys. A fourth operand, count [1], gives their number, from 1 to all of them.
	Padded
)

func (Linear) op()                {}
func (LinearInt8) op()            {}
func (Conv3D) op()                {}
func (Attention) op()             {}
func (NeighborhoodAttention) op() {}
func (LayerNormModulate) op()     {}
func (RMSNorm) op()               {}
func (RoPE) op()                  {}
func (Activation) op()            {}
func (Add) op()                   {}
func (Mul) op()                   {}
func (AddGated) op()              {}
func (Cast) op()                  {}
func (Reshape) op()               {}
func (Part) op()                  {}
func (Slice) op()                 {}
func (Concat) op()                {}
func (Transpose) op()             {}
func (Upsample2x) op()            {}
