package critic

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/disintegration/imaging"
)

var (
	sheets   = flag.String("sheets", "", "a folder for a picture of each clip of known truth below its source")
	clipSeed = flag.Uint64("clip-seed", 1, "the seed of those clips")
)

const sceneWidth, sceneHeight, sceneFrames = 128, 72, 5

type rgb [3]float64

// A thing is a disc, a box or a diamond that moves in a straight line.
type thing struct {
	shape                int
	x, y, dx, dy, radius float64
	colour               rgb
	from, until          int // the frames that show it
}

// cover returns how much of a pixel the thing covers.
func (t thing) cover(x, y float64, frame int) float64 {
	x, y = math.Abs(x-t.x-t.dx*float64(frame)), math.Abs(y-t.y-t.dy*float64(frame))
	if frame < t.from || frame >= t.until || max(x, y) > 2*t.radius {
		return 0
	}
	return min(max(t.radius-[]float64{math.Hypot(x, y), max(x, y), (x + y) * 0.8}[t.shape]+0.5, 0), 1)
}

// A scene is a textured floor and wall with some things before them, in some light.
type scene struct {
	floor, wall, tint           rgb
	horizon, weave, weaveLevel  float64
	things                      []thing // the last is in front
	gamma, shade, shadeAt, haze float64
	noise                       float64
}

type dice struct{ *rand.Rand }

func (d dice) between(low, high float64) float64 { return low + (high-low)*d.Float64() }
func (d dice) sign() float64                     { return float64(2*d.IntN(2) - 1) }

// colour returns one that can be told from the others.
func (d dice) colour(others ...rgb) rgb {
	c := rgb{d.between(20, 235), d.between(20, 235), d.between(20, 235)}
	if slices.ContainsFunc(others, func(o rgb) bool { return math.Hypot(math.Hypot(o[0]-c[0], o[1]-c[1]), o[2]-c[2]) < 70 }) {
		return d.colour(others...)
	}
	return c
}

func (d dice) scene() scene {
	s := scene{horizon: d.between(15, 45), weave: d.between(0.5, 1.3), weaveLevel: d.between(0, 12), tint: rgb{1, 1, 1}, gamma: 1, noise: 2}
	for range 2 + d.IntN(5) {
		s.things = append(s.things, thing{shape: d.IntN(3), x: d.between(25, 103), y: d.between(18, 54), radius: d.between(4, 12), until: sceneFrames})
	}
	front, angle := &s.things[len(s.things)-1], d.between(0, 2*math.Pi)
	front.dx, front.dy = 4*math.Cos(angle), 2.5*math.Sin(angle)
	d.paint(&s)
	return s
}

func (d dice) paint(s *scene) {
	s.floor = d.colour()
	s.wall = d.colour(s.floor)
	used := []rgb{s.floor, s.wall}
	for i := range s.things {
		s.things[i].colour = d.colour(used...)
		used = append(used, s.things[i].colour)
	}
}

// restyled changes the colours or the light or both, and shifts the things by under a pixel, as a model would.
func (d dice) restyled(s scene) scene {
	s.things, s.noise = slices.Clone(s.things), d.between(1, 5)
	for i := range s.things {
		s.things[i].x += d.between(-0.7, 0.7)
		s.things[i].y += d.between(-0.7, 0.7)
	}
	change := d.IntN(3)
	if change != 0 {
		d.paint(&s)
		s.weave, s.weaveLevel = d.between(0.5, 1.3), d.between(0, 12)
	}
	if change != 1 {
		light := d.between(0.3, 1.2)
		s.tint = rgb{light * d.between(0.7, 1.1), light * d.between(0.7, 1.1), light * d.between(0.7, 1.1)}
		s.gamma, s.shade, s.shadeAt, s.haze = d.between(0.7, 1.4), d.between(0, 0.6), d.between(0, sceneWidth), d.between(0, 0.4)
	}
	return s
}

// faults are what can go wrong with the thing in front.
var faults = []struct {
	name  string
	apply func(dice, *thing)
}{
	{"moved sideways", func(d dice, t *thing) { t.x += d.sign() * sceneWidth / 10 }},
	{"moved up or down", func(d dice, t *thing) { t.y += d.sign() * sceneHeight / 10 }},
	{"vanished", func(d dice, t *thing) { t.until = d.IntN(sceneFrames) }},
	{"appeared late", func(d dice, t *thing) { t.from = 1 + d.IntN(2) }},
	{"moved late", func(_ dice, t *thing) { t.x, t.y = t.x-2*t.dx, t.y-2*t.dy }},
}

func (s scene) draw(d dice, frame int) *image.NRGBA {
	img := imaging.New(sceneWidth, sceneHeight, color.Black)
	var curve [300]float64
	for level := range curve {
		curve[level] = 255 * math.Pow(float64(level)/255, s.gamma)
	}
	for i := range sceneWidth * sceneHeight {
		x, y := float64(i%sceneWidth), float64(i/sceneWidth)
		pixel := s.wall
		if y > s.horizon {
			weave := s.weaveLevel * math.Sin(s.weave*(x+0.4*y))
			pixel = rgb{s.floor[0] + weave, s.floor[1] + weave, s.floor[2] + weave}
		}
		for _, t := range s.things {
			cover := t.cover(x, y, frame)
			for c := range pixel {
				pixel[c] += cover * (t.colour[c] - pixel[c])
			}
		}
		light := 1 - s.shade*min(max((x+y/2-s.shadeAt)/6, 0), 1)
		for c, level := range pixel {
			level = (curve[int(level)]*(1-s.haze)+200*s.haze)*light*s.tint[c] + s.noise*d.NormFloat64()
			img.Pix[4*i+c] = uint8(min(max(level, 0), 255))
		}
	}
	return img
}

// compressed adds a codec's artefacts.
func compressed(frame *image.NRGBA) *image.NRGBA {
	decoded, _ := jpeg.Decode(bytes.NewReader(encodeJPEG(frame)))
	return imaging.Clone(decoded)
}

// areaUnderCurve returns the chance that a faithful clip has a higher fidelity than one that strayed.
func areaUnderCurve(faithful, strayed []float64) float64 {
	var wins float64
	for _, good := range faithful {
		for _, bad := range strayed {
			if good > bad {
				wins++
			}
		}
	}
	return wins / float64(len(faithful)*len(strayed))
}

func flagged(values []float64) (n int) {
	for _, value := range values {
		if value < StrayedBelow {
			n++
		}
	}
	return n
}

func TestFidelityTellsAStrayObjectFromAChangeOfStyle(t *testing.T) {
	d, values := dice{rand.New(rand.NewPCG(*clipSeed, 0))}, map[string][]float64{}
	for n := range 200 {
		source := d.scene()
		clip, truth := d.restyled(source), "faithful"
		if fault := faults[n/2%len(faults)]; n%2 == 1 {
			truth = fault.name
			fault.apply(d, &clip.things[len(clip.things)-1])
		}
		f, request := Fidelity{Side: FineSide}, Request{}
		for i := range sceneFrames {
			request.Source, request.Frames = append(request.Source, source.draw(d, i)), append(request.Frames, compressed(clip.draw(d, i)))
			f.Add(request.Source[i], request.Frames[i])
		}
		values[truth] = append(values[truth], f.Value())
		if *sheets != "" {
			if err := imaging.Save(request.sheet(), filepath.Join(*sheets, fmt.Sprintf("%s %.3f %d.png", truth, f.Value(), n))); err != nil {
				t.Fatal(err)
			}
		}
	}
	faithful, strayed := values["faithful"], []float64{}
	for _, fault := range faults {
		strayed = append(strayed, values[fault.name]...)
		t.Logf("%s: area %.3f", fault.name, areaUnderCurve(faithful, values[fault.name]))
	}
	area := areaUnderCurve(faithful, strayed)
	t.Logf("area %.3f; flagged: %d of 100 that strayed, and %d of 100 faithful", area, flagged(strayed), flagged(faithful))
	if area <= 0.95 || flagged(strayed) < 90 || flagged(faithful) > 10 {
		t.Error("fidelity does not tell them apart")
	}
}

func TestADepthMapsSlopeIsNoOutline(t *testing.T) {
	depth, flat := imaging.New(64, 64, color.Black), imaging.New(64, 64, color.White)
	for i := range depth.Pix {
		depth.Pix[i] |= uint8(i / depth.Stride * 3)
	}
	box := func(ground *image.NRGBA, c color.Color, x int) *image.NRGBA {
		return imaging.Paste(ground, imaging.New(16, 16, c), image.Pt(x, 8))
	}
	for x, strays := range map[int]bool{20: false, 27: true} {
		f := Fidelity{Side: FineSide}
		f.Add(box(depth, color.White, 20), box(flat, color.NRGBA{R: 200, A: 255}, x))
		if f.Value() < StrayedBelow != strays {
			t.Errorf("a box at %d has a fidelity of %v", x, f.Value())
		}
	}
}
