// Package onnx writes graphs as ONNX models, for TensorRT to build.
//
// A model is strongly typed and statically shaped, and holds no weights: like the graph's
// parameters, they are inputs. The same graph always gives the same bytes.
package onnx

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
)

// A Model computes a graph, or a stretch of one.
type Model struct {
	Proto           []byte // a ModelProto
	Inputs, Outputs []Port
}

// A Port is a tensor that a model reads or writes. Its name is the same in all the models of a graph.
type Port struct {
	Name  string
	Value *graph.Value
	// Replaces is set on an output whose place is that of one of the model's own inputs.
	// ONNX computes nothing in place, so the caller must copy it there afterwards.
	Replaces bool
}

// Limits bound the memory that models need.
type Limits struct {
	// Scores is the number in one tile of unfused attention, and that of the weights in one piece of a stack.
	Scores int
	// Replaced is the size in bytes of the updates after which a model ends, at its next sum, where a
	// residual block does and few values are alive. In a single model, all the VAE's caches would exist twice.
	Replaced int64
}

// Standard suits a card of 12 GB.
var Standard = Limits{Scores: 1 << 26, Replaced: 512 << 20}

// Export returns the models that compute g when they are run in order. Most graphs need one.
func (l Limits) Export(g *graph.Graph) ([]Model, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	names := nameValues(g)
	var models []Model
	for rest := g.Nodes; len(rest) > 0; {
		n := l.stretch(g, rest)
		m := ports(g, names, rest[:n], rest[n:])
		if len(m.Outputs) > 0 {
			m.Proto = l.translate(g.Name, m, rest[:n])
			models = append(models, m)
		}
		rest = rest[n:]
	}
	return models, nil
}

// stretch returns how many of the nodes go into the next model.
func (l Limits) stretch(g *graph.Graph, nodes []*graph.Value) int {
	var replaced int64
	for i, node := range nodes {
		if _, ok := updateOf(g, node); ok {
			replaced += node.Bytes()
		}
		if _, ok := node.Op.(graph.Add); ok && replaced >= l.Replaced {
			return i + 1
		}
	}
	return len(nodes)
}

// ports finds what some nodes read from outside, and what of theirs is wanted by the caller or by later nodes.
func ports(g *graph.Graph, names map[*graph.Value]string, nodes, later []*graph.Value) (m Model) {
	read, wanted := operands(nodes), operands(later)
	for _, v := range slices.Concat(g.Inputs, g.Params, g.Nodes) {
		if read[v] && !slices.Contains(nodes, v) {
			m.Inputs = append(m.Inputs, Port{Name: names[v], Value: v})
		}
	}
	for _, node := range nodes {
		if i := slices.IndexFunc(g.Outputs, func(out *graph.Value) bool { return out.Storage() == node }); i >= 0 {
			m.Outputs = append(m.Outputs, Port{Name: names[node], Value: g.Outputs[i]})
		} else if u, ok := updateOf(g, node); ok {
			m.Outputs = append(m.Outputs, Port{Name: names[node], Value: u.Value, Replaces: read[u.Input]})
		} else if wanted[node] {
			m.Outputs = append(m.Outputs, Port{Name: names[node], Value: node})
		}
	}
	return m
}

// operands returns the values whose memory the nodes read.
func operands(nodes []*graph.Value) map[*graph.Value]bool {
	read := map[*graph.Value]bool{}
	for _, node := range nodes {
		for _, arg := range node.Args {
			read[arg.Storage()] = read[arg.Storage()] || node.Storage() == node
		}
	}
	return read
}

func updateOf(g *graph.Graph, node *graph.Value) (graph.Update, bool) {
	for _, u := range g.Updates {
		if u.Value.Storage() == node {
			return u, true
		}
	}
	return graph.Update{}, false
}

// nameValues gives a name of its own to each value that may become a port.
func nameValues(g *graph.Graph) map[*graph.Value]string {
	names, uses := map[*graph.Value]string{}, map[string]int{}
	give := func(v *graph.Value, name string) {
		uses[name]++
		if uses[name] > 1 {
			name = fmt.Sprint(name, "_", uses[name])
		}
		names[v.Storage()] = name
	}
	for i, node := range g.Nodes {
		names[node] = fmt.Sprint("node_", i)
	}
	for _, v := range slices.Concat(g.Inputs, g.Params) {
		give(v, v.Name)
	}
	for _, v := range g.Outputs {
		give(v, "output")
	}
	for _, u := range g.Updates {
		give(u.Value, names[u.Input]+".next")
	}
	return names
}
