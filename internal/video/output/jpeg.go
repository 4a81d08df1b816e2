package output

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"io"
	"math"
	"slices"
)

const (
	jpegQuality = 95
	jpegStart   = "\xff\xd8"
	jpegEnd     = "\xff\xd9"
	// jfif, which image/jpeg leaves out, declares YCbCr and square pixels.
	jfif = "\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"

	commentMarker = 0xfe
	scanMarker    = 0xda
	// maxSegment is what a segment holds besides its 16-bit length.
	maxSegment = math.MaxUint16 - 2
)

func encodeJPEG(w io.Writer, picture *image.NRGBA, settings []byte) error {
	var body bytes.Buffer
	// Opaque NRGBA is RGBA, for which image/jpeg has a fast path.
	if err := jpeg.Encode(&body, (*image.RGBA)(picture), &jpeg.Options{Quality: jpegQuality}); err != nil {
		return err
	}
	_, err := w.Write(slices.Concat([]byte(jpegStart+jfif), commentSegments(settings), body.Bytes()[len(jpegStart):]))
	return err
}

func commentSegments(settings []byte) (out []byte) {
	for part := range slices.Chunk(comment(settings), maxSegment) {
		out = binary.BigEndian.AppendUint16(append(out, 0xff, commentMarker), uint16(len(part)+2))
		out = append(out, part...)
	}
	return out
}

// readJPEGComment returns the comment that has our header. A full segment continues in the next one.
func readJPEGComment(r *bufio.Reader) ([]byte, error) {
	if _, err := r.Discard(len(jpegStart)); err != nil {
		return nil, err
	}
	var text []byte
	for len(text) <= maxComments {
		var head [4]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, err
		}
		marker, length := head[1], int(binary.BigEndian.Uint16(head[2:]))-2
		if head[0] != 0xff || marker == 0xff || marker == scanMarker || length < 0 || text != nil && marker != commentMarker {
			return text, nil
		}
		data := make([]byte, length)
		if _, err := io.ReadFull(r, data); err != nil {
			return nil, err
		}
		if marker == commentMarker && (text != nil || bytes.HasPrefix(data, []byte(headerPrefix))) {
			text = append(text, data...)
			if length < maxSegment {
				return text, nil
			}
		}
	}
	return nil, errLongComments
}
