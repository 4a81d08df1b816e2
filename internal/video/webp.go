package video

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"
)

// splitWebP returns the frames of an animated WebP, each as a WebP file of its own. Reference: RFC 9649, section 2.7.
func splitWebP(data []byte) (s split) {
	const fileHeader, chunkHeader, frameHeader = 12, 8, 16
	const hasAlpha, noBlending, disposeToBackground = 0x10, 2, 1
	rest := data[fileHeader:min(max(chunkHeader+int(binary.LittleEndian.Uint32(data[4:])), fileHeader), len(data))]
	s.cut = chunkHeader+int(binary.LittleEndian.Uint32(data[4:])) > len(data)
	for len(rest) >= chunkHeader {
		kind, length := string(rest[:4]), int(binary.LittleEndian.Uint32(rest[4:]))
		if length > len(rest)-chunkHeader {
			s.cut = true
			break
		}
		chunk := rest[chunkHeader:][:length]
		rest = rest[min(chunkHeader+length+length%2, len(rest)):]
		switch {
		case kind == "VP8X" && length == 10:
			s.screen = image.Pt(uint24(chunk[4:])+1, uint24(chunk[7:])+1)
		case kind == "ANMF" && length >= frameHeader:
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
