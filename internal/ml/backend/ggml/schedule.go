//go:build cgo

package ggml

import (
	"slices"

	"cosmos/internal/ml/graph"
)

// A store puts an output or an update in the caller's memory.
type store struct {
	value  *graph.Value
	to     array
	copies []*op
}

// copiesFor returns the ops that write a store's tiles.
func (l *lowering) copiesFor(s store, all []store) (copies []*op) {
	l.node = s.value
	overwritten := func(v view) bool {
		return v.block.given && slices.ContainsFunc(all, func(other store) bool { return other.writes(v.block) })
	}
	value := l.values[s.value]
	for _, elements := range l.byElements(1).cut(value, s.to) {
		from := elements.from
		for _, dst := range s.to.rows(elements, 1).pieces {
			src := l.stored(value, span{from, dst.len()}, 1).as(dst.len())
			if overwritten(src) {
				src = l.converted(src, src.format)
			}
			switch dst.format {
			case src.format:
				l.copy(dst, src)
			case f32:
				l.copy(dst, l.widen(src))
			default:
				l.narrowInto(dst, l.widen(src))
			}
			copies, from = append(copies, dst.block.writers[len(dst.block.writers)-1]), from+dst.len()
		}
	}
	return copies
}

func (s store) writes(b *block) bool {
	return slices.ContainsFunc(s.to.pieces, func(v view) bool { return v.block == b })
}

// schedule orders the ops that the stores need, depth first. So a tile goes through as many operators
// as it can before the next is begun, and a value such as an MLP's hidden layer is never whole.
func (l *lowering) schedule(stores []store) (order []*op) {
	made := map[*block]bool{}
	var run func(*op)
	need := func(b *block) {
		if !b.given && !made[b] {
			made[b] = true
			for _, o := range b.writers {
				run(o)
			}
		}
	}
	run = func(o *op) {
		for _, v := range o.in {
			need(v.block)
		}
		order = append(order, o)
	}

	for _, s := range stores {
		// What reads an input comes before its update. Finishing that whole node frees the copies that it has made.
		finished := map[*graph.Value]bool{s.value: true}
		for _, dst := range s.to.pieces {
			for _, reader := range l.readers[dst.block] {
				if !finished[reader.node] {
					finished[reader.node] = true
					for _, piece := range l.values[reader.node].pieces {
						need(piece.block)
					}
				}
				need(reader.out.block)
			}
		}
		for _, o := range s.copies {
			run(o)
		}
	}
	return order
}

// place gives each intermediate block the lowest free address in the scratch memory, from its first op to its
// last. That memory is allocated in extents of the largest size, so no block may cross from one to the next.
func place(ops []*op, largest int64) (constants []*block, bytes int64) {
	last := map[*block]int{}
	for i, o := range ops {
		for _, b := range o.blocks() {
			if _, known := last[b]; !known && b.data != nil {
				constants = append(constants, b)
			}
			last[b] = i
		}
	}

	var live []*block // by address
	address := func(b *block) int64 { return int64(b.index)*largest + b.offset }
	take := func(b *block) {
		at, i := int64(0), 0
		for ; ; i++ {
			if at%largest+b.bytes > largest {
				at += largest - at%largest
			}
			if i == len(live) || at+b.bytes <= address(live[i]) {
				break
			}
			at = max(at, address(live[i])+aligned(live[i].bytes))
		}
		b.index, b.offset = int(at/largest), at%largest
		live, bytes = slices.Insert(live, i, b), max(bytes, at+aligned(b.bytes))
	}
	for _, b := range constants { // which are all uploaded before the first op
		take(b)
	}
	for i, o := range ops {
		if b := o.out.block; !b.given && b.writers[0] == o {
			take(b)
		}
		for _, b := range o.blocks() {
			if last[b] == i {
				live = slices.DeleteFunc(live, func(other *block) bool { return other == b })
			}
		}
	}
	return constants, bytes
}

// blocks returns the intermediate ones that an op reads or writes.
func (o *op) blocks() (list []*block) {
	for _, v := range append([]view{o.out}, o.in...) {
		if !v.block.given {
			list = append(list, v.block)
		}
	}
	return list
}
