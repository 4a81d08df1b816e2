package mot

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/mapped"
)

// modalityName is the vector that marks a token as an action.
const modalityName = "action_modality_embed"

// A domainLinear is DomainAwareLinear in diffusers: two tables, with a weight and a bias for each domain.
// A graph takes one domain's as inputs, so that it serves them all.
type domainLinear struct {
	name    string
	in, out int
}

func (c Config) actionIn() domainLinear  { return domainLinear{"action_proj_in", c.ActionDim, c.Dim} }
func (c Config) actionOut() domainLinear { return domainLinear{"action_proj_out", c.Dim, c.ActionDim} }

func (l domainLinear) addTo(layout nn.Layout, domains int) {
	layout[l.name+".fc.weight"] = tensor.Shape{domains, l.in * l.out}
	layout[l.name+".bias.weight"] = tensor.Shape{domains, l.out}
}

// inputs declares what read returns.
func (l domainLinear) inputs(g *graph.Graph) (weight, bias *graph.Value) {
	return g.Input("domain_weight", g.Precision, l.out, l.in), g.Input("domain_bias", tensor.F32, l.out)
}

// read returns a domain's weight [out, in] and bias.
func (l domainLinear) read(src weights.Source, domain int) (weight, bias tensor.Tensor, err error) {
	defer mapped.Guard(&err)()
	row := func(name string) ([]float32, error) {
		table, err := src.Tensor(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if domain < 0 || domain >= table.Shape[0] {
			return nil, fmt.Errorf("%s has %d domains, and none of number %d", name, table.Shape[0], domain)
		}
		return slices.Clone(table.Slice(domain, domain+1).Floats()), nil
	}
	w, err := row(l.name + ".fc.weight")
	if err != nil {
		return weight, bias, err
	}
	b, err := row(l.name + ".bias.weight")
	if err != nil {
		return weight, bias, err
	}
	return tensor.Of(w, l.in, l.out).Transposed(1), tensor.Of(b, l.out), nil
}
