// Package palette reduces a clip to 256 colours that all its frames share.
package palette

import (
	"cmp"
	"slices"
	"sort"
)

// Size is the most colours that a palette has.
const Size = 256

// A Colour is red, green and blue.
type Colour [3]uint8

func (c Colour) key() uint32 { return uint32(c[0])<<16 | uint32(c[1])<<8 | uint32(c[2]) }
func (c Colour) sum() int    { return int(c[0]) + int(c[1]) + int(c[2]) }

// dot is the scalar product of a - c and b - c.
func (c Colour) dot(a, b Colour) int {
	return (int(a[0])-int(c[0]))*(int(b[0])-int(c[0])) +
		(int(a[1])-int(c[1]))*(int(b[1])-int(c[1])) +
		(int(a[2])-int(c[2]))*(int(b[2])-int(c[2]))
}

// distance is the square of the Euclidean one.
func (c Colour) distance(to Colour) int { return c.dot(to, to) }

// A Palette is distinct colours, from dark to light.
type Palette []Colour

// nearest returns the index of the colour nearest to c.
func (p Palette) nearest(c Colour) int {
	sum := c.sum()
	start := min(sort.Search(len(p), func(i int) bool { return p[i].sum() >= sum }), len(p)-1)
	best, least := start, c.distance(p[start])
	for _, step := range [2]int{-1, 1} {
		for i := start + step; i >= 0 && i < len(p); i += step {
			// Colours whose sums differ by d are at a distance of d²/3 or more.
			if d := p[i].sum() - sum; d*d >= 3*least {
				break
			}
			if d := c.distance(p[i]); d < least {
				best, least = i, d
			}
		}
	}
	return best
}

// Fit returns a palette with a small squared error on the sample, which must not be
// empty. A sample of [Size] colours or fewer keeps them exactly.
//
// It splits the colours into boxes by their variance (Wu, Graphics Gems II), then
// improves the boxes' means by k-means.
func Fit(sample []Colour) Palette {
	const rounds = 10
	points := count(sample)
	boxes := []box{newBox(points)}
	for len(boxes) < min(Size, len(points)) {
		best := 0
		for i, b := range boxes {
			if b.gain > boxes[best].gain {
				best = i
			}
		}
		low, high := boxes[best].split()
		boxes[best] = low
		boxes = append(boxes, high)
	}
	clusters := make([]cluster, len(boxes))
	for i, b := range boxes {
		clusters[i] = b.all
	}
	p := means(clusters)
	for range rounds {
		clear(clusters)
		for _, pt := range points {
			clusters[p.nearest(pt.colour)].add(pt.cluster())
		}
		p = means(clusters)
	}
	return p
}

// A point is a colour and how often it occurs.
type point struct {
	colour Colour
	count  int
}

func count(sample []Colour) []point {
	var points []point
	for _, c := range slices.SortedFunc(slices.Values(sample), func(a, b Colour) int { return cmp.Compare(a.key(), b.key()) }) {
		if len(points) == 0 || points[len(points)-1].colour != c {
			points = append(points, point{colour: c})
		}
		points[len(points)-1].count++
	}
	return points
}

// A cluster is the sums of some pixels' red, green and blue, and then their number.
type cluster [4]int

func (p point) cluster() cluster {
	return cluster{p.count * int(p.colour[0]), p.count * int(p.colour[1]), p.count * int(p.colour[2]), p.count}
}

func (c *cluster) add(other cluster) {
	for i := range c {
		c[i] += other[i]
	}
}

func means(clusters []cluster) Palette {
	var p Palette
	for _, c := range clusters {
		if n := c[3]; n > 0 {
			p = append(p, Colour{uint8((c[0] + n/2) / n), uint8((c[1] + n/2) / n), uint8((c[2] + n/2) / n)})
		}
	}
	slices.SortFunc(p, func(a, b Colour) int { return cmp.Or(a.sum()-b.sum(), cmp.Compare(a.key(), b.key())) })
	return slices.Compact(p)
}

// A box is some points and the best cut through them.
type box struct {
	points  []point
	all     cluster
	channel int
	level   uint8   // the highest on the low side of the cut
	gain    float64 // by how much the cut lowers the squared error; 0 for a single point
}

func newBox(points []point) box {
	b := box{points: points}
	var levels [3][256]cluster
	for _, p := range points {
		b.all.add(p.cluster())
		for channel, level := range p.colour {
			levels[channel][level].add(p.cluster())
		}
	}
	for channel := range levels {
		var low cluster
		for level, c := range levels[channel] {
			low.add(c)
			if c[3] == 0 || low[3] == b.all[3] {
				continue
			}
			if gain := cutGain(low, b.all); gain > b.gain {
				b.channel, b.level, b.gain = channel, uint8(level), gain
			}
		}
	}
	return b
}

// cutGain is the squared error that is saved by giving low, and the rest of all, a mean each.
func cutGain(low, all cluster) float64 {
	n, m := float64(low[3]), float64(all[3]-low[3])
	var distance float64
	for i := range 3 {
		d := float64(low[i])/n - float64(all[i]-low[i])/m
		distance += d * d
	}
	return distance * n * m / (n + m)
}

func (b box) split() (low, high box) {
	n := 0
	for i, p := range b.points {
		if p.colour[b.channel] <= b.level {
			b.points[i], b.points[n] = b.points[n], p
			n++
		}
	}
	return newBox(b.points[:n]), newBox(b.points[n:])
}
