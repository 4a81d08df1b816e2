package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A charsmap is SentencePiece's precompiled normaliser. T5's is NFKC, with control
// characters dropped and most white space turned into spaces. The zero charsmap
// changes nothing.
type charsmap struct {
	trie         []byte // a double array of little-endian units, in Darts-clone's layout
	replacements string // each ends in NUL; the trie's leaves point here
}

// parseCharsmap reads the trie's size in bytes, the trie and the replacements.
func parseCharsmap(data []byte) (charsmap, error) {
	if len(data) == 0 {
		return charsmap{}, nil
	}
	if len(data) >= 4 {
		size, rest := uint64(binary.LittleEndian.Uint32(data)), data[4:]
		if size%4 == 0 && size <= uint64(len(rest)) && utf8.Valid(rest[size:]) {
			return charsmap{trie: rest[:size], replacements: string(rest[size:])}, nil
		}
	}
	return charsmap{}, errors.New("has a damaged character map; download it again")
}

// normalize follows the Precompiled normaliser of the tokenizers library, which is not
// quite SentencePiece. A short grapheme is replaced whole by the rule for its shortest
// prefix, even if that loses its accents. Any other goes character by character.
// Graphemes here are Unicode 15's, so a mark from a later version is kept where the
// reference would lose it.
func (c charsmap) normalize(text string) string {
	const longGrapheme = 6 // bytes
	var out strings.Builder
	out.Grow(len(text))
	for state := -1; text != ""; {
		var grapheme string
		grapheme, text, _, state = uniseg.FirstGraphemeClusterInString(text, state)
		if len(grapheme) < longGrapheme {
			if replacement, ok := c.lookup(grapheme); ok {
				out.WriteString(replacement)
				continue
			}
		}
		for _, r := range grapheme {
			if replacement, ok := c.lookup(string(r)); ok {
				out.WriteString(replacement)
			} else {
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}

// lookup returns the replacement for the shortest prefix of text that has one.
func (c charsmap) lookup(text string) (string, bool) {
	node := c.unit(0).offset()
	for i := range len(text) {
		node ^= uint32(text[i])
		u := c.unit(node)
		if text[i] == 0 || u.label() != uint32(text[i]) {
			break
		}
		node ^= u.offset()
		if u.hasLeaf() {
			start := min(int(c.unit(node).value()), len(c.replacements))
			replacement, _, _ := strings.Cut(c.replacements[start:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

// unit returns the trie's i-th unit, or past its end one that matches nothing.
func (c charsmap) unit(i uint32) unit {
	if uint64(i) >= uint64(len(c.trie)/4) {
		return 0
	}
	return unit(binary.LittleEndian.Uint32(c.trie[4*int(i):]))
}

// A unit is a node of the trie or, with its top bit set, a leaf.
type unit uint32

const leafBit = 1 << 31

func (u unit) value() uint32 { return uint32(u &^ leafBit) }
func (u unit) label() uint32 { return uint32(u & (leafBit | 0xff)) }
func (u unit) hasLeaf() bool { return u&(1<<8) != 0 }

// offset, XORed with a node's index and a byte, gives the index of that child.
// Bit 9 says that it is stored in multiples of 256.
func (u unit) offset() uint32 {
	if u&(1<<9) != 0 {
		return uint32(u>>10) << 8
	}
	return uint32(u >> 10)
}
