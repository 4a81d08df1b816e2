package video

import (
	"bufio"
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Netpbm's formats are told apart by the digit after a P. 1 to 3 are PBM, PGM and PPM in text, 4 to 6 are the same in binary, and 7 is PAM.
var netpbmStart = regexp.MustCompile(`^P([1-6]((\s|#[^\r\n]*[\r\n])+\d+){2}[\s#]|7\s+(#|WIDTH|HEIGHT|DEPTH|MAXVAL|TUPLTYPE))`)

// A netpbm reads one picture. After its first error it reads only zeros.
type netpbm struct {
	r   *bufio.Reader
	err error

	kind                            byte
	width, height, channels, maxval int
}

func netpbmConfig(r io.Reader) (image.Config, error) {
	n := readNetpbmHeader(r)
	config := image.Config{Width: n.width, Height: n.height, ColorModel: color.NRGBAModel}
	if n.isDeepGrey() {
		config.ColorModel = color.Gray16Model
	}
	return config, n.err
}

func (n *netpbm) isDeepGrey() bool { return n.channels == 1 && n.maxval > 255 }

func decodeNetpbm(r io.Reader) (image.Image, error) {
	n := readNetpbmHeader(r)
	if n.err != nil {
		return nil, n.err
	}
	bounds := image.Rect(0, 0, n.width, n.height)
	if n.isDeepGrey() {
		img := image.NewGray16(bounds)
		n.eachPixel(func(x, y int, s [4]uint16) { img.SetGray16(x, y, color.Gray16{s[0]}) })
		return img, n.err
	}
	from := [...][4]int{1: {0, 0, 0, 3}, 2: {0, 0, 0, 1}, 3: {0, 1, 2, 3}, 4: {0, 1, 2, 3}}[n.channels]
	img := image.NewNRGBA(bounds)
	n.eachPixel(func(x, y int, samples [4]uint16) {
		for c, i := range from {
			img.Pix[img.PixOffset(x, y)+c] = uint8(samples[i] >> 8)
		}
	})
	return img, n.err
}

func readNetpbmHeader(r io.Reader) *netpbm {
	n := &netpbm{r: bufio.NewReader(r), channels: 1, maxval: 1}
	n.next()
	n.kind = n.next()
	if n.kind == '7' {
		n.readPAMHeader()
	} else {
		n.width, n.height = n.number(), n.number()
	}
	if strings.IndexByte("2356", n.kind) >= 0 {
		n.maxval = n.number()
	}
	if n.kind == '3' || n.kind == '6' {
		n.channels = 3
	}
	if n.err == nil && (n.channels < 1 || n.channels > 4 || n.maxval < 1 || n.maxval > 0xffff) {
		n.err = fmt.Errorf("it has %d channels whose largest value is %d", n.channels, n.maxval)
	}
	return n
}

func (n *netpbm) readPAMHeader() {
	numbers := map[string]*int{"WIDTH": &n.width, "HEIGHT": &n.height, "DEPTH": &n.channels, "MAXVAL": &n.maxval}
	for key := n.word(); key != "ENDHDR" && n.err == nil; key = n.word() {
		if number := numbers[key]; number != nil {
			*number = n.number()
		} else if key == "TUPLTYPE" && strings.HasPrefix(n.word(), "CMYK") {
			n.err = errors.New("its colours are CMYK")
		}
	}
}

// eachPixel reads the pixels, with their samples on a scale to 65,535. A channel that the file lacks is at the top of the scale.
func (n *netpbm) eachPixel(each func(x, y int, samples [4]uint16)) {
	var bits byte
	for y := 0; y < n.height && n.err == nil; y++ {
		for x := range n.width {
			samples := [4]uint16{3: 0xffff}
			for c := range n.channels {
				var value int
				switch {
				case n.kind == '1': // Its digits need no spaces between them. In PBM, 1 is black.
					value = 1 - n.digit()
				case n.kind <= '3':
					value = n.number()
				case n.kind == '4':
					if x%8 == 0 {
						bits = n.next()
					}
					value = 1 - int(bits>>(7-x%8)&1)
				case n.maxval > 255:
					value = int(n.next())<<8 | int(n.next())
				default:
					value = int(n.next())
				}
				value = min(value, n.maxval)
				if n.maxval > 255 {
					samples[c] = uint16(value * 0xffff / n.maxval)
				} else {
					samples[c] = uint16(value*0xff/n.maxval) * 0x101
				}
			}
			each(x, y, samples)
		}
	}
}

func (n *netpbm) next() (b byte) {
	if n.err == nil {
		b, n.err = n.r.ReadByte()
	}
	return b
}

// nextText returns the next byte, or for a comment, the end of its line.
func (n *netpbm) nextText() byte {
	b := n.next()
	for inComment := b == '#'; inComment && n.err == nil; inComment = b != '\n' && b != '\r' {
		b = n.next()
	}
	return b
}

func isSpace(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }

func (n *netpbm) afterSpace() byte {
	b := n.nextText()
	for isSpace(b) {
		b = n.nextText()
	}
	return b
}

// word reads a word and the one space that ends it. Binary pixels come straight after that, and may look like more space.
func (n *netpbm) word() string {
	const longest = 32
	word := make([]byte, 0, longest)
	for b := n.afterSpace(); n.err == nil && !isSpace(b) && len(word) < longest; b = n.nextText() {
		word = append(word, b)
	}
	if len(word) > 0 && errors.Is(n.err, io.EOF) {
		n.err = nil
	}
	return string(word)
}

func (n *netpbm) number() int {
	word := n.word()
	number, err := strconv.ParseUint(word, 10, 31)
	if err != nil && n.err == nil {
		n.err = fmt.Errorf("%q stands in place of a number", strings.Clone(word))
	}
	return int(number)
}

func (n *netpbm) digit() int {
	b := n.afterSpace()
	if b != '0' && b != '1' && n.err == nil {
		n.err = fmt.Errorf("%q stands in place of 0 or 1", b)
	}
	return int(b & 1)
}
