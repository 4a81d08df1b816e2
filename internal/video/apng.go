package video

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"image"
	"iter"
	"math"
	"slices"
)

const pngSignature = "\x89PNG\r\n\x1a\n"

// pngChunks yields the type and the content of each whole chunk of a PNG file.
func pngChunks(png []byte) iter.Seq2[string, []byte] {
	const framing = 12 // the length, the type and the checksum
	return func(yield func(string, []byte) bool) {
		for rest := png[min(len(pngSignature), len(png)):]; len(rest) >= framing; {
			length := int(binary.BigEndian.Uint32(rest))
			if length > len(rest)-framing || !yield(string(rest[4:8]), rest[8:8+length]) {
				return
			}
			rest = rest[framing+length:]
		}
	}
}

func pngChunk(kind string, content []byte) []byte {
	chunk := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(content))), []byte(kind), content)
	return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))
}

// splitAPNG returns the frames of an animated PNG, each as a PNG file of its own. Reference: PNG, third edition, section 11.3.6.
func splitAPNG(data []byte) (s split) {
	const controlLength, headerLength, sequenceLength = 26, 13, 4
	const disposeToBackground, disposeToPrevious, blendSource = 1, 2, 0
	var header, palette []byte
	var controls [][]byte
	var pixels [][][]byte // the pieces of each frame
	declared, ended := 0, false
	for kind, chunk := range pngChunks(data) {
		switch last := len(pixels) - 1; {
		case kind == "IHDR" && len(chunk) == headerLength && header == nil:
			header, s.screen = chunk, pointAt(chunk)
		case header == nil || ended:
		case kind == "acTL" && len(chunk) >= 4:
			declared = int(binary.BigEndian.Uint32(chunk))
		case kind == "PLTE", kind == "tRNS":
			palette = append(palette, pngChunk(kind, chunk)...)
		case kind == "fcTL" && len(chunk) == controlLength:
			controls, pixels = append(controls, chunk), append(pixels, nil)
		case kind == "IDAT" && last >= 0: // Without a control before it, it is only for viewers that cannot animate.
			pixels[last] = append(pixels[last], chunk)
		case kind == "fdAT" && last >= 0 && len(chunk) >= sequenceLength:
			pixels[last] = append(pixels[last], chunk[sequenceLength:])
		case kind == "IEND":
			ended = true
		}
	}
	if !ended && len(controls) > 0 { // The last frame may lack a piece.
		controls = controls[:len(controls)-1]
	}
	for i, control := range controls {
		seconds := float64(binary.BigEndian.Uint16(control[20:])) / float64(cmp.Or(binary.BigEndian.Uint16(control[22:]), 100))
		s.frames = append(s.frames, encodedPatch{
			placement: placement{
				at: pointAt(control[12:]), replace: control[25] == blendSource,
				clear: control[24] == disposeToBackground, restore: control[24] == disposeToPrevious,
			},
			microseconds: int64(math.Round(seconds * 1e6)),
			file: func() []byte {
				return slices.Concat([]byte(pngSignature), pngChunk("IHDR", slices.Concat(control[4:12], header[8:])),
					palette, pngChunk("IDAT", slices.Concat(pixels[i]...)), pngChunk("IEND", nil))
			},
		})
	}
	s.cut = len(s.frames) < declared
	return s
}

func pointAt(data []byte) image.Point {
	return image.Pt(int(binary.BigEndian.Uint32(data)), int(binary.BigEndian.Uint32(data[4:])))
}
