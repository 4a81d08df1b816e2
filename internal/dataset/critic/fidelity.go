package critic

import (
	"image"
	"math"
	"slices"

	"cosmos/internal/video/resize"
)

// Strayed flags a restyled clip whose fidelity is below [StrayedBelow].
const (
	Strayed      = "strayed"
	StrayedBelow = 0.5
)

// The longer side at which frames are compared. A blur control keeps only coarse outlines.
const (
	FineSide   = 128
	CoarseSide = 64
)

const (
	// An outline of the source counts half at this share of the strength of its frame's strongest, or at faintOutline levels a pixel.
	salientShare = 0.25
	faintOutline = 1.5
	// Within a texture, which a restyle may change, it takes this many times the texture's energy, but no more than strongShare.
	overTexture = 6
	strongShare = 0.5
	// In the clip, a far weaker one shows that it is still there. This allows for night, fog and shadow.
	visibleShare = 0.01
	noiseOutline = 0.3

	// An outline within 24 degrees of the source's is kept in full. One across it counts against the clip, up to a point.
	leniency, worstAgreement = 1.5, -0.3

	windowsAcross = 8   // a window's side is this part of the frame's longer one
	windowCredit  = 1   // each window starts with a kept outline as long as its side and this thick, so that a few pixels cannot fail it
	worstFrames   = 0.1 // the share of the frames that decide
)

// A Fidelity measures how well a restyled clip keeps the outlines of its source, from 0 to 1.
//
// An outline is kept if the clip has one in the same place and direction, whatever the colours on its sides.
// Outlines that only the clip has cost nothing, since a restyle may add texture. One lost object spoils
// a clip's labels however much else is right, so the result is that of the worst window in the worst frames.
type Fidelity struct {
	Side   int
	Lines  bool // the source is an edge map, which draws each outline as a white line
	frames []float64
}

// Add compares a frame of the clip with the source's, which has the same shape.
func (f *Fidelity) Add(source, clip *image.NRGBA) {
	source = resize.Within(source, f.Side, f.Side)
	w, h := source.Rect.Dx(), source.Rect.Dy()
	want, got := outlinesOf(source), outlinesOf(resize.Scale(clip, w, h, resize.Bilinear))
	if f.Lines {
		want = linesOf(source)
	}
	least, strong := want.threshold(salientShare, faintOutline), want.threshold(strongShare, faintOutline)
	visible, texture := got.threshold(visibleShare, noiseOutline), want.texture()

	weights, kept := newPlane(w, h), newPlane(w, h)
	for i := range weights.values {
		x, y := want.x.values[i], want.y.values[i]
		if directed := x*x + y*y; directed > 0 {
			salient := min(max(overTexture*texture.values[i], least), strong)
			weights.values[i] = directed / (directed + salient*salient)
			// This is the cosine of twice the angle between the outlines, and falls to 0 as the clip's fades.
			agreement := (x*got.x.values[i] + y*got.y.values[i]) * want.energy.values[i] / (directed * (got.energy.values[i] + visible))
			kept.values[i] = weights.values[i] * min(max(leniency*agreement, worstAgreement), 1)
		}
	}
	radius := max(max(w, h)/windowsAcross/2, 1)
	weights, kept = weights.blurred(radius), kept.blurred(radius)
	credit, worst := windowCredit/float32(2*radius+1), float32(1)
	for i, weight := range weights.values {
		// Only whole windows count. In one that the border cuts, a few pixels of a thing that is leaving would decide.
		if x, y := i%w, i/w; min(x, w-1-x) >= min(radius, (w-1)/2) && min(y, h-1-y) >= min(radius, (h-1)/2) {
			worst = min(worst, (kept.values[i]+credit)/(weight+credit))
		}
	}
	f.frames = append(f.frames, float64(max(worst, 0)))
}

// Value returns the fidelity of the frames so far, of which there must be one, to three decimal places.
func (f *Fidelity) Value() float64 {
	worst := slices.Sorted(slices.Values(f.frames))[:int(math.Ceil(worstFrames*float64(len(f.frames))))]
	var sum float64
	for _, value := range worst {
		sum += value
	}
	return math.Round(1000*sum/float64(len(worst))) / 1000
}

// outlines is a frame's structure tensor, summed over its colours (Di Zenzo, 1986). energy is the squared
// gradient. x and y are a vector at twice the gradient's angle, so that a dark-to-light outline equals its opposite.
type outlines struct{ energy, x, y plane }

func outlinesOf(frame *image.NRGBA) outlines {
	const shading = 3 // A gradient counts as far as it passes the mean within this radius, which is shading or a slope in depth.
	w, h := frame.Rect.Dx(), frame.Rect.Dy()
	o, levels := outlines{newPlane(w, h), newPlane(w, h), newPlane(w, h)}, newPlane(w, h)
	for channel := range 3 {
		for i := range levels.values {
			levels.values[i] = float32(frame.Pix[4*i+channel])
		}
		dx, dy := levels.blurred(1).gradient()
		slopeX, slopeY := dx.blurred(shading), dy.blurred(shading)
		for i := range levels.values {
			x, y := dx.values[i], dy.values[i]
			steepness, slope := x*x+y*y, slopeX.values[i]*slopeX.values[i]+slopeY.values[i]*slopeY.values[i]
			if steepness <= slope {
				continue
			}
			excess := 1 - float32(math.Sqrt(float64(slope/steepness)))
			x, y = excess*x, excess*y
			o.energy.values[i] += x*x + y*y
			o.x.values[i] += x*x - y*y
			o.y.values[i] += 2 * x * y
		}
	}
	return o
}

// linesOf finds the middle of each bright line, where the levels bend down most across it.
func linesOf(frame *image.NRGBA) outlines {
	w, h := frame.Rect.Dx(), frame.Rect.Dy()
	o, levels := outlines{newPlane(w, h), newPlane(w, h), newPlane(w, h)}, newPlane(w, h)
	for i := range levels.values {
		levels.values[i] = float32(frame.Pix[4*i+1])
	}
	dx, dy := levels.blurred(1).gradient()
	dxx, dxy := dx.gradient()
	_, dyy := dy.gradient()
	for i := range levels.values {
		if dxx.values[i]+dyy.values[i] < 0 {
			x, y := dyy.values[i]-dxx.values[i], -2*dxy.values[i]
			bend := float32(math.Hypot(float64(x), float64(y)))
			o.energy.values[i], o.x.values[i], o.y.values[i] = bend*bend, bend*x, bend*y
		}
	}
	return o
}

// threshold returns the energy of an outline that has a share of the strength of the strongest, or the least strength.
func (o outlines) threshold(share, least float32) float32 {
	return max(share*share*slices.Max(o.energy.values), least*least)
}

// texture returns the energy of the outlines that fill a whole region, as those of a carpet do and a thing's own do not.
// It is a morphological opening of their local mean.
func (o outlines) texture() plane {
	const grain, region = 2, 6 // radii
	least := o.energy.blurred(grain).across(region, slices.Min).across(region, slices.Min)
	return least.across(region+grain, slices.Max).across(region+grain, slices.Max)
}

// A plane has a number for each pixel.
type plane struct {
	w, h   int
	values []float32
}

func newPlane(w, h int) plane { return plane{w, h, make([]float32, w*h)} }

// gradient takes central differences, and at the border one-sided ones.
func (p plane) gradient() (dx, dy plane) {
	dx, dy = newPlane(p.w, p.h), newPlane(p.w, p.h)
	for y := range p.h {
		up, down := max(y-1, 0), min(y+1, p.h-1)
		for x := range p.w {
			left, right := max(x-1, 0), min(x+1, p.w-1)
			dx.values[y*p.w+x] = (p.values[y*p.w+right] - p.values[y*p.w+left]) / float32(max(right-left, 1))
			dy.values[y*p.w+x] = (p.values[down*p.w+x] - p.values[up*p.w+x]) / float32(max(down-up, 1))
		}
	}
	return dx, dy
}

// blurred returns the mean of the square around each pixel, as far as that lies in the plane.
func (p plane) blurred(radius int) plane { return p.blurredAcross(radius).blurredAcross(radius) }

// blurredAcross blurs the rows, and returns them as columns.
func (p plane) blurredAcross(radius int) plane {
	out, sums := newPlane(p.h, p.w), make([]float64, p.w+1)
	for y := range p.h {
		for x, value := range p.values[y*p.w:][:p.w] {
			sums[x+1] = sums[x] + float64(value)
		}
		for x := range p.w {
			from, to := max(x-radius, 0), min(x+radius+1, p.w)
			out.values[x*p.h+y] = float32(sums[to]-sums[from]) / float32(to-from)
		}
	}
	return out
}

// across picks from the stretch of its row around each pixel, and returns the rows as columns.
func (p plane) across(radius int, pick func([]float32) float32) plane {
	out := newPlane(p.h, p.w)
	for y := range p.h {
		for x := range p.w {
			out.values[x*p.h+y] = pick(p.values[y*p.w:][max(x-radius, 0):min(x+radius+1, p.w)])
		}
	}
	return out
}
