package video

import (
	"bytes"
	"encoding/binary"
	"image"
	"iter"
	"slices"
)

// webpChunks yields the type and the content of each whole chunk of a WebP file.
func webpChunks(webp []byte) iter.Seq2[string, []byte] {
	const fileHeader, chunkHeader = 12, 8
	return func(yield func(string, []byte) bool) {
		for rest := webp[fileHeader:min(max(webpLength(webp), fileHeader), len(webp))]; len(rest) >= chunkHeader; {
			length := int(binary.LittleEndian.Uint32(rest[4:]))
			if length > len(rest)-chunkHeader || !yield(string(rest[:4]), rest[chunkHeader:][:length]) {
				return
			}
			rest = rest[min(chunkHeader+length+length%2, len(rest)):]
		}
	}
}

// webpLength returns the length that a WebP file says it has.
func webpLength(webp []byte) int { return 8 + int(binary.LittleEndian.Uint32(webp[4:])) }

// splitWebP returns the frames of an animated WebP, each as a WebP file of its own. Reference: RFC 9649, section 2.7.
func splitWebP(data []byte) (s split) {
	const frameHeader = 16
	const hasAlpha, noBlending, disposeToBackground = 0x10, 2, 1
	s.cut = webpLength(data) > len(data)
	for kind, chunk := range webpChunks(data) {
		switch {
		case kind == "VP8X" && len(chunk) == 10:
			s.screen = image.Pt(uint24(chunk[4:])+1, uint24(chunk[7:])+1)
		case kind == "ANMF" && len(chunk) >= frameHeader:
			flags, pixels := chunk[15], chunk[frameHeader:]
			s.frames = append(s.frames, encodedPatch{
				placement: placement{
					at: image.Pt(uint24(chunk), uint24(chunk[3:])).Mul(2), replace: flags&noBlending != 0, clear: flags&disposeToBackground != 0,
				},
				microseconds: 1000 * int64(uint24(chunk[12:])),
				file: func() []byte {
					var extended []byte
					if bytes.HasPrefix(pixels, []byte("ALPH")) {
						extended = riffChunk("VP8X", []byte{hasAlpha, 0, 0, 0}, chunk[6:12])
					}
					return riffChunk("RIFF", []byte("WEBP"), extended, pixels)
				},
			})
		}
	}
	return s
}

func uint24(data []byte) int { return int(data[0]) | int(data[1])<<8 | int(data[2])<<16 }

func riffChunk(kind string, parts ...[]byte) []byte {
	content := slices.Concat(parts...)
	return slices.Concat([]byte(kind), binary.LittleEndian.AppendUint32(nil, uint32(len(content))), content, make([]byte, len(content)%2))
}
