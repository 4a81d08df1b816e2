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

	"cosmos/internal/job/control"
	"cosmos/internal/sys/chat"
)

var (
	sheets      = flag.String("sheets", "", "a folder for a picture of each clip of known truth below its source")
	allControls = flag.Bool("all-controls", false, "also compare those clips with each kind of control")
	clipSeed    = flag.Uint64("clip-seed", 1, "the seed of those clips")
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
	decoded, _ := jpeg.Decode(bytes.NewReader(chat.JPEGs(frame)[0]))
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

// segments draws a scene as a segmentation does: in flat colours of its own, with no texture or noise.
func (s scene) segments(d dice) scene {
	s.things, s.weaveLevel, s.noise = slices.Clone(s.things), 0, 0
	d.paint(&s)
	return s
}

// depth draws nearer things brighter.
func (s scene) depth() scene {
	s.things, s.weaveLevel, s.noise, s.wall, s.floor = slices.Clone(s.things), 0, 0, rgb{}, rgb{40, 40, 40}
	for i := range s.things {
		level := 100 + 25*float64(i)
		s.things[i].colour = rgb{level, level, level}
	}
	return s
}

func TestFidelityTellsAStrayObjectFromAChangeOfStyle(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	structures := []struct {
		name string
		side int
		draw func(source scene, d dice, frame int) *image.NRGBA
	}{
		{"source", FineSide, scene.draw},
		{"blur", CoarseSide, scene.draw},
		{"depth", FineSide, func(s scene, d dice, frame int) *image.NRGBA { return s.depth().draw(d, frame) }},
		{"seg", FineSide, func(s scene, d dice, frame int) *image.NRGBA { return s.segments(d).draw(d, frame) }},
		{"edge", FineSide, func(s scene, d dice, frame int) *image.NRGBA {
			s.weaveLevel, s.noise = 0, 0 // a clip would have to keep a weave that its edges showed
			large := imaging.Resize(s.draw(d, frame), 3*sceneWidth, 0, imaging.CatmullRom)
			return control.Edges(large, control.Presets["very_low"])
		}},
	}
	for _, structure := range structures {
		t.Run(structure.name, func(t *testing.T) {
			if structure.name != "source" && !*allControls {
				t.Skip("-all-controls runs it")
			}
			d, values := dice{rand.New(rand.NewPCG(*clipSeed, 0))}, map[string][]float64{}
			for n := range 200 {
				source := d.scene()
				clip, truth := d.restyled(source), "faithful"
				if fault := faults[n/2%len(faults)]; n%2 == 1 {
					truth = fault.name
					fault.apply(d, &clip.things[len(clip.things)-1])
				}
				f, request := Fidelity{Side: structure.side, Lines: structure.name == "edge"}, Request{}
				for i := range sceneFrames {
					request.Source, request.Frames = append(request.Source, structure.draw(source, d, i)), append(request.Frames, compressed(clip.draw(d, i)))
					f.Add(request.Source[i], request.Frames[i])
				}
				values[truth] = append(values[truth], f.Value())
				if *sheets != "" {
					if err := imaging.Save(request.sheet(), filepath.Join(*sheets, fmt.Sprintf("%s %s %.3f %d.png", structure.name, truth, f.Value(), n))); err != nil {
						t.Fatal(err)
					}
				}
			}
			checkSeparation(t, values)
		})
	}
}

func checkSeparation(t *testing.T, values map[string][]float64) {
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

func TestATextureMayChange(t *testing.T) {
	d, box := dice{rand.New(rand.NewPCG(1, 0))}, thing{shape: 1, x: 60, y: 50, radius: 8, colour: rgb{170, 60, 160}, until: 1}
	source := scene{floor: rgb{90, 160, 50}, wall: rgb{110, 180, 160}, tint: rgb{1, 1, 1}, gamma: 1, horizon: 30, weave: 1, weaveLevel: 12, things: []thing{box}}
	for shift, strays := range map[float64]bool{0: false, 12: true} {
		clip, f := source, Fidelity{Side: FineSide}
		clip.weaveLevel, clip.things = 0, []thing{box}
		clip.things[0].x += shift
		if f.Add(source.draw(d, 0), clip.draw(d, 0)); f.Value() < StrayedBelow != strays {
			t.Errorf("on a plain floor, a box that has moved by %v has a fidelity of %v", shift, f.Value())
		}
	}
}
