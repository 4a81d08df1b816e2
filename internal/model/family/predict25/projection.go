package predict25

import (
	"context"
	"fmt"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/dit"
	"cosmos/internal/model/weights"
)

// standardise gives each row a mean of 0 and an unbiased deviation of 1.
func standardise(states tensor.Tensor) {
	for i := range states.Shape[0] {
		row := states.Slice(i, i+1).Floats()
		var mean, squares float64
		for _, x := range row {
			mean += float64(x)
		}
		mean /= float64(len(row))
		for _, x := range row {
			squares += (float64(x) - mean) * (float64(x) - mean)
		}
		scale := 1 / (math.Sqrt(squares/float64(len(row)-1)) + 1e-8)
		for j, x := range row {
			row[j] = float32((float64(x) - mean) * scale)
		}
	}
}

// A projection is crossattn_proj in diffusers: GELU(W·[x₁ … xₙ] + b), for the states of all the layers side by side.
// That is GELU(W₁·x₁ + … + Wₙ·xₙ + b), where Wᵢ is a layer's columns of W, so no layer's states need to be kept.
type projection struct {
	*nn.Weights     // the transformer's, on the text encoder's device
	layers, in, out int
}

// graph gives one term of the sum.
func (p projection) graph(tokens int) *graph.Graph {
	g := graph.New(fmt.Sprint("predict25.projection.", tokens), p.Precision)
	g.Output(nn.NewLinear(g.Scope(), p.in, p.out).ForwardF32(g.Input("states", tensor.F32, tokens, p.in)))
	return g
}

func termPrefix(layer int) string { return fmt.Sprint(layer, ".") }

// columns is the checkpoint with each Wᵢ as a tensor of its own.
type columns struct {
	weights.Source
	whole tensor.Tensor
	width int
}

func (c columns) Tensor(name string) (tensor.Tensor, error) {
	var layer int
	if _, err := fmt.Sscanf(name, "%d.weight", &layer); err != nil {
		return tensor.Tensor{}, weights.ErrMissing
	}
	part := tensor.New(c.whole.DType, c.whole.Shape[0], c.width)
	part.Scales, part.Group = c.whole.Scales, c.whole.Group
	for row := range part.Shape[0] {
		copy(part.Slice(row, row+1).Data, c.whole.Slice(row, row+1).Data[part.DType.Bytes(layer*c.width):])
	}
	return part, nil
}

// A projectionSession passes the columns through the device, a layer's at a time.
type projectionSession struct {
	*nn.Session
	projection projection
	bias       []float32
	terms      map[int]term // by the number of tokens
}

type term struct {
	module  nn.Module
	in, out []nn.Array
}

// open returns a session, which the caller must close.
func (p projection) open() (*projectionSession, error) {
	weight, err := p.Source.Tensor(dit.ProjectionWeight)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dit.ProjectionWeight, err)
	}
	if p.in%max(weight.DType.Block(), weight.Group) != 0 { // the columns of two layers share a block
		weight = weight.To(p.Precision)
	}
	bias, err := p.Source.Tensor(dit.ProjectionBias)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dit.ProjectionBias, err)
	}
	w := &nn.Weights{Source: columns{p.Source, weight, p.in}, Device: p.Device, Precision: p.Precision}
	if err := w.Stream(p.layers, p.layers, termPrefix); err != nil {
		return nil, err
	}
	return &projectionSession{Session: nn.NewSession(w), projection: p, bias: bias.To(tensor.F32).Floats(), terms: map[int]term{}}, nil
}

// add adds a layer's term to a sum [tokens, out].
func (s *projectionSession) add(ctx context.Context, sum tensor.Tensor, layer int, states tensor.Tensor) error {
	tokens := states.Shape[0]
	t, ok := s.terms[tokens]
	if !ok {
		g := s.projection.graph(tokens)
		t = term{s.Compile(ctx, g), s.Zeros(g.Inputs...), s.Zeros(g.Outputs...)}
		s.terms[tokens] = t
	}
	s.Write(t.in[0], states)
	s.Run(ctx, t.module, termPrefix(layer), t.out, t.in...)
	product, err := s.Download(t.out[0])
	if err != nil {
		return err
	}
	total := sum.Floats()
	for i, x := range product.Floats() {
		total[i] += x
	}
	return nil
}

// finish applies the bias and GELU to a whole sum.
func (s *projectionSession) finish(sum tensor.Tensor) {
	total := sum.Floats()
	for i := range total {
		x := float64(total[i] + s.bias[i%len(s.bias)])
		total[i] = float32(x / 2 * (1 + math.Erf(x/math.Sqrt2)))
	}
}
