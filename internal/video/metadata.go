package video

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/hex"
	"fmt"
	"image"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/bep/imagemeta"
	"github.com/disintegration/imaging"
)

// maxMetadata bounds one piece of a picture's metadata, in bytes.
const maxMetadata = 8 << 20

// metadata is what a picture file says about its pixels.
type metadata struct {
	tags map[string]any // of EXIF's first directory, which is also that of a TIFF file
	xmp  []byte
}

var metadataFormats = map[format]imagemeta.ImageFormat{
	formatJPEG: imagemeta.JPEG, formatPNG: imagemeta.PNG, formatAPNG: imagemeta.PNG, formatWebP: imagemeta.WebP, formatTIFF: imagemeta.TIFF,
}

// readMetadata returns what can be read. Viewers show a picture whose metadata is faulty.
func readMetadata(r io.ReadSeeker, f format) metadata {
	m := metadata{tags: map[string]any{}}
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: r, ImageFormat: metadataFormats[f], Sources: imagemeta.EXIF | imagemeta.XMP, LimitTagSize: maxMetadata,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			m.tags[tag.Tag] = tag.Value
			return nil
		},
		HandleXMP: func(r io.Reader) (err error) {
			m.xmp, err = io.ReadAll(r)
			return err
		},
	})
	return m
}

// number returns a tag's first value, or 0.
func (m metadata) number(tag string) (n int) {
	_, _ = fmt.Sscan(strings.Trim(fmt.Sprint(m.tags[tag]), "[]"), &n)
	return n
}

// An orientation is EXIF's code for the turn and flip that make a picture upright.
type orientation int

var uprights = map[orientation]func(image.Image) *image.NRGBA{
	2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
	5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
}

func (o orientation) apply(frame *image.NRGBA) *image.NRGBA {
	if upright, ok := uprights[o]; ok {
		return upright(frame)
	}
	return frame
}

func (o orientation) swapsSides() bool { return o >= 5 && o <= 8 }

var xmpOrientation = regexp.MustCompile(`tiff:Orientation(?:\s*=\s*["']|>\s*)([1-8])`)

// orientation prefers EXIF's to XMP's.
func (p picture) orientation() orientation {
	exif, _ := p.embedded()
	code := cmp.Or(p.number("Orientation"), exifOrientation(exif))
	if code != 0 || p.plain {
		return orientation(code)
	}
	xmp := p.xmp
	if p.format == formatPNG || p.format == formatAPNG {
		code = exifOrientation(rawProfile(p.data, "exif", "APP1"))
		xmp = append(pngText(p.data, "XML:com.adobe.xmp"), rawProfile(p.data, "xmp")...)
	}
	if match := xmpOrientation.FindSubmatch(xmp); match != nil {
		fromXMP, _ := strconv.Atoi(string(match[1]))
		code = cmp.Or(code, fromXMP)
	}
	return orientation(code)
}

// exifOrientation reads a block of EXIF, which is a TIFF file. Some writers put JPEG's prefix before it in other formats too.
func exifOrientation(exif []byte) int {
	return readMetadata(bytes.NewReader(bytes.TrimPrefix(exif, []byte("Exif\x00\x00"))), formatTIFF).number("Orientation")
}

// rawProfile returns metadata that ImageMagick has put in a PNG file's text: a name, a length, and lines of hexadecimal.
func rawProfile(png []byte, names ...string) (data []byte) {
	for _, name := range names {
		if words := bytes.Fields(pngText(png, "Raw profile type "+name)); len(words) > 2 {
			data, _ = hex.AppendDecode(nil, bytes.Join(words[2:], nil))
		}
	}
	return data
}

// pngText returns the text under a keyword in a PNG file. Neither image/png nor imagemeta reads text chunks.
func pngText(png []byte, keyword string) []byte {
	for kind, chunk := range pngChunks(png) {
		text, found := bytes.CutPrefix(chunk, []byte(keyword+"\x00"))
		switch {
		case !found || len(text) < 2:
		case kind == "zTXt":
			return inflate(text[1:])
		case kind == "iTXt" && text[0] == 1:
			parts := bytes.SplitN(text[2:], []byte{0}, 3) // a language and a translated keyword come first
			return inflate(parts[len(parts)-1])
		default:
			return bytes.Clone(text)
		}
	}
	return nil
}

func inflate(compressed []byte) (data []byte) {
	if r, err := zlib.NewReader(bytes.NewReader(compressed)); err == nil {
		data, _ = io.ReadAll(io.LimitReader(r, maxMetadata))
	}
	return data
}
