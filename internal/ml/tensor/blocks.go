package tensor

import "encoding/binary"

// A blockFormat stores so many consecutive elements of a row in so many bytes.
type blockFormat struct {
	length, bytes int
	decode        func(dst []float32, block []byte)
}

// blockFormats are those of GGUF files. A block starts with its step d in fp16, and in some formats with an offset too.
// The K formats give each part of a block a small integer that multiplies d. Reference: the Python package gguf.
var blockFormats = map[DType]blockFormat{
	Q4_0: {32, 18, func(dst []float32, b []byte) { decodeNibbles(dst, b[2:], 0, half(b), 8, 0) }},
	Q4_1: {32, 20, func(dst []float32, b []byte) { decodeNibbles(dst, b[4:], 0, half(b), 0, half(b[2:])) }},
	Q5_0: {32, 22, func(dst []float32, b []byte) { decodeNibbles(dst, b[6:], word(b[2:]), half(b), 16, 0) }},
	Q5_1: {32, 24, func(dst []float32, b []byte) { decodeNibbles(dst, b[8:], word(b[4:]), half(b), 0, half(b[2:])) }},
	Q8_0: {32, 34, decodeQ8},
	Q4_K: {256, 144, func(dst []float32, b []byte) { decodeK(dst, b, new([32]byte), b[16:]) }},
	Q5_K: {256, 176, func(dst []float32, b []byte) { decodeK(dst, b, (*[32]byte)(b[16:]), b[48:]) }},
	Q6_K: {256, 210, decodeQ6K},
}

func half(b []byte) float32 { return fromF16(binary.LittleEndian.Uint16(b)) }

func word(b []byte) uint32 { return binary.LittleEndian.Uint32(b) }

// decodeNibbles takes the first 16 levels from the low halves of the bytes, and the others from the high halves.
// Bit i of fifths is the fifth bit of level i.
func decodeNibbles(dst []float32, nibbles []byte, fifths uint32, d float32, zero int32, offset float32) {
	for i, b := range nibbles[:16] {
		low, high := uint32(b&15)|fifths>>i&1<<4, uint32(b>>4)|fifths>>(16+i)&1<<4
		dst[i], dst[16+i] = d*float32(int32(low)-zero)+offset, d*float32(int32(high)-zero)+offset
	}
}

func decodeQ8(dst []float32, b []byte) {
	d := half(b)
	for i, level := range b[2:34] {
		dst[i] = d * float32(int8(level))
	}
}

// decodeK reads eight parts of 32 levels. Each has a factor of 6 bits for the step, and one for the minimum.
func decodeK(dst []float32, b []byte, fifths *[32]byte, nibbles []byte) {
	d, least, factors := half(b), half(b[2:]), b[4:16]
	for part := range 8 {
		ofStep, ofLeast := factors[part]&63, factors[part+4]&63
		if part >= 4 { // these lie in the bits that the first four leave
			ofStep, ofLeast = factors[part+4]&15|factors[part-4]>>6<<4, factors[part+4]>>4|factors[part]>>6<<4
		}
		step, offset := d*float32(ofStep), least*float32(ofLeast)
		for i, pair := range nibbles[part/2*32:][:32] {
			dst[32*part+i] = step*float32(pair>>(part%2*4)&15|fifths[i]>>part&1<<4) - offset
		}
	}
}

// decodeQ6K reads 128 bytes of low nibbles, 64 of the two high bits, a signed factor for every 16 levels, and last d.
func decodeQ6K(dst []float32, b []byte) {
	d := half(b[208:])
	for part := range 8 {
		side, quarter := part/4, part%4
		lows, highs := b[64*side+quarter%2*32:][:32], b[128+32*side:][:32]
		for i, low := range lows {
			level := low>>(quarter/2*4)&15 | highs[i]>>(2*quarter)&3<<4
			dst[32*part+i] = d * float32(int8(b[192+2*part+i/16])) * float32(int8(level)-32)
		}
	}
}
