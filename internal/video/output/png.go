package output

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
)

const (
	pngSignature    = "\x89PNG\r\n\x1a\n"
	settingsKeyword = "cosmos"
)

func encodePNG(w io.Writer, picture *image.NRGBA, settings []byte) error {
	_, err := w.Write(appendPNG(nil, appendRGB(nil, picture), picture.Rect.Size(), settingsChunk(settings)))
	return err
}

// appendPNG appends an 8-bit RGB PNG that has the given chunks before its pixels.
// Unlike image/png it does not try five filters on each row, and can hold text.
func appendPNG(out, rgb []byte, size image.Point, chunks []byte) []byte {
	out = append(appendPNGHeader(out, size), chunks...)
	d := deflaters.Get().(*deflater)
	defer deflaters.Put(d)
	out = appendChunk(out, "IDAT", d.compress(rgb, 3*size.X))
	return appendChunk(out, "IEND", nil)
}

func appendPNGHeader(out []byte, size image.Point) []byte {
	const bits, truecolour = 8, 2
	head := binary.BigEndian.AppendUint32(nil, uint32(size.X))
	head = binary.BigEndian.AppendUint32(head, uint32(size.Y))
	return appendChunk(append(out, pngSignature...), "IHDR", append(head, bits, truecolour, 0, 0, 0))
}

type deflater struct {
	zlib *zlib.Writer
	out  bytes.Buffer
}

var deflaters = sync.Pool{New: func() any {
	z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // only a bad level fails
	return &deflater{zlib: z}
}}

// compress returns PNG's data stream for rows of stride bytes. It is valid until the next call.
func (d *deflater) compress(rgb []byte, stride int) []byte {
	const paethFilter = 4
	d.out.Reset()
	d.zlib.Reset(&d.out)
	above, line := make([]byte, stride), make([]byte, 1+stride)
	line[0] = paethFilter
	for ; len(rgb) > 0; above, rgb = rgb[:stride], rgb[stride:] {
		paeth(line[1:], rgb[:stride], above)
		_, _ = d.zlib.Write(line) // a bytes.Buffer takes everything
	}
	_ = d.zlib.Close()
	return d.out.Bytes()
}

// paeth subtracts from each byte of row whichever of its left, upper and upper-left
// neighbours is nearest to left + up - corner (PNG specification, 9.4).
func paeth(out, row, above []byte) {
	out, above = out[:len(row)], above[:len(row)]
	for i := range 3 {
		out[i] = row[i] - above[i]
	}
	for i := 3; i < len(row); i++ {
		left, up, corner := int(row[i-3]), int(above[i]), int(above[i-3])
		// The least of these keys, which break ties in that order, is found without a branch.
		best := min(abs(up-corner)<<10|left, abs(left-corner)<<10|1<<8|up, abs(left+up-2*corner)<<10|2<<8|corner)
		out[i] = row[i] - byte(best)
	}
}

func abs(x int) int { return max(x, -x) }

func appendChunk(out []byte, kind string, data []byte) []byte {
	out = binary.BigEndian.AppendUint32(out, uint32(len(data)))
	start := len(out)
	out = append(append(out, kind...), data...)
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out[start:]))
}

// textPrefix starts an iTXt chunk that is not compressed and names no language.
func textPrefix(keyword string) []byte { return []byte(keyword + "\x00\x00\x00\x00\x00") }

func textChunk(keyword string, text []byte) []byte {
	return appendChunk(nil, "iTXt", append(textPrefix(keyword), text...))
}

func settingsChunk(settings []byte) []byte {
	if len(settings) == 0 {
		return nil
	}
	return textChunk(settingsKeyword, comment(settings))
}

// readPNGText returns the text that [textChunk] stored before the pixels, or nil.
func readPNGText(r *bufio.Reader, keyword string) ([]byte, error) {
	if _, err := r.Discard(len(pngSignature)); err != nil {
		return nil, err
	}
	prefix := textPrefix(keyword)
	for {
		var head [8]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, err
		}
		length, kind := int(binary.BigEndian.Uint32(head[:])), string(head[4:])
		if kind == "IDAT" {
			return nil, nil
		}
		if start, _ := r.Peek(min(length, len(prefix))); kind == "iTXt" && bytes.Equal(start, prefix) {
			if length > maxComments {
				return nil, errLongComments
			}
			data := make([]byte, length)
			_, err := io.ReadFull(r, data)
			return data[len(prefix):], err
		}
		if _, err := r.Discard(length + crc32.Size); err != nil {
			return nil, err
		}
	}
}
