package palette

import "slices"

const (
	// partners is how many neighbours of a pixel's nearest colour it may be mixed with.
	partners = 12
	// grainWeight is the cost of the grain that mixing adds, beside that of an error in the mean colour.
	grainWeight = 0.15
	cacheBits   = 19
)

// bayer holds the thresholds of ordered dithering, from 0 to 63.
var bayer = func() (m [8][8]uint8) {
	for y := range m {
		for x := range m[y] {
			for bit := range 3 {
				m[y][x] = m[y][x]<<2 | uint8((x^y)>>bit&1<<1|y>>bit&1)
			}
		}
	}
	return m
}()

// A Ditherer shows each colour as a fixed pattern of two from a palette. Unlike with
// error diffusion, a pixel depends only on its colour and place, so what stands still
// in a clip does not flicker. The palette's own colours stay flat.
type Ditherer struct {
	palette    Palette
	neighbours [][]int
	cache      []mix // by a hash of the colour
}

// A mix shows a colour by two indices into the palette.
type mix struct {
	colour      Colour
	known       bool
	dark, light uint8
	share       uint8 // of light, in 64ths
}

// NewDitherer returns a Ditherer, which is for one goroutine at a time.
func NewDitherer(p Palette) *Ditherer {
	d := &Ditherer{palette: p, cache: make([]mix, 1<<cacheBits)}
	order := make([]int, len(p))
	for i := range order {
		order[i] = i
	}
	for _, c := range p {
		slices.SortFunc(order, func(a, b int) int { return c.distance(p[a]) - c.distance(p[b]) })
		d.neighbours = append(d.neighbours, slices.Clone(order[1:min(1+partners, len(p))]))
	}
	return d
}

// Dither writes an index into the palette for each pixel of a picture whose rows have width pixels.
func (d *Ditherer) Dither(indices, rgb []byte, width int) {
	for y := range len(indices) / width {
		thresholds := &bayer[y%8]
		for x := range width {
			at := y*width + x
			c := Colour(rgb[3*at:])
			m := &d.cache[c.key()*0x9e3779b1>>(32-cacheBits)]
			if !m.known || m.colour != c {
				*m = d.mix(c)
			}
			index := m.dark
			if thresholds[x%8] < m.share {
				index = m.light
			}
			indices[at] = index
		}
	}
}

// mix pairs the colour nearest to c with the neighbour that best makes up the difference.
func (d *Ditherer) mix(c Colour) mix {
	near := d.palette.nearest(c)
	base := d.palette[near]
	far, share, saving := near, 0.0, 0.0
	for _, i := range d.neighbours[near] {
		along := float64(base.dot(c, d.palette[i]))
		if along <= 0 {
			continue
		}
		// A share t of the neighbour takes t*along off the squared error of the mean,
		// and adds a variance of t(1-t) times the squared distance, which is along/t.
		t := along / float64(base.distance(d.palette[i]))
		if s := t*along - grainWeight*(1-t)*along; s > saving {
			far, share, saving = i, t, s
		}
	}
	// In one order, the pattern does not jump where the other colour becomes the nearer.
	if far < near {
		near, far, share = far, near, 1-share
	}
	return mix{colour: c, known: true, dark: uint8(near), light: uint8(far), share: uint8(64*share + 0.5)}
}
