package demo_test

import (
	"image"
	"image/color"
	"math"
	"testing"
)

const side = 64

var (
	colours    = []string{"red", "green", "blue", "yellow"}
	shapes     = []string{"circle", "square", "triangle"}
	directions = []string{"left", "right", "up", "down"}

	inks = map[string]color.NRGBA{
		"red": {255, 0, 0, 255}, "green": {0, 220, 0, 255}, "blue": {20, 60, 255, 255}, "yellow": {255, 235, 0, 255},
	}
)

// An object is what a picture shows. Its shape is empty if it has none of the three.
type object struct {
	colour, shape string
	x, y, area    float64 // of its centre of mass
}

func (o object) covers(x, y int) bool {
	dx, dy, size := float64(x)+0.5-o.x, float64(y)+0.5-o.y, math.Sqrt(o.area)
	switch height := size * math.Sqrt2; o.shape {
	case "circle":
		return math.Hypot(dx, dy) < size/math.SqrtPi
	case "square":
		return max(math.Abs(dx), math.Abs(dy)) < size/2
	default: // as wide as it is high
		return dy < height/3 && 2*math.Abs(dx) < dy+2*height/3
	}
}

func pixels(yield func(x, y int) bool) {
	for i := range side * side {
		if !yield(i%side, i/side) {
			return
		}
	}
}

func (o object) draw() *image.NRGBA {
	picture := image.NewNRGBA(image.Rect(0, 0, side, side))
	for x, y := range pixels {
		picture.Set(x, y, color.Black)
		if o.covers(x, y) {
			picture.Set(x, y, inks[o.colour])
		}
	}
	return picture
}

// see takes all the bright pixels as one object, so a stray blob spoils its shape.
func see(picture image.Image) (o object) {
	const (
		brightLevel  = 120
		leastArea    = 40
		leastOverlap = 0.8
	)
	var bright [side][side]bool
	var r, g, b float64
	for x, y := range pixels {
		c := color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA)
		bright[y][x] = max(c.R, c.G, c.B) > brightLevel
		if bright[y][x] {
			o.x, o.y, o.area = o.x+float64(x)+0.5, o.y+float64(y)+0.5, o.area+1
			r, g, b = r+float64(c.R), g+float64(c.G), b+float64(c.B)
		}
	}
	if o.area < leastArea {
		return object{}
	}
	o.x, o.y = o.x/o.area, o.y/o.area
	strong := 0.6 * max(r, g, b)
	o.colour = map[[3]bool]string{
		{true, false, false}: "red", {false, true, false}: "green", {false, false, true}: "blue", {true, true, false}: "yellow",
	}[[3]bool{r > strong, g > strong, b > strong}]

	best, ideal := leastOverlap, o
	for _, ideal.shape = range shapes {
		var both, either float64
		for x, y := range pixels {
			if covered := ideal.covers(x, y); covered || bright[y][x] {
				either++
				if covered == bright[y][x] {
					both++
				}
			}
		}
		if both/either > best {
			best, o.shape = both/either, ideal.shape
		}
	}
	return o
}

// direction is the way from one object to another, if that is clearly along one axis.
func direction(from, to object) string {
	const least = 5 // pixels
	switch dx, dy := to.x-from.x, to.y-from.y; {
	case to.area == 0:
		return "gone"
	case math.Hypot(dx, dy) < least:
		return "still"
	case -dx > 2*math.Abs(dy):
		return "left"
	case dx > 2*math.Abs(dy):
		return "right"
	case -dy > 2*math.Abs(dx):
		return "up"
	case dy > 2*math.Abs(dx):
		return "down"
	}
	return "askew"
}

func TestScorerReadsDrawings(t *testing.T) {
	for i := range 36 {
		want := object{colours[i%4], shapes[i%3], 20.3 + 0.6*float64(i), 41 - 0.4*float64(i), 130 + 10*float64(i)}
		got := see(want.draw())
		if got.colour != want.colour || got.shape != want.shape || math.Hypot(got.x-want.x, got.y-want.y) > 1 {
			t.Errorf("saw %v in a drawing of %v", got, want)
		}
	}
}

func TestScorerRefusesOtherPictures(t *testing.T) {
	picture := object{"red", "square", 20, 20, 200}.draw()
	second := object{"blue", "circle", 45, 45, 200}
	for x, y := range pixels {
		if second.covers(x, y) {
			picture.Set(x, y, inks[second.colour])
		}
	}
	if got := see(picture); got.colour != "" || got.shape != "" {
		t.Errorf("saw %v in a picture of two objects", got)
	}
	start := object{x: 30, y: 30, area: 100}
	for want, end := range map[string]object{
		"gone": see(object{}.draw()), "still": {x: 33, y: 30, area: 1}, "askew": {x: 40, y: 40, area: 1},
		"left": {x: 20, y: 31, area: 1}, "up": {x: 31, y: 20, area: 1},
	} {
		if got := direction(start, end); got != want {
			t.Errorf("from %v to %v is %s, want %s", start, end, got, want)
		}
	}
}
