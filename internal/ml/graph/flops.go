package graph

// FLOPs counts floating-point operations, two for each multiply and add. The kinds are
// kept apart because a device runs each at its own rate. Elementwise work is left out.
type FLOPs struct{ Linear, Attention, Conv float64 }

// FLOPs returns the operations of one run of g, by its operators' definitions. A device may find ways to do fewer.
func (g *Graph) FLOPs() (f FLOPs) {
	for _, node := range g.Nodes {
		results := float64(node.Shape.Len())
		switch op := node.Op.(type) {
		case Linear, LinearInt8:
			f.Linear += 2 * results * float64(node.Args[1].Shape.Last())
		case Conv3D:
			f.Conv += 2 * results * float64(node.Args[1].Shape[1:].Len())
		case Attention:
			keys := float64(node.Args[1].Shape[0])
			if op.Mask == Causal {
				keys -= float64(node.Shape[0]-1) / 2
			}
			f.Attention += 4 * results * keys
		case NeighborhoodAttention:
			f.Attention += 4 * results * float64(node.Shape[0]/op.Cells()*op.Rows.Size*op.Columns.Size)
		}
	}
	return f
}

// Plus returns the operations of both.
func (f FLOPs) Plus(other FLOPs) FLOPs {
	return FLOPs{f.Linear + other.Linear, f.Attention + other.Attention, f.Conv + other.Conv}
}

// Times returns the operations of so many runs.
func (f FLOPs) Times(runs float64) FLOPs {
	return FLOPs{runs * f.Linear, runs * f.Attention, runs * f.Conv}
}

// Total returns the operations of all kinds.
func (f FLOPs) Total() float64 { return f.Linear + f.Attention + f.Conv }
